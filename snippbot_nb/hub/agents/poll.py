"""A poll session: a wire made of an agent's GETs and POSTs."""

import asyncio
from collections import deque
from collections.abc import Callable

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import LinkClosed
from snippbot_agent.support.wire import Wire

_CHECK_CONNECTION_S = 0.5


class PollWire(Wire):
    transport = "poll"

    def __init__(self, frame_limit: int) -> None:
        self.frame_limit = frame_limit
        self.closed = False
        self._incoming: deque[bytes] = deque()
        self._outgoing: list[bytes] = []
        self._outgoing_bytes = 0
        self._requests = {"GET": 0, "POST": 0}
        self._changed = asyncio.Event()

    async def receive(self) -> bytes:
        while not self._incoming:
            await self._next_change()
        self._announce()
        return self._incoming.popleft()

    async def write(self, frame: bytes) -> None:
        while self._outgoing_bytes > limits.MIB or self.closed:
            await self._next_change()
        self._outgoing.append(frame)
        self._outgoing_bytes += len(frame)
        self._announce()

    def abort(self) -> None:
        self.closed = True
        self._announce()

    def count(self, method: str, sequence: str) -> None:
        """A request out of sequence means that frames were lost or repeated."""
        if sequence != str(self._requests[method]):
            self.abort()
            raise LinkClosed
        self._requests[method] += 1

    async def posted(self, frame: bytes) -> None:
        while self._incoming or self.closed:
            await self._next_change()
        self._incoming.append(frame)
        self._announce()

    async def collect(self, still_asking: Callable[[], object] = lambda: True) -> list[bytes]:
        """What there is to send, as soon as there is any. A closed session still gives out its last words."""
        loop = asyncio.get_running_loop()
        until = loop.time() + limits.POLL_S
        while not self._outgoing and loop.time() < until:
            nudge = loop.call_later(_CHECK_CONNECTION_S, self._announce)  # aiohttp does not tell of a hang-up
            await self._next_change()
            nudge.cancel()
            if not still_asking():
                self.abort()
        collected, self._outgoing, self._outgoing_bytes = self._outgoing, [], 0
        self._announce()
        return collected

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _next_change(self) -> None:
        if self.closed:
            raise LinkClosed
        await self._changed.wait()
