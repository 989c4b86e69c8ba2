"""What a service is, under any service manager."""

import hashlib
import os
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from snippbot_agent.launch import start_arguments
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol.errors import SnippbotError

# A service starts with almost no variables. These decide which programs jobs find, and how the hub is reached.
_KEPT_VARIABLES = ("PATH", "LANG", "LC_ALL", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")


class Service(ABC):
    def __init__(self, paths: AgentPaths, *, system_wide: bool) -> None:
        self.paths = paths
        self.system_wide = system_wide
        self.command = [*start_arguments(paths), "--as-service"]
        # Each config has a service of its own.
        self.name = f"snippbot-device-{hashlib.sha256(os.fsencode(paths.config)).hexdigest()[:8]}"

    @property
    @abstractmethod
    def file(self) -> Path: ...

    @abstractmethod
    def definition(self) -> bytes: ...

    @abstractmethod
    def install(self) -> str:
        """Enable it without starting it. Returns when it will start by itself."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def uninstall(self) -> None: ...

    def is_installed(self) -> bool:
        return self.file.exists()

    @property
    def user_id(self) -> int:
        """The config's owner, whose agent it is even when root installs the service."""
        return self.paths.config.stat().st_uid


def kept_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.upper() in _KEPT_VARIABLES}


def manage(*command: str) -> None:
    try:
        ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise SnippbotError(f"This machine has no {command[0]}.") from None
    if ended.returncode:
        raise SnippbotError(f"`{' '.join(command)}` failed: {ended.stderr.strip().rstrip('.') or ended.returncode}.")
