"""What the client knows of one job. The background loop writes it, and any thread reads it."""

import bisect
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import IO

from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.support.pipe import Pipe

_MEMORY_BYTES = 48 * MIB
_BLOCK_COST_BYTES = 400
Block = memoryview | tuple[int, int]  # the bytes, or their position and size in the file


class OutputStore:
    """The output of one call, on however many devices: in memory up to a budget, then in a temporary file."""

    def __init__(self) -> None:
        self._memory_left = _MEMORY_BYTES
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def keep(self, data: memoryview) -> Block:
        self._memory_left -= len(data) + _BLOCK_COST_BYTES
        if self._memory_left >= 0:
            return data
        with self._lock:
            if not self._file:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            position = self._file.seek(0, 2)
            self._file.write(data)
            return position, len(data)

    def read(self, block: Block) -> memoryview:
        if isinstance(block, memoryview):
            return block
        assert self._file
        with self._lock:
            self._file.seek(block[0])
            return memoryview(self._file.read(block[1]))


class Feed:
    def __init__(self, job_id: str, store: OutputStore, *, wants_log: bool) -> None:
        self.id = job_id
        self.record: JobRecord | None = None  # None until the hub has answered
        self.failure: Exception | None = None  # why no more will be learned
        self.wants_log = wants_log
        self.size = 0
        self.pipe: Pipe | None = None
        self.listeners: list[Callable[[Feed], object]] = []  # called on the background loop at each change
        self._store = store
        self._starts: list[int] = []
        self._blocks: list[Block] = []

    @property
    def done(self) -> bool:
        """Whether all that was asked for has arrived, or never will."""
        record = self.record
        ended = record is not None and record.state == "completed"
        return bool(self.failure or (record and ended and (not self.wants_log or self.size >= record.log_size)))

    def update(self, record: JobRecord, short_log: bytes = b"") -> None:
        self._append(0, memoryview(short_log))
        if not self.record or self.record.state != "completed" or record.state == "completed":
            self.record = record
        self.announce()

    def add_output(self, offset: int, data: memoryview) -> None:
        self._append(offset, data)
        self.announce()

    def fail(self, error: Exception) -> None:
        self.failure = error
        self.announce()

    def announce(self) -> None:
        for listener in tuple(self.listeners):
            listener(self)

    def blocks(self, start: int = 0) -> Iterator[memoryview]:
        """The log as it stands, from offset `start`."""
        if start < self.size:
            first = bisect.bisect_right(self._starts, start) - 1
            for index in range(first, len(self._starts)):
                yield self._store.read(self._blocks[index])[max(0, start - self._starts[index]) :]

    def _append(self, offset: int, data: memoryview) -> None:
        # After a reconnection the hub may repeat bytes that we have.
        if offset <= self.size < offset + len(data) and not self.failure:
            try:
                block = self._store.keep(data[self.size - offset :])
            except OSError as error:
                self.failure = error
                return
            last = self._blocks[-1] if self._blocks else None
            if isinstance(last, tuple) and isinstance(block, tuple) and sum(last) == block[0] and last[1] < MIB:
                self._blocks[-1] = last[0], last[1] + block[1]  # or a day of short lines would fill the memory
            else:
                self._blocks.append(block)
                self._starts.append(self.size)
            self.size = offset + len(data)
