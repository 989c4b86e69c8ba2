"""The agent as a systemd unit."""

import os
import re
from pathlib import Path

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.service.base import Service, kept_environment, manage
from snippbot_agent.support.files import write_private

SYSTEM_UNITS = Path("/etc/systemd/system")
_UNIT = """\
[Unit]
Description=snippbot-nb device agent
StartLimitIntervalSec=0

[Service]
ExecStart={command}
EnvironmentFile=-{environment}
{user}Restart=on-failure
RestartSec=5
# The agent ends its own jobs, and leaves alone what they put in the background.
KillMode=process
# A job that runs out of memory must not take the agent with it.
OOMPolicy=continue
# It writes agent.log itself.
StandardOutput=null
StandardError=journal

[Install]
WantedBy={target}
"""


class Systemd(Service):
    @property
    def file(self) -> Path:
        own_units = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user")
        return (SYSTEM_UNITS if self.system_wide else own_units) / f"{self.name}.service"

    @property
    def _environment_file(self) -> Path:
        """Apart from the unit, which anyone can read: a proxy's URL may hold a password."""
        return self.paths.status.with_suffix(".env")

    def definition(self) -> bytes:
        program, *arguments = self.command
        words = [program, *(argument.replace("$", "$$") for argument in arguments)]
        unit = _UNIT.format(
            command=" ".join(map(_unit_word, words)),
            environment=re.sub(r"[\\*?\[]", r"\\\g<0>", str(self._environment_file)).replace("%", "%%"),
            user=f"User={self.user_id}\n" if self.system_wide else "",
            target="multi-user.target" if self.system_wide else "default.target",
        )
        return os.fsencode(unit)

    def install(self) -> str:
        lines = [f"{name}={_shell_word(value)}\n" for name, value in kept_environment().items()]
        self.file.parent.mkdir(parents=True, exist_ok=True)
        write_private(self.file, self.definition())
        self.file.chmod(0o644)
        write_private(self._environment_file, os.fsencode("".join(lines)))
        try:
            self._systemctl("daemon-reload")
            self._systemctl("enable", self.file.name)
        except SnippbotError as error:
            self._remove_files()
            raise SnippbotError(
                f"{error} Where systemd does not run, put `@reboot snippbot-device start` in `crontab -e`."
            ) from None
        try:
            if not self.system_wide:
                manage("loginctl", "--no-ask-password", "enable-linger")
        except SnippbotError:
            return "only while you are logged in, until you run `sudo loginctl enable-linger $USER`"
        return "at boot"

    def start(self) -> None:
        self._systemctl("start", self.file.name)

    def uninstall(self) -> None:
        self._systemctl("disable", "--now", self.file.name)
        self._remove_files()
        self._systemctl("daemon-reload")

    def _remove_files(self) -> None:
        self.file.unlink()
        self._environment_file.unlink(missing_ok=True)

    def _systemctl(self, *arguments: str) -> None:
        manage("systemctl", "--system" if self.system_wide else "--user", *arguments)


def _unit_word(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n").replace("%", "%%") + '"'


def _shell_word(text: str) -> str:
    return '"' + re.sub(r'["\\$`]', r"\\\g<0>", text) + '"'
