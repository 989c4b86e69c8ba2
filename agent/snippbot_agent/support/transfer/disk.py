"""Looking at files and opening them, and saying why that failed."""

import errno
import io
import os
import stat
import sys

if sys.platform == "win32":
    from snippbot_agent.support import windows_files as _file_system
else:
    from snippbot_agent.support import posix_files as _file_system

file_system = _file_system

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
