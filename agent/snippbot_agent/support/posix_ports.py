"""What Linux and macOS can tell of a device file without opening it."""

import grp
import os
import pwd
import re
import stat
import sys

assert sys.platform != "win32"

_SERIAL_NAME = re.compile(r"(tty(?!printk)[A-Za-z.]|cu[.a]|rfcomm|tnt)[^/]*")
_PSEUDO_TERMINAL = re.compile(r"/dev/(pts/\d+|ttys\d+)")


def is_pseudo_terminal(path: str) -> bool:
    return bool(_PSEUDO_TERMINAL.fullmatch(path))


def is_serial_device(path: str) -> bool:
    """Merely opening another device can do harm: /dev/watchdog reboots the machine."""
    status = os.stat(path)
    if not stat.S_ISCHR(status.st_mode):
        return False
    # A container may have a port under any name, but the kernel knows its real one.
    known_as = os.path.realpath(f"/sys/dev/char/{os.major(status.st_rdev)}:{os.minor(status.st_rdev)}")
    return is_pseudo_terminal(path) or any(_SERIAL_NAME.fullmatch(os.path.basename(name)) for name in (path, known_as))


def permission_advice(path: str) -> str:
    """Who may not open `path`, and how to let them."""
    status = os.stat(path)
    user = next((entry.pw_name for entry in pwd.getpwall() if entry.pw_uid == os.geteuid()), str(os.geteuid()))
    group = next((entry.gr_name for entry in grp.getgrall() if entry.gr_gid == status.st_gid), str(status.st_gid))
    refusal = f"The user {user} may not open {path}, whose group is {group}."
    if status.st_gid and status.st_mode & stat.S_IRGRP and status.st_mode & stat.S_IWGRP:
        return f"{refusal} Run `sudo usermod -aG {group} {user}` on the device, log in again and restart the agent."
    return (
        f"{refusal} Run `sudo chown {user} {path} && sudo chmod u+rw {path}` on the device; "
        "a udev rule makes that last."
    )
