"""A background process that runs at most once: the agent for a config, the hub for a home."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.support.files import write_private
from snippbot_agent.support.system import system

# `is_running` holds the lock for an instant, which on a busy machine can be a long one.
_CLAIM_PATIENCE_S = 10


class AlreadyRunning(SnippbotError):
    """The daemon's lock is held."""


class Daemon:
    def __init__(self, what: str, stem: Path) -> None:
        self.what = what
        self.lock_file = stem.with_name(f"{stem.name}.lock")
        self.pid_file = stem.with_name(f"{stem.name}.pid")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the daemon for the length of this block."""
        lock, deadline = FileLock(self.lock_file, mode=0o600), time.monotonic() + _CLAIM_PATIENCE_S
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.3, poll_interval=0.01)
            except Timeout:
                if pid := self.pid():
                    raise AlreadyRunning(f"The {self.what} is already running (pid {pid}).") from None
                if time.monotonic() > deadline:
                    raise AlreadyRunning(self._held_by_stranger()) from None
        try:
            write_private(self.pid_file, f"{os.getpid()}\n".encode(), sync=False)
            yield
        finally:
            system.remove(self.pid_file)
            lock.release()

    def is_running(self) -> bool:
        if not self.lock_file.parent.is_dir():
            return False
        try:
            with FileLock(self.lock_file, mode=0o600, timeout=0):
                # Nobody holds the lock, so this pid may be a stranger's by now.
                system.remove(self.pid_file)
                return False
        except Timeout:
            return True

    def pid(self) -> int | None:
        try:
            pid = int(self.pid_file.read_text()) if self.is_running() else None
            # The lock alone is not proof: a daemon that has only just taken it has not yet replaced a stale file.
            return pid if pid and system.has_open(pid, self.lock_file) else None
        except (OSError, ValueError, psutil.Error):
            return None

    def launch(self, command: Sequence[str], ready: Callable[[], bool], env: dict[str, str] | None = None) -> None:
        """Start `command` in the background and wait until it, or one that beat it to the lock, is ready."""
        # In turns: a surplus process, slow to start, could take the lock after the daemon was stopped on purpose.
        with FileLock(f"{self.lock_file}.launch", mode=0o600), tempfile.TemporaryFile() as errors:
            if not ready():
                system.spawn_detached(command, errors, env)
            deadline = time.monotonic() + 60
            while not ready():
                failed = os.fstat(errors.fileno()).st_size and not self.is_running()
                if failed or time.monotonic() > deadline:
                    time.sleep(0.5)  # for the rest of the message; or it was only a warning
                    if self.is_running() and time.monotonic() < deadline:
                        continue
                    errors.seek(0)
                    said = errors.read().decode(errors="replace").strip().removeprefix("Error: ")
                    raise SnippbotError(f"The {self.what} did not start. {said or 'Its log may say why.'}")
                time.sleep(0.01)

    def stop(self, patience_s: float = 20) -> bool:
        """Ask it to stop, and kill it if it will not. Returns whether it was running."""
        deadline, asked = time.monotonic() + patience_s, None
        while self.is_running():
            if (pid := self.pid()) and pid != asked:
                system.request_stop(pid, self.lock_file)
                asked = pid
            if time.monotonic() > deadline:
                if not pid:
                    raise SnippbotError(self._held_by_stranger())
                psutil.Process(pid).kill()
            time.sleep(0.02)
        return asked is not None

    def _held_by_stranger(self) -> str:
        return f"Another process holds {self.lock_file}. End that process by hand."
