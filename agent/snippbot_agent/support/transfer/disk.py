"""Reading plain files, and replacing them whole or not at all."""

import contextlib
import errno
import io
import os
import stat
import sys
import zlib

if sys.platform == "win32":
    from snippbot_agent.support import windows_files as _file_system
else:
    from snippbot_agent.support import posix_files as _file_system

file_system = _file_system

DRAFT_SUFFIX = ".snippbot-part"
_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL | file_system.OPEN_FLAGS
_REMEDIES = {
    errno.ENOENT: "Check the path.",
    errno.EACCES: "Check the owner and mode of it and of its folder.",
    errno.ENOSPC: "Free some space and try again.",
    errno.EDQUOT: "Free some space and try again.",
    errno.EISDIR: "Name a file, or move the folder away.",
    errno.ENOTDIR: "A part of the path is a file.",
}


def explain(error: OSError, action: str, path: str | os.PathLike[str]) -> str:
    said = f"Cannot {action} {printable(os.fspath(path))}: {error.strerror or error}."
    return f"{said} {_REMEDIES.get(error.errno or 0, '')}".strip()


def printable(name: str) -> str:
    """A file's name with escapes for bytes that are not UTF-8, and for control characters."""
    text = os.fsencode(name).decode(errors="backslashreplace")
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def stat_or_none(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError:
        return None


def require_plain(found: os.stat_result) -> None:
    if stat.S_ISDIR(found.st_mode):
        raise IsADirectoryError(errno.EISDIR, "It is a folder")
    if not stat.S_ISREG(found.st_mode):
        raise OSError(errno.EINVAL, "It is not a plain file")


def open_plain(path: str) -> tuple[io.FileIO, os.stat_result]:
    """Open a plain file for reading. Check first that it is no device, since opening a serial port resets a board."""
    fd = os.open(path, os.O_RDONLY | file_system.OPEN_FLAGS)
    try:
        require_plain(found := os.fstat(fd))
    except OSError:
        os.close(fd)
        raise
    return io.FileIO(fd), found


def file_destination(typed: str, resolved: str, name: str) -> str:
    """Where a single file goes: into the destination, if that is a folder or is written as one."""
    return os.path.join(resolved, name) if typed.endswith(("/", os.sep)) or os.path.isdir(resolved) else resolved


def draft_path(target: str, *, unique: bool = False) -> str:
    folder, separator, name = target.rpartition(os.sep)
    mark = os.urandom(6).hex() if unique else f"{zlib.crc32(os.fsencode(name)):08x}"
    # Shortened, since the name may already be as long as the disk allows.
    return f"{folder}{separator}.{name[:48]}.{mark}{DRAFT_SUFFIX}"


class Draft:
    """A file's next content, written beside it. Its name is fixed, so that a later attempt finds what is there."""

    def __init__(self, target: str, mode: int = 0o600) -> None:
        self.target = target
        self.path = draft_path(target)
        self.size = 0  # at first, what an earlier attempt left
        fd = self._claim(mode)
        self._findable = fd is not None
        if fd is None:  # another copy to the same target is under way; the last to finish wins, whole
            self.path = draft_path(target, unique=True)
            fd = os.open(self.path, _CREATE, mode)
        self.fd = fd

    def cut_to(self, size: int) -> None:
        if self.size:
            os.ftruncate(self.fd, size)
            self.size = os.lseek(self.fd, size, os.SEEK_SET)

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self.fd, rest) :]
        self.size += len(data)

    def commit(self, replaces: os.stat_result | None, mode: int | None, mtime_ns: int | None = None) -> None:
        if replaces and stat.S_ISREG(replaces.st_mode):
            file_system.keep_owner(self.fd, replaces)
        file_system.set_attributes(self.fd, self.path, mode, mtime_ns)
        if replaces:  # or a power cut could take both the old content and the new
            os.fsync(self.fd)
        fd, self.fd = self.fd, -1
        try:
            file_system.rename_and_close(fd, self.path, self.target)
        except OSError:
            self._remove()
            raise

    def close(self, *, keep: bool = False) -> None:
        """Give up an uncommitted draft; with `keep`, leave it for the next attempt."""
        if self.fd < 0:
            return
        fd, self.fd = self.fd, -1
        gone = (keep and self._findable and self.size) or self._remove()  # while the lock still holds
        os.close(fd)
        if not gone:  # Windows removes no open file
            self._remove()

    def _remove(self) -> bool:
        with contextlib.suppress(OSError):
            os.unlink(self.path)
            return True
        return False

    def _claim(self, mode: int) -> int | None:
        try:
            fd, is_new = os.open(self.path, _CREATE, mode), True
        except FileExistsError:
            try:
                fd, is_new = os.open(self.path, os.O_RDWR | file_system.OPEN_FLAGS), False
            except OSError:
                return None
        if not (file_system.claim(fd, self.path) and (is_new or file_system.is_ours(fd))):
            os.close(fd)
            return None
        self.size = 0 if is_new else os.fstat(fd).st_size
        return fd
