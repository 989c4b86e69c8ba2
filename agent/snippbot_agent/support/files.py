"""Writing files. State files are private to their owner, and never half written."""

import logging
import os
import sys
import tempfile
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from snippbot_agent.protocol.limits import KIB, MIB
from snippbot_agent.support.system import system

# For a larger write Linux takes one large block of memory. A virtual machine has often given those back to its host,
# and fetching one makes the write three or four times slower.
_WRITE_BYTES = 128 * KIB


def write_whole(fd: int, data: bytes | memoryview) -> None:
    """Write bulk data to a file."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest[:_WRITE_BYTES]) :]


def private_opener(path: str, flags: int) -> int:
    """For `open(..., opener=)`."""
    return os.open(path, flags, 0o600)


def private_folder(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def write_private(path: Path, content: bytes, *, sync: bool = True) -> None:
    fd, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(fd, "wb") as file:
            file.write(content)
            if sync:
                file.flush()
                system.sync(fd)
        system.replace(temporary, path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise
    if sync:
        system.sync_folder(path.parent)


class _PrivateLog(RotatingFileHandler):
    def _open(self) -> Any:
        return open(self.baseFilename, "a", encoding="utf-8", opener=private_opener)


def start_logging(log_file: Path, *, to_stdout: bool, verbose: bool = False) -> None:
    handlers: list[logging.Handler] = [_PrivateLog(log_file, maxBytes=5 * MIB, backupCount=3)]
    if to_stdout:
        handlers.append(logging.StreamHandler(sys.stdout))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=handlers, force=True)
    # Only ours: at DEBUG, libraries log headers and frames, which hold tokens.
    logging.getLogger("snippbot").setLevel(logging.DEBUG if verbose else logging.INFO)
