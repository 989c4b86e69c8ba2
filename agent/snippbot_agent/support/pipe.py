"""A two-way stream of messages between a client and a running job.

The hub relays it without storing it, so it suits file transfers and live views, and it breaks when a link drops.
Each side may run ahead of the other's reading by one window, which keeps memory flat everywhere.
"""

import asyncio
from collections import deque

from snippbot_agent.protocol.errors import PipeBroken
from snippbot_agent.protocol.frames import Chunk, Kind, encode_chunk
from snippbot_agent.protocol.limits import PIPE_MESSAGE_BYTES
from snippbot_agent.support.wire import Outbox

_MESSAGE_COST = 64  # counted for each message, so that a window also bounds their number


class Pipe:
    def __init__(self, job_id: str, outbox: Outbox | None, window: int, *, on_device: bool) -> None:
        self.job_id = job_id
        self._outbox = outbox
        self._window = window
        self._inbox: deque[memoryview] = deque()
        self._sent = self._arrived = self._read = 0
        self._changed = asyncio.Event()
        self._broken = "" if outbox else "The link to the hub dropped."
        # The client may send only once the job runs, which the device's first credit tells it.
        self._may_send = window if on_device else 0
        self._granted = window
        if on_device and outbox:
            outbox.send_frame(encode_chunk(Kind.PIPE_CREDIT, job_id, window))

    async def send(self, message: bytes | memoryview) -> None:
        """Send one message of up to 1 MiB, waiting while the peer is a window behind."""
        if len(message) > PIPE_MESSAGE_BYTES:
            raise ValueError(f"A pipe message holds at most {PIPE_MESSAGE_BYTES} bytes.")
        while self._sent >= self._may_send or self._broken:
            await self._next_change()
        assert self._outbox
        self._outbox.send_frame(encode_chunk(Kind.PIPE, self.job_id, self._sent, message), bulk=True)
        self._sent += len(message) + _MESSAGE_COST
        await self._outbox.room(2 * PIPE_MESSAGE_BYTES)

    async def finish(self) -> None:
        """Say that nothing more will be sent: the peer receives an empty message."""
        await self.send(b"")

    @property
    def has_message(self) -> bool:
        """Whether `receive` would return at once."""
        return bool(self._inbox)

    async def receive(self) -> memoryview:
        """The next message. Messages that arrived before a break are still given out."""
        while not self._inbox:
            await self._next_change()
        message = self._inbox.popleft()
        self._read += len(message) + _MESSAGE_COST
        if self._outbox and self._granted - self._read <= self._window * 3 // 4:
            self._granted = self._read + self._window
            self._outbox.send_frame(encode_chunk(Kind.PIPE_CREDIT, self.job_id, self._granted))
        return message

    def deliver(self, chunk: Chunk) -> None:
        if self._broken:
            return
        if chunk.kind is Kind.PIPE_CREDIT:
            self._may_send = chunk.offset
        elif chunk.kind is Kind.PIPE_BROKEN:
            self.break_off("The other end has gone, or its link dropped.")
        elif chunk.offset != self._arrived or self._arrived >= self._granted:
            self.close("Data was lost on the way.")
        else:
            self._arrived += len(chunk.data) + _MESSAGE_COST
            self._inbox.append(chunk.data)
        self._changed.set()

    def close(self, why: str = "It was closed.") -> None:
        """Break the pipe and tell the peer, after all that was sent."""
        if self._outbox and not self._broken:
            self._outbox.send_frame(encode_chunk(Kind.PIPE_BROKEN, self.job_id), bulk=True)
        self.break_off(why)

    def break_off(self, why: str) -> None:
        self._broken = self._broken or why
        self._changed.set()

    async def _next_change(self) -> None:
        if self._broken:
            raise PipeBroken(f"The stream of job {self.job_id} broke. {self._broken}")
        self._changed.clear()
        await self._changed.wait()
