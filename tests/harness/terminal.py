"""Running both command-line programs as a person does."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from snippbot_agent.config import load_config
from snippbot_agent.link.status import LinkStatus
from snippbot_agent.paths import AgentPaths


class _Command(subprocess.Popen):
    def __exit__(self, kind, *error):
        if kind and self.poll() is None:  # a failed test must not wait for it
            os.killpg(self.pid, signal.SIGKILL)
        super().__exit__(kind, *error)


class Terminal:
    """A shell with its own home folder. It belongs to `hub`, which ends whatever it leaves running."""

    def __init__(self, hub, name, **env):
        self.hub, self.name, self.home = hub, name, hub.folder / name
        self.home.mkdir()
        self.paths = AgentPaths(self.home / ".snippbot-device/config.toml")
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")},
            **hub.env,
            "HOME": str(self.home),
            "SNIPPBOT_NB_HOME": str(hub.home.folder),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            **env,
        }

    def run(self, line, code=0, input="", **env):
        """Its CompletedProcess, after checking the exit code and that no traceback showed."""
        with self.spawn(line, replace_shell=False, **env) as process:
            stdout, stderr = process.communicate(input)
        assert process.returncode == code and "Traceback" not in stderr, f"{process.returncode}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(line, process.returncode, stdout, stderr)

    def refused(self, line, code=1, **options):
        """The one line of its error."""
        (message,) = self.run(line, code, **options).stderr.splitlines()
        return message

    def spawn(self, line, replace_shell=True, **env):
        return _Command(
            ["/bin/sh", "-c", "exec " * replace_shell + line],
            env=self.env | env,
            cwd=self.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="surrogateescape",
            start_new_session=True,
        )

    def pair(self, flags=None, **env):
        invitation = self.hub.pair()
        where = flags or f"--host {invitation.addresses[0]}"
        self.run(f"snippbot-device pair {where} --code {invitation.code} --name {self.name}", **env)
        return self.hub.device(self.name)

    @property
    def config(self):
        return load_config(self.paths.config)

    @property
    def link(self):
        return LinkStatus.load(self.paths) or LinkStatus()
