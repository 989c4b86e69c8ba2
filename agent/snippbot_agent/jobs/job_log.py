"""A job's log on the device: in memory while short and unsent, then in a spool file."""

from collections import deque
from functools import cached_property
from io import FileIO
from pathlib import Path

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.log import HEADER, Channel
from snippbot_agent.support.files import private_opener, write_whole


class JobLog:
    """Past the output limit it keeps only a moving tail, which `close` appends after a mark."""

    def __init__(self, folder: Path, job_id: str) -> None:
        self.size = 0
        self.short = b""  # the whole log, until there is a file
        self.in_file = False
        self.dropped_bytes = 0
        self._folder, self._job_id = folder, job_id
        self._file: FileIO | None = None
        self._tail: deque[tuple[Channel, bytes]] = deque()
        self._tail_size = 0

    @cached_property
    def _path(self) -> Path:
        return self._folder / self._job_id

    @classmethod
    def recovered(cls, folder: Path, job_id: str, short: bytes) -> "JobLog":
        log = cls(folder, job_id)
        log.in_file = not short and log._path.exists()
        log.short, log.size = short, log._path.stat().st_size if log.in_file else len(short)
        return log

    def append(self, channel: Channel, data: bytes | memoryview) -> None:
        if self._tail or self.dropped_bytes or self.size + len(data) > limits.OUTPUT_BYTES - limits.OUTPUT_TAIL_BYTES:
            self._tail.append((channel, bytes(data)))
            self._tail_size += len(data) + HEADER.size
            while self._tail_size > limits.OUTPUT_TAIL_BYTES:
                dropped = len(self._tail.popleft()[1])
                self._tail_size -= dropped + HEADER.size
                self.dropped_bytes += dropped
        else:
            self._append(channel, data)

    def move_to_file(self) -> None:
        """Whatever is sent before the job ends must outlive the agent."""
        if not self.in_file:
            self._write(self.short)
            self.in_file, self.short = True, b""

    def read(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        if not self.in_file:
            return self.short[offset : offset + size]
        with open(self._path, "rb", buffering=0) as file:
            file.seek(offset)
            return file.read(size)

    def close(self) -> None:
        try:
            if self.dropped_bytes:
                mark = f"\n[{self.dropped_bytes} bytes of output were left out here, past the limit]\n"
                self._append(Channel.STDOUT, mark.encode())
            while self._tail:
                self._append(*self._tail.popleft())
        finally:
            if self._file:
                self._file.close()

    def delete(self) -> None:
        if self.in_file or self._file:
            self._path.unlink(missing_ok=True)

    def _append(self, channel: Channel, data: bytes | memoryview) -> None:
        header = HEADER.pack(channel, len(data))
        if not self.in_file and self.size + len(header) + len(data) <= limits.INLINE_OUTPUT_BYTES:
            self.short += header + data
        else:
            self.move_to_file()
            self._write(*((header + data,) if len(data) < 16 * limits.KIB else (header, data)))
        self.size += len(header) + len(data)

    def _write(self, *parts: bytes | memoryview) -> None:
        if not self._file:
            self._file = FileIO(self._path, "w", opener=private_opener)
        try:
            for part in parts:
                write_whole(self._file.fileno(), part)
        except OSError:
            # A half-written record would garble all that follows it.
            self._file.seek(self._file.truncate(self.size if self.in_file else 0))
            raise
