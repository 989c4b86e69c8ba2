"""A pseudo-terminal."""

import fcntl
import os
import sys
import termios
from typing import Any

from snippbot_agent.support import posix

assert sys.platform != "win32"

_ROWS_AND_COLUMNS = (40, 120)
ON_TERMINAL: dict[str, Any] = {**posix.OWN_GROUP, "preexec_fn": lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0)}
"""Popen keywords that make a program's stdout its /dev/tty."""


def open_terminal() -> tuple[int, int, str]:
    """Our end, the program's end, and the latter's path."""
    ours, theirs = os.openpty()
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.ONLCR  # lines end as they do without a terminal
    modes[3] &= ~termios.ECHO  # a password typed before its prompt would land in the job's history
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    termios.tcsetwinsize(theirs, _ROWS_AND_COLUMNS)
    return ours, theirs, os.ttyname(theirs)


class TerminalReader(posix.PipeReader):
    async def finish(self) -> None:
        """Deliver what is buffered and hang up: a session can take a new terminal only once it has lost the last."""
        await super().finish()
        if self._fd is not None:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = None
