"""As much of a job's log as a page or an HTTP reply holds, read in flat memory."""

import asyncio
from collections.abc import Awaitable, Callable

from snippbot_agent.protocol.limits import KIB, MIB
from snippbot_agent.protocol.log import HEADER, Attachment, Channel, LogParser
from snippbot_agent.protocol.studio import Attached, Tail
from snippbot_agent.protocol.tables import TABLE_TYPE

Read = Callable[[int], Awaitable[bytes]]
"""The block of a log that starts at an offset; nothing at its end."""

VALUE_BYTES = 6 * MIB  # as base64, this still fits through Jupyter's proxy
# No SVG: it can hold script.
PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MOST_ATTACHMENTS = 100
_SMALL_BLOCK_BYTES = 16 * KIB


class Excerpt:
    """It takes in whole records only, so that the next excerpt can start from `offset`."""

    def __init__(self, offset: int, *, tail_bytes: int, attachment_bytes: int = 0) -> None:
        self.offset = offset
        self.stdout, self.stderr = Tail(), Tail()
        self.data = b""  # empty past VALUE_BYTES
        self.data_size = 0
        self.attachments: list[Attached] = []
        self.frames: list[tuple[Attached, bytes]] = []  # the attachments that are DataFrames
        self._tail_bytes = tail_bytes
        self._attachment_bytes = attachment_bytes
        self._streams: dict[int, tuple[Tail, list[bytearray]]] = {
            Channel.STDOUT: (self.stdout, []),
            Channel.STDERR: (self.stderr, []),
        }
        self._parser = LogParser()
        self._channel, self._record, self._record_size = 0, bytearray(), 0

    async def read(self, read: Read, end: int, *, ended: bool) -> None:
        position = self.offset
        while position < end and (block := (await read(position))[: end - position]):
            position += len(block)
            if len(block) > _SMALL_BLOCK_BYTES:
                await asyncio.to_thread(self.feed, block)
            else:
                self.feed(block)
        if ended and self._record_size and self._channel in self._streams:
            self._end_record()  # a lost job's log may stop in mid-record
            self._trim()

    def feed(self, block: bytes) -> None:
        for piece in self._parser.feed(block):
            self._channel = piece.channel
            self._record_size += len(piece.data)
            if len(self._record) <= VALUE_BYTES:
                self._record += piece.data
            if piece.ends_record:
                self._end_record()
        self._trim()

    def _end_record(self) -> None:
        record, size = self._record, self._record_size
        if self._channel in self._streams:
            tail, new = self._streams[self._channel]
            tail.size += size
            new.append(record)
        elif self._channel == Channel.DATA:
            self.data, self.data_size = bytes(record) if size <= VALUE_BYTES else b"", size
        elif self._channel == Channel.ATTACHMENT and len(self.attachments) < _MOST_ATTACHMENTS:
            media_type, content = Attachment.unpack(bytes(record))
            attached = Attached(media_type, size - (len(record) - len(content)))
            self.attachments.append(attached)
            if attached.size == len(content) <= self._attachment_bytes:
                self._keep(attached, content)
        self.offset += HEADER.size + size
        self._record, self._record_size = bytearray(), 0

    def _keep(self, attached: Attached, content: bytes) -> None:
        if attached.media_type in PICTURE_TYPES:
            attached.picture = content
        elif attached.media_type == TABLE_TYPE:
            self.frames.append((attached, content))
        else:
            return
        self._attachment_bytes -= len(content)

    def _trim(self) -> None:
        for tail, new in self._streams.values():
            if new:
                tail.data = b"".join([tail.data, *new])[-self._tail_bytes :]
                new.clear()
