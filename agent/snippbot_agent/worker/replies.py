"""The worker's answers to the agent, as records in the format of a job's log."""

from __future__ import annotations

import struct
import threading
from enum import IntEnum

from snippbot_agent.worker import interrupts

_HEADER = struct.Struct("!BI")


class Reply(IntEnum):
    STARTED = 1  # the cell can now be interrupted
    ATTACHMENT = 2  # a media type, a newline, then the content
    VALUES = 3  # the next part of the pulled values
    ENDED = 4  # JSON: the exit code, a hint, the text of a table, and the pids of forked children


class Replies:
    def __init__(self, fd: int) -> None:
        self._file = open(fd, "wb")  # noqa: SIM115
        self._lock = threading.Lock()

    def send(self, kind: Reply, content: bytes | memoryview) -> None:
        with interrupts.held(), self._lock:  # half a record would garble the rest
            self._file.write(_HEADER.pack(kind, len(content)))
            self._file.write(content)
            self._file.flush()

    def close(self) -> None:
        with self._lock:
            self._file.close()
