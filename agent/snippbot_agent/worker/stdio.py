"""Giving each cell standard streams of its own."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Any

from snippbot_agent.worker.ownership import in_present_cell

if sys.platform == "win32":
    from snippbot_agent.support.windows_outlet import open_outlet, take_terminal
else:
    from snippbot_agent.support.posix_outlet import open_outlet, take_terminal

__all__ = ["Stdio", "open_outlet"]


class Stdio:
    """Descriptors 0, 1 and 2 are replaced, so that child processes and C libraries follow too."""

    def __init__(self) -> None:
        self._outputs = [_output(1), _output(2)]
        self.detach()

    def attach(self, stdin: str, stdout: str, stderr: str, *, pty: bool) -> None:
        for fd, address in ((1, stdout), (2, stderr)):
            _move(open_outlet(address), fd)
        if pty:
            take_terminal(1)
        _move(os.open(stdin, os.O_RDONLY | getattr(os, "O_BINARY", 0)), 0)
        # The same objects as before if possible, since logging handlers keep them.
        self._outputs = [each if _is_open(each) else _output(fd) for fd, each in enumerate(self._outputs, 1)]
        sys.stdout, sys.stderr = self._outputs
        sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115

    def detach(self) -> None:
        for stream in (sys.stdout, sys.stderr):  # the cell may have put buffered ones in our place
            with contextlib.suppress(Exception):
                stream.flush()
        for fd in (0, 1, 2):
            _move(os.open(os.devnull, os.O_RDWR), fd)


class _Descriptor(io.FileIO):
    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        while rest and in_present_cell():
            rest = rest[super().write(rest) or 0 :]
        return size


def _output(fd: int) -> io.TextIOWrapper:
    raw = _Descriptor(fd, "w", closefd=False)
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", write_through=True)


def _move(source: int, target: int) -> None:
    if source == target:  # the cell had closed it
        os.set_inheritable(target, True)
    else:
        os.dup2(source, target)
        os.close(source)


def _is_open(stream: io.TextIOWrapper) -> bool:
    try:
        return not stream.closed
    except ValueError:  # detached
        return False
