"""Which serial ports there are, and which one a name means. All of it blocks."""

import os
import re
import sys

from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.protocol.rows import SerialPortRow

if sys.platform != "win32":
    from snippbot_agent.support import posix_ports


def attached_ports() -> list[SerialPortRow]:
    from serial.tools.list_ports import comports

    return [
        SerialPortRow(
            port.device,
            None if port.description == "n/a" else port.description,
            port.manufacturer,
            port.serial_number,
            None if port.vid is None else f"{port.vid:04x}",
            None if port.pid is None else f"{port.pid:04x}",
        )
        for port in sorted(comports())
    ]


def locate(name: str) -> str:
    """The one true path of the port that `name` means: a path, a link to one, or a USB serial number."""
    if sys.platform == "win32":
        if com_port := re.fullmatch(r"(?:\\\\\.\\)?(COM\d+)", name, re.IGNORECASE):
            return com_port[1].upper()
    elif "/" in name and "\0" not in name and os.path.exists(path := os.path.expanduser(name)):
        return os.path.realpath(path)
    ports = attached_ports()
    matches = [
        port.path
        for port in ports
        if name.lower() == (port.serial_number or "").lower() or name == os.path.basename(port.path)
    ]
    if len(matches) > 1:
        raise CommandError(f"{name} is the serial number of {' and '.join(matches)}. Name one by its path.")
    if not matches:
        listed = ", ".join(port.path + (f" ({port.serial_number})" if port.serial_number else "") for port in ports)
        advice = f"It has {listed}." if ports else "It has none: check the cable."
        raise CommandError(f"The device has no serial port {name!r}. {advice}")
    return matches[0]


def require_serial_device(path: str, *, has_shell: bool) -> None:
    if sys.platform != "win32":
        if not posix_ports.is_serial_device(path):
            raise CommandError(f"{path} is not a serial device. list_serial_ports shows those that are.")
        # It could be the terminal in which someone is typing a password.
        if posix_ports.is_pseudo_terminal(path) and not has_shell:
            raise CommandError(f"{path} is a pseudo-terminal, which may be opened only where the shell is turned on.")


def permission_advice(path: str) -> str:
    if sys.platform == "win32":
        return f"Another program has {path} open. Close it there."
    else:  # noqa: RET505 (mypy needs the branch)
        return posix_ports.permission_advice(path)
