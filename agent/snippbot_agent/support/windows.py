"""Windows. Import it as `system` from `snippbot_agent.support.system`, where `posix` documents each name."""

import _winapi
import asyncio
import contextlib
import msvcrt
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from ctypes import wintypes
from pathlib import Path
from typing import IO, Any

import psutil

from snippbot_agent.protocol.limits import MIB
from snippbot_agent.support import windows_jobs
from snippbot_agent.support.threads import in_thread, spawn
from snippbot_agent.support.windows_scripts import script_command as script_command

assert sys.platform == "win32"

OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
"""Popen keywords for a job: a hidden console of its own, out of reach of a Ctrl-C in ours."""
JOB_ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
session_of = windows_jobs.session_of

_CREATE_SUSPENDED = 0x4
_STOP_CHECK_S = 0.2


def clock() -> float:
    # time.monotonic moves in steps of 16 ms before Python 3.13.
    return time.perf_counter()


def exit_code_of(returncode: int) -> int:
    return returncode


def start_leader(argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    # Suspended, or it could start a child before it is in its job object.
    process = subprocess.Popen(argv, **(options | {"creationflags": OWN_GROUP["creationflags"] | _CREATE_SUSPENDED}))
    windows_jobs.start_session(process.pid)
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(process.pid).resume()
    return process


def parent_of(process: psutil.Process) -> int:
    # A process keeps its dead parent's pid, which a job may be given next. Job objects hold the tree instead.
    return 0


async def wait_for_exit(process: "subprocess.Popen[bytes]") -> int:
    return await in_thread(process.wait)


async def write_all(fd: int, data: bytes) -> None:
    # The thread outlives a cancel, and closing a descriptor waits for a write on it, so it has its own.
    own = os.dup(fd)

    def write() -> None:
        with contextlib.suppress(OSError), open(own, "wb") as pipe:
            pipe.write(data)

    await in_thread(write)


class PipeReader:
    """The event loop cannot watch a pipe here, so a thread reads it, a chunk each time that it is asked."""

    def __init__(self, fd: int, deliver: Callable[[memoryview], None]) -> None:
        self._fd = fd
        self._handle = msvcrt.get_osfhandle(fd)
        self._deliver: Callable[[memoryview], None] | None = deliver
        self._loop = asyncio.get_running_loop()
        self._wanted = threading.Semaphore(0)
        self._reading = self._paused = False
        self._left_to_drain: int | None = None
        self._drained = asyncio.Event()
        threading.Thread(target=self._read, daemon=True).start()
        self._ask()

    def pause(self) -> None:
        self._paused = self._left_to_drain is None

    def resume(self) -> None:
        self._paused = False
        self._ask()

    async def finish(self) -> None:
        self._left_to_drain = MIB
        self.resume()
        while not self._drained.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.02):
                    await self._drained.wait()
            if not self._drained.is_set():
                # A background child holds the pipe open. Only a read that waits on an empty pipe can be cancelled.
                windows_jobs.kernel32.CancelIoEx(wintypes.HANDLE(self._handle), None)

    def _ask(self) -> None:
        if not self._reading and not self._paused:
            self._reading = True
            self._wanted.release()

    def _read(self) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            while self._wanted.acquire():
                try:
                    data, _ = _winapi.ReadFile(self._handle, MIB // 4)
                except OSError as error:
                    if error.winerror != _winapi.ERROR_OPERATION_ABORTED:
                        break
                    self._loop.call_soon_threadsafe(self._stop_delivering)
                    data = b""
                self._loop.call_soon_threadsafe(self._arrived, data)
            self._loop.call_soon_threadsafe(self._ended)

    def _arrived(self, data: bytes) -> None:
        try:
            if data and self._deliver:
                self._deliver(memoryview(data))
        finally:
            if self._left_to_drain is not None:
                self._left_to_drain -= len(data)
                if self._left_to_drain <= 0:
                    self._stop_delivering()
            self._reading = False
            self._ask()

    def _stop_delivering(self) -> None:
        self._deliver = None
        self._drained.set()

    def _ended(self) -> None:
        self._stop_delivering()
        os.close(self._fd)


def spawn_detached(command: Sequence[str], errors: IO[bytes], env: dict[str, str] | None = None) -> None:
    def start(flags: int) -> None:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            cwd=Path.home().anchor,
            env=env,
            creationflags=OWN_GROUP["creationflags"] | flags,
        )
        process.returncode = 0  # nobody will wait for it, so no warning that it still runs

    try:
        start(subprocess.CREATE_BREAKAWAY_FROM_JOB)  # an SSH session ends its job object's processes at logout
    except PermissionError:  # ours forbids leaving
        start(0)


def on_stop_request(stop: Callable[[], object], lock_file: Path) -> None:
    """One process cannot signal another here, so the request is a file that names our pid."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
    request = _stop_file(os.getpid(), lock_file)
    request.unlink(missing_ok=True)

    async def watch() -> None:
        while True:
            await asyncio.sleep(_STOP_CHECK_S)
            with contextlib.suppress(OSError):  # there is none, or it is still being written
                request.unlink()
                stop()

    spawn(watch())


def request_stop(pid: int, lock_file: Path) -> None:
    _stop_file(pid, lock_file).touch()


def _stop_file(pid: int, lock_file: Path) -> Path:
    return lock_file.with_suffix(f".stop-{pid}")


def has_open(pid: int, path: Path) -> bool:
    # Listing a process's files can hang here. One that was merely given the same pid is younger than the pid file.
    return psutil.Process(pid).create_time() <= path.with_suffix(".pid").stat().st_mtime


def raise_open_file_limit() -> int:
    return 8192  # the C runtime's; sockets do not count towards it


def keep_send_queue_short(sock: Any) -> None:
    """Windows has no such option."""


def replace(source: str | Path, target: str | Path) -> None:
    _once_closed(lambda: os.replace(source, target))


def remove(path: Path) -> None:
    _once_closed(lambda: path.unlink(missing_ok=True))


def _once_closed(change: Callable[[], None]) -> None:
    """A file that is open cannot be replaced or removed here. Readers and virus scanners soon let go."""
    for _ in range(50):
        with contextlib.suppress(PermissionError):
            return change()
        time.sleep(0.01)
    return change()


def sync(fd: int) -> None:
    os.fsync(fd)


def sync_folder(folder: Path) -> None:
    """A folder cannot be opened to sync it here; NTFS journals its entries."""
