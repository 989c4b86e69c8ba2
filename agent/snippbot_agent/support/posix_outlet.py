"""A way out for a process that is already running. The worker imports this, so it keeps to Python 3.9."""

from __future__ import annotations

import fcntl
import os
import signal
import sys
import termios

assert sys.platform != "win32"


class Outlet:
    """A new pipe. Another process writes to it by `address`; whoever reads `fd` closes that."""

    def __init__(self, path: str) -> None:
        os.mkfifo(path, 0o600)
        self.address = path
        self.fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._held = os.open(path, os.O_WRONLY)  # or the pipe would seem to have ended before its writer came

    def close(self) -> None:
        os.close(self._held)
        os.unlink(self.address)


def open_outlet(address: str) -> int:
    return os.open(address, os.O_WRONLY)


def take_terminal(path: str) -> None:
    """Make it this process's /dev/tty, and outlive its closing."""
    signal.signal(signal.SIGHUP, lambda *_: None)
    fd = os.open(path, os.O_RDWR | os.O_NOCTTY)  # only root may take one that is not open for reading
    try:
        fcntl.ioctl(fd, termios.TIOCSCTTY, 0)
    finally:
        os.close(fd)
