"""The same names as `posix_terminal`, for a system that has no such terminals."""

from typing import Any

from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.support.system import system

ON_TERMINAL: dict[str, Any] = {}
TerminalReader = system.PipeReader


def open_terminal() -> tuple[int, int, str]:
    raise CommandError("pty is not available on Windows. Give the program its answers through stdin.")
