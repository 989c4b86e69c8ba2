"""Giving each cell standard streams of its own."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from functools import wraps
from typing import Any

from snippbot_agent.worker.ownership import in_present_cell

if sys.platform == "win32":
    from snippbot_agent.support.windows_outlet import open_outlet, take_terminal
else:
    from snippbot_agent.support.posix_outlet import open_outlet, take_terminal

__all__ = ["Stdio", "keep_leftovers_out", "open_outlet"]


class Stdio:
    """Descriptors 0, 1 and 2 are replaced, so that child processes and C libraries follow too."""

    def __init__(self) -> None:
        self._outputs = [_output(1), _output(2)]
        self.detach()

    def attach(self, stdin: str, stdout: str, stderr: str, *, pty: bool) -> None:
        for fd, address in ((1, stdout), (2, stderr)):
            _move(open_outlet(address), fd)
        if pty:
            take_terminal(stdout)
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


def keep_leftovers_out() -> None:
    """Descriptors are shared by all threads, so an earlier cell's must not write to them or hand them to a program."""
    import subprocess

    plain_write, plain_system, plain_init = os.write, os.system, subprocess.Popen.__init__

    @wraps(plain_write)
    def write(fd: int, data: Any) -> int:
        return memoryview(data).nbytes if fd in (1, 2) and not in_present_cell() else plain_write(fd, data)

    @wraps(plain_system)
    def system(command: Any) -> int:
        if in_present_cell():
            return plain_system(command)
        code = subprocess.call(command, shell=True)
        return code if sys.platform == "win32" else code << 8 if code >= 0 else -code

    @wraps(plain_init)
    def init(process: Any, *args: Any, **options: Any) -> None:
        if not in_present_cell():
            given_by_position = max(0, len(args) - 3)  # they follow args, bufsize and executable
            for name in ("stdin", "stdout", "stderr")[given_by_position:]:
                if options.get(name) in (None, 0, 1, 2, sys.stdin, sys.stdout, sys.stderr):
                    options[name] = subprocess.DEVNULL
        plain_init(process, *args, **options)

    write.__module__ = system.__module__ = "os"  # where pickle will look for them
    os.write, os.system, subprocess.Popen.__init__ = write, system, init  # type: ignore[method-assign, assignment]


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
