"""An agent process with a home folder of its own."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from snippbot_agent.config import load_config, update_config
from snippbot_agent.link import pairing
from snippbot_agent.paths import AgentPaths
from snippbot_agent.support.system import system
from snippbot_nb.client import loop


class LocalAgent:
    def __init__(self, name: str, home: Path, env: dict[str, str], config: dict[str, Any]) -> None:
        self.name = name
        self.home = home
        self.env = {**os.environ, **env, "HOME": str(home), "USERPROFILE": str(home)}
        self.python = sys.executable
        self.paths = AgentPaths(home / ".snippbot-device" / "config.toml")
        self._process: subprocess.Popen[bytes] | None = None
        home.mkdir(parents=True)
        self.configure(device_name=name, **config)

    @property
    def process(self) -> psutil.Process:
        assert self._process, "the agent was never started"
        return psutil.Process(self._process.pid)

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def configure(self, **settings: Any) -> None:
        """Change its config.toml, for its next start."""
        update_config(self.paths.config, **settings)

    def pair(self, code: str, address: str) -> None:
        self.name = loop.run(pairing.pair(self.paths, load_config(self.paths.config), code, [address])).name

    def start(self) -> None:
        """Returns at once; `LocalFleet.wait_online` waits for its login."""
        command = [self.python, "-m", "snippbot_agent", "--config", str(self.paths.config), "start", "-f"]
        with open(self.paths.folder / "stderr", "ab") as errors:
            # In a group of its own, so that interrupting a cell does not stop it.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                cwd=self.home,
                env=self.env,
                **system.OWN_GROUP,
            )

    def stop(self) -> None:
        if self._process and self.running:
            self._process.terminate()
            self._process.wait()

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Suspend it, as a sleeping laptop would be. Its jobs run on."""
        process = self.process
        process.suspend()
        try:
            yield
        finally:
            process.resume()

    def __repr__(self) -> str:
        return f"<LocalAgent {self.name}>"
