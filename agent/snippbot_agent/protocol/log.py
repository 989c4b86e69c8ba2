"""A job's log: all that it produced, in order, as records of channel, length and bytes.

One log means one offset to spool, store and resume from. The hub passes it on without parsing it.
"""

import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple


class Channel(IntEnum):
    STDOUT = 1
    STDERR = 2
    DATA = 3  # the handler's return value, as JSON
    ATTACHMENT = 4  # a media type, a newline, then the content
    VALUES = 5  # Python values that the caller pulls


HEADER = struct.Struct("!BI")


class Piece(NamedTuple):
    """Part of a record. `channel` is a plain int, since a newer agent may know more channels."""

    channel: int
    data: memoryview
    ends_record: bool


class LogParser:
    """Splits a log into pieces, however the log itself was cut into blocks."""

    def __init__(self) -> None:
        self._header = b""
        self._channel = 0
        self._remaining = 0

    def feed(self, block: bytes | memoryview) -> Iterator[Piece]:
        view = memoryview(block)
        while view:
            if not self._remaining:
                needed = HEADER.size - len(self._header)
                self._header += view[:needed]
                view = view[needed:]
                if len(self._header) < HEADER.size:
                    return
                self._channel, self._remaining = HEADER.unpack(self._header)
                self._header = b""
            data, view = view[: self._remaining], view[self._remaining :]
            self._remaining -= len(data)
            if data:
                yield Piece(self._channel, data, not self._remaining)


def pieces(blocks: Iterable[bytes | memoryview]) -> Iterator[Piece]:
    parser = LogParser()
    for block in blocks:
        yield from parser.feed(block)


def records(blocks: Iterable[bytes | memoryview], channel: Channel) -> Iterator[bytes]:
    """Each whole record of one channel."""
    parts: list[memoryview] = []
    for piece in pieces(blocks):
        if piece.channel == channel:
            parts.append(piece.data)
            if piece.ends_record:
                yield b"".join(parts)
                parts = []


class Attachment(NamedTuple):
    """A picture or other binary value from a job. Like all that a device sends, it is untrusted data."""

    media_type: str
    content: bytes

    def pack(self) -> bytes:
        return b"".join((self.media_type.encode(), b"\n", self.content))

    @classmethod
    def unpack(cls, record: bytes) -> "Attachment":
        media_type, _, content = record.partition(b"\n")
        return cls(media_type[:256].decode(errors="replace"), content)
