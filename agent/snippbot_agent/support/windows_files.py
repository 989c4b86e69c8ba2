"""File calls for Windows; `posix_files` documents each name."""

import msvcrt
import os
import stat
import sys
from pathlib import PureWindowsPath

from snippbot_agent.support.system import system

assert sys.platform == "win32"

OPEN_FLAGS = os.O_BINARY


def claim(fd: int, path: str) -> bool:
    try:
        msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
    except OSError:
        return False
    return not os.path.islink(path)


def is_link(found: os.stat_result) -> bool:
    return stat.S_ISLNK(found.st_mode) or found.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT  # a junction


def is_ours(fd: int) -> bool:
    return True


def set_attributes(fd: int, path: str, mode: int | None, mtime_ns: int | None) -> None:
    # The only mode here is read-only, which would stop the next copy from replacing the file.
    if mtime_ns is not None:
        os.utime(path, ns=(mtime_ns, mtime_ns))


def keep_owner(fd: int, old: os.stat_result) -> None:
    """A new file takes its rights from its folder."""


def rename_and_close(fd: int, path: str, target: str, mtime_ns: int | None) -> None:
    os.close(fd)  # an open file cannot be renamed, and closing may stamp its time afresh
    set_attributes(-1, path, None, mtime_ns)
    system.replace(path, target)


def forbids_links(error: OSError) -> bool:
    return error.winerror in (1, 1314)  # the disk has none; the user lacks the privilege


def names_a_host(path: str) -> bool:
    return PureWindowsPath(path).drive.startswith("\\\\")


def is_plain_name(name: str) -> bool:
    # Windows drops a final dot or space, so ".. " is "..".
    odd = not name or name[-1] in ". " or any(mark in '<>:"/\\|?*' or mark < " " for mark in name)
    return not odd and not PureWindowsPath(name).is_reserved()
