"""Replacing a file whole or not at all: its next content is written beside it, then renamed."""

import contextlib
import itertools
import os
import stat
import zlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.support.files import write_whole
from snippbot_agent.support.system import system
from snippbot_agent.support.transfer.disk import explain, file_system

DRAFT_SUFFIX = ".snippbot-part"
_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL | file_system.OPEN_FLAGS
_SYNCS_AT_ONCE = 8
_numbers = itertools.count(int.from_bytes(os.urandom(6)))


def draft_path(target: str) -> str:
    """Always the same for one target, so that a later attempt finds what is there."""
    folder, separator, name = target.rpartition(os.sep)
    # Shortened, since the name may already be as long as the disk allows.
    return f"{folder}{separator}.{name[:48]}.{zlib.crc32(os.fsencode(name)):08x}{DRAFT_SUFFIX}"


def unique_path(target: str) -> str:
    return f"{target.rpartition(os.sep)[0]}{os.sep}.{next(_numbers):x}{DRAFT_SUFFIX}"


class Draft:
    def __init__(self, target: str, *, resumable: bool = False, mode: int = 0o600) -> None:
        self.target = target
        self.size = 0  # at first, what an earlier attempt left
        # Where another copy to the same target is under way, the last to finish wins, whole.
        self._is_findable = resumable and self._claim()
        if not self._is_findable:
            self.path = unique_path(target)
            self.fd: int = os.open(self.path, _CREATE, mode)

    def cut_to(self, size: int) -> None:
        if self.size:
            os.ftruncate(self.fd, size)
            self.size = os.lseek(self.fd, size, os.SEEK_SET)

    def write(self, data: bytes | memoryview) -> None:
        write_whole(self.fd, data)
        self.size += len(data)

    def commit(self, replaces: os.stat_result | None, mode: int | None, mtime_ns: int | None = None) -> None:
        if replaces and stat.S_ISREG(replaces.st_mode):
            file_system.keep_owner(self.fd, replaces)
        file_system.set_attributes(self.fd, self.path, mode, mtime_ns)
        if replaces:  # or a power cut could take both the old content and the new
            system.sync(self.fd)
        fd, self.fd = self.fd, -1
        try:
            file_system.rename_and_close(fd, self.path, self.target, mtime_ns)
        except OSError:
            self._remove()
            raise

    def close(self, *, keep: bool = False) -> None:
        """Give up an uncommitted draft; with `keep`, leave it for the next attempt."""
        if self.fd < 0:
            return
        fd, self.fd = self.fd, -1
        gone = (keep and self._is_findable and self.size) or self._remove()  # while the lock still holds
        os.close(fd)
        if not gone:  # Windows removes no open file
            self._remove()

    def _remove(self) -> bool:
        with contextlib.suppress(OSError):
            os.unlink(self.path)
            return True
        return False

    def _claim(self) -> bool:
        self.path = draft_path(self.target)
        try:
            self.fd, is_new = os.open(self.path, _CREATE, 0o600), True
        except FileExistsError:
            try:
                self.fd, is_new = os.open(self.path, os.O_RDWR | file_system.OPEN_FLAGS), False
            except OSError:
                return False
        if not (file_system.claim(self.fd, self.path) and (is_new or file_system.is_ours(self.fd))):
            os.close(self.fd)
            return False
        self.size = os.fstat(self.fd).st_size
        return True


class Replacements:
    """Commits drafts that wait for a sync side by side, so that the disk can flush once for many."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_SYNCS_AT_ONCE)
        self._pending: deque[Future[None]] = deque()

    def add(self, draft: Draft, old: os.stat_result, mode: int, mtime_ns: int) -> None:
        self._pending.append(self._pool.submit(self._commit, draft, old, mode, mtime_ns))
        self.wait(_SYNCS_AT_ONCE)

    def wait(self, until_left: int = 0) -> None:
        """Raises the error of a commit that failed."""
        while len(self._pending) > until_left:
            self._pending.popleft().result()

    def close(self) -> None:
        self._pool.shutdown()

    @staticmethod
    def _commit(draft: Draft, old: os.stat_result, mode: int, mtime_ns: int) -> None:
        try:
            draft.commit(old, mode, mtime_ns)
        except OSError as error:
            raise CommandError(explain(error, "write", draft.target)) from None
        finally:
            draft.close()
