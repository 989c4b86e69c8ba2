"""The same names as `posix_outlet`, which documents them. An address is a process and one of its handles."""

from __future__ import annotations

import _winapi
import msvcrt
import os
import sys

assert sys.platform == "win32"


class Outlet:
    def __init__(self, path: str) -> None:
        self.fd, self._held = os.pipe()
        self.address = f"{os.getpid()} {msvcrt.get_osfhandle(self._held)}"

    def close(self) -> None:
        os.close(self._held)


def open_outlet(address: str) -> int:
    pid, handle = map(int, address.split())
    owner = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, pid)
    try:
        own = _winapi.DuplicateHandle(
            owner, handle, _winapi.GetCurrentProcess(), 0, False, _winapi.DUPLICATE_SAME_ACCESS
        )
    finally:
        _winapi.CloseHandle(owner)
    return msvcrt.open_osfhandle(own, os.O_WRONLY | os.O_NOINHERIT)


def take_terminal(path: str) -> None:
    raise OSError("pty is not available on Windows.")
