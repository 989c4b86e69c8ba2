"""Linux and macOS. Import it as `system` from `snippbot_agent.support.system`."""

import asyncio
import contextlib
import fcntl
import mmap
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import psutil

from snippbot_agent.protocol.limits import KIB, MIB
from snippbot_agent.support.threads import in_thread

assert sys.platform != "win32"

OWN_GROUP: dict[str, Any] = {"start_new_session": True}
"""Popen keywords for a job: no terminal of ours, and a session that marks its processes."""
JOB_ENVIRONMENT = {"PYTHONUNBUFFERED": "1"}
"""Defaults for a job. On a pipe, Python would hold its output back until it exits."""

_BASH = shutil.which("bash") or "/bin/sh"
# A Mac's users keep their PATH, Homebrew's included, in ~/.zprofile.
_LOGIN_SHELL = "/bin/zsh" if sys.platform == "darwin" and os.environ.get("SHELL", "zsh").endswith("zsh") else _BASH
_read_buffer = memoryview(mmap.mmap(-1, MIB, mmap.MAP_PRIVATE))  # takes no memory until it is used


def clock() -> float:
    """Seconds since the machine started. They never jump, and go on while it sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def script_command(script: str, stem: Path, *, login: bool) -> tuple[list[str], Path, bytes]:
    """The command line that runs `script`, the file that it reads, and what that file must hold."""
    script = script.removeprefix("\ufeff").replace("\r\n", "\n")
    if script.lstrip().startswith("#!"):
        # Read here, not by the kernel, so that it also works where the folder is mounted noexec.
        command = [*script.lstrip()[2:].partition("\n")[0].strip().split(None, 1), str(stem)]
    else:
        command = [_BASH, str(stem)]
    if login:
        command = [_LOGIN_SHELL, "-lc", 'exec "$@"', "bash", *command]
    return command, stem, script.encode()


def exit_code_of(returncode: int) -> int:
    return 128 - returncode if returncode < 0 else returncode


def start_leader(argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Popen, with OWN_GROUP. `session_of` gives its pid for all that it starts."""
    return subprocess.Popen(argv, **(OWN_GROUP | options))


def parent_of(process: psutil.Process) -> int:
    return process.ppid()


def session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


async def wait_for_exit(process: "subprocess.Popen[bytes]") -> int:
    if sys.platform == "linux":
        try:
            handle = os.pidfd_open(process.pid)
        except (OSError, AttributeError):  # a kernel before 5.3, or already reaped
            return await in_thread(process.wait)
        try:
            await _ready(handle, writing=False)
        finally:
            os.close(handle)
        return process.wait()
    return await in_thread(process.wait)


async def _ready(fd: int, *, writing: bool) -> None:
    loop = asyncio.get_running_loop()
    ready = loop.create_future()
    add, remove = (loop.add_writer, loop.remove_writer) if writing else (loop.add_reader, loop.remove_reader)
    add(fd, lambda: None if ready.done() else ready.set_result(None))
    try:
        await ready
    finally:
        remove(fd)


async def write_all(fd: int, data: bytes) -> None:
    """Write to a pipe or terminal. A reader that has gone is no error."""
    os.set_blocking(fd, False)
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(fd, view) :]
        except BlockingIOError:
            await _ready(fd, writing=True)
        except OSError:
            return


class PipeReader:
    """Owns `fd` and hands what arrives to `deliver`, which must copy what it keeps."""

    def __init__(self, fd: int, deliver: Callable[[memoryview], None]) -> None:
        self._fd: int | None = fd
        self._deliver: Callable[[memoryview], None] | None = deliver
        self._enlarged = False
        self._loop = asyncio.get_running_loop()
        os.set_blocking(fd, False)
        self.resume()

    def pause(self) -> None:
        if self._fd is not None and self._deliver:
            self._loop.remove_reader(self._fd)

    def resume(self) -> None:
        if self._fd is not None:
            self._loop.add_reader(self._fd, self._read)

    async def finish(self) -> None:
        """Deliver what is buffered, then discard the rest, so that a background child gets no SIGPIPE."""
        delivered = 0
        while delivered < MIB and (size := self._read()):
            delivered += size
        self._deliver = None
        self.resume()

    def _read(self) -> int:
        if self._fd is None:
            return 0
        try:
            size = os.readv(self._fd, [_read_buffer])
        except BlockingIOError:
            return 0
        except OSError:  # how a terminal reports its end
            size = 0
        if not size:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = None
        elif self._deliver:
            if size >= 32 * KIB and not self._enlarged:
                self._enlarge(self._fd)
            self._deliver(_read_buffer[:size])
        return size

    def _enlarge(self, fd: int) -> None:
        self._enlarged = True
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, MIB)


def spawn_detached(command: Sequence[str], errors: IO[bytes], env: dict[str, str] | None = None) -> None:
    """Start a process that outlives us, and that is not our child: Jupyter kills a kernel's children."""
    subprocess.run(
        ["/bin/sh", "-c", '"$@" &', "sh", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=errors,
        cwd="/",
        env=env,
        start_new_session=True,
        check=True,
    )


def on_stop_request(stop: Callable[[], object], lock_file: Path) -> None:
    """Call `stop` on Ctrl-C or `request_stop`."""
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    # `&` and nohup leave these ignored, and jobs would inherit that.
    for number in (signal.SIGQUIT, signal.SIGHUP):
        ignored = signal.getsignal(number) == signal.SIG_IGN
        asyncio.get_running_loop().add_signal_handler(number, (lambda: None) if ignored else stop)


def has_open(pid: int, path: Path) -> bool:
    wanted = str(path.resolve())
    if sys.platform == "linux":
        # psutil gives up if any one file is beyond its user's reach, as a log that root opened for it may be.
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):  # closed meanwhile
                if os.readlink(link) == wanted:
                    return True
        return False
    return wanted in (file.path for file in psutil.Process(pid).open_files())


def request_stop(pid: int, lock_file: Path) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)


def raise_open_file_limit() -> int:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (hard, 10240):  # macOS refuses its own "unlimited"
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            break
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def keep_send_queue_short(sock: Any) -> None:
    """Stop bulk data from piling up in the kernel ahead of a heartbeat or a cancel."""
    with contextlib.suppress(OSError, AttributeError):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 256 * KIB)


def replace(source: str | Path, target: str | Path) -> None:
    os.replace(source, target)


def remove(path: Path) -> None:
    """For a file that another process may be reading. One that is missing is no error."""
    path.unlink(missing_ok=True)


def sync(fd: int) -> None:
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
        with contextlib.suppress(OSError):  # not every file system has it
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
    os.fsync(fd)


def sync_folder(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
