"""File calls for Linux and macOS; `windows_files` offers the same names."""

import contextlib
import errno
import fcntl
import os
import stat
import sys

assert sys.platform != "win32"

_UNSUPPORTED = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)  # what FAT and network disks answer
OPEN_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK
"""For `os.open`: a link or a FIFO that has taken a file's place is neither followed nor waited on."""


def claim(fd: int, path: str) -> bool:
    """Lock the open file until it is closed. False if it is in use, or is not a plain file at `path`."""
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # a network disk without locks
        pass
    try:
        in_place = os.path.samestat(opened := os.fstat(fd), os.lstat(path))
    except OSError:
        return False
    return in_place and stat.S_ISREG(opened.st_mode) and opened.st_nlink == 1


def is_link(found: os.stat_result) -> bool:
    return stat.S_ISLNK(found.st_mode)


def is_ours(fd: int) -> bool:
    return os.fstat(fd).st_uid == os.geteuid()


def set_attributes(fd: int, path: str, mode: int | None, mtime_ns: int | None) -> None:
    try:
        if mtime_ns is not None:
            os.utime(fd, ns=(mtime_ns, mtime_ns))
        if mode is not None:
            os.fchmod(fd, mode)
    except OSError as error:
        if error.errno not in (errno.EACCES, *_UNSUPPORTED):
            raise


def keep_owner(fd: int, old: os.stat_result) -> None:
    with contextlib.suppress(OSError):  # only root may give a file away
        os.fchown(fd, old.st_uid, old.st_gid)


def rename_and_close(fd: int, path: str, target: str, mtime_ns: int | None) -> None:
    try:
        os.replace(path, target)  # while the lock still holds
    finally:
        os.close(fd)


def forbids_links(error: OSError) -> bool:
    """Whether `os.symlink` failed because no link can be made there, as on FAT."""
    return error.errno in _UNSUPPORTED


def names_a_host(path: str) -> bool:
    """Whether merely looking at `path` would log in to another machine."""
    return False


def is_plain_name(name: str) -> bool:
    """Whether `name` can only mean an entry of the folder that it is joined to."""
    return name not in ("", ".", "..") and "/" not in name and "\0" not in name
