"""The newest bytes from a serial port, with the times at which they arrived."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from snippbot_agent.protocol.limits import MIB

CAPACITY_BYTES = 8 * MIB
_MARK_BYTES = 16
_MARK_EVERY_S = 0.1
_LINE_ENDS = (b"\n", b"\r")


class Recording:
    """Holds the bytes from offset `start` to `end`. Past its capacity, which its marks count towards, the oldest go."""

    def __init__(self, start: int = 0, capacity: int = CAPACITY_BYTES) -> None:
        self.start = start
        self.data = bytearray()
        self._capacity = capacity
        self._offsets = array("q")
        self._times = array("d")

    @property
    def end(self) -> int:
        return self.start + len(self.data)

    def record(self, data: bytes, time: float) -> None:
        """Add what has just arrived. A slow port delivers single bytes, so not each arrival earns a mark."""
        starts_line = not self.data or self.data.endswith(_LINE_ENDS) or any(end in data for end in _LINE_ENDS)
        self.extend(data, [(self.end, time)] if starts_line or time - self._times[-1] >= _MARK_EVERY_S else [])

    def extend(self, data: bytes, marks: Iterable[tuple[int, float]]) -> None:
        """Add a `part` of another recording, which starts where this one ends."""
        for offset, time in marks:
            if not self._offsets or offset > self._offsets[-1]:
                self._offsets.append(offset)
                self._times.append(time)
        self.data += data
        while len(self.data) + _MARK_BYTES * len(self._offsets) > self._capacity:
            self._drop_before(self.start + len(self.data) // 16 + 1)

    def part(self, start: int, most_bytes: int) -> tuple[bytes, list[tuple[int, float]]]:
        """The bytes from `start`, which must still be held, and the marks that time them."""
        data = self.read(start, start + most_bytes)
        marked = slice(self._mark_for(start), bisect_left(self._offsets, start + len(data)))
        return data, list(zip(self._offsets[marked], self._times[marked], strict=True))

    def read(self, start: int, end: int) -> bytes:
        return bytes(self.data[max(0, start - self.start) : max(0, end - self.start)])

    def lines(self) -> Iterator[tuple[float, bytes]]:
        """Each line without its ending (LF, CRLF or CR), after the time of its first byte."""
        offset = self.start
        for line in bytes(self.data).splitlines(keepends=True):
            yield self._times[self._mark_for(offset)], line.rstrip(b"\r\n")
            offset += len(line)

    def _mark_for(self, offset: int) -> int:
        return max(0, bisect_right(self._offsets, offset) - 1)

    def _drop_before(self, offset: int) -> None:
        offset = min(offset, self.end)
        del self.data[: offset - self.start]
        self.start = offset
        stale = self._mark_for(offset) if self.data else len(self._offsets)
        del self._offsets[:stale], self._times[:stale]
