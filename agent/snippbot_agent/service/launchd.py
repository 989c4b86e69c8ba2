"""The agent as a launchd job."""

import contextlib
import sys
from pathlib import Path

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.service.base import Service, kept_environment, manage
from snippbot_agent.support.files import write_private

SYSTEM_JOBS = Path("/Library/LaunchDaemons")


class Launchd(Service):
    @property
    def file(self) -> Path:
        return (SYSTEM_JOBS if self.system_wide else Path.home() / "Library/LaunchAgents") / f"{self.name}.plist"

    @property
    def _domain(self) -> str:
        return "system" if self.system_wide else f"gui/{self.user_id}"

    def definition(self) -> bytes:
        import plistlib

        job = {
            "Label": self.name,
            "ProgramArguments": self.command,
            "EnvironmentVariables": kept_environment(),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "AbandonProcessGroup": True,
            "ProcessType": "Interactive",  # otherwise macOS throttles its jobs
        }
        if sys.platform != "win32" and self.system_wide:
            job["UserName"] = self.paths.config.owner()
        return plistlib.dumps(job)

    def install(self) -> str:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        write_private(self.file, self.definition())  # a proxy's URL may hold a password
        try:
            manage("launchctl", "enable", f"{self._domain}/{self.name}")
        except SnippbotError as error:
            self.file.unlink()
            raise SnippbotError(f"{error} With nobody logged in at the screen, install it as root.") from None
        return "at boot" if self.system_wide else "when you log in"

    def start(self) -> None:
        self._unload()  # launchd reads the file only when it loads the job, which also starts it
        manage("launchctl", "bootstrap", self._domain, str(self.file))

    def uninstall(self) -> None:
        self._unload()
        self.file.unlink()

    def _unload(self) -> None:
        with contextlib.suppress(SnippbotError):  # it was not loaded
            manage("launchctl", "bootout", f"{self._domain}/{self.name}")
