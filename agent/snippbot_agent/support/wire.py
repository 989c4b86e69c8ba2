"""A connection that carries frames, and the queue in front of it."""

import asyncio
from collections import deque
from typing import Protocol, TypeVar

from snippbot_agent.protocol import frames
from snippbot_agent.protocol.errors import LinkClosed, ProtocolError
from snippbot_agent.protocol.frames import Message
from snippbot_agent.protocol.messages import AuthFailed
from snippbot_agent.support.threads import spawn

SHORT_FRAME_BYTES = 16 * 1024


class Wire(Protocol):
    """A WebSocket or a poll session. Frames arrive whole and in order, until both calls raise LinkClosed."""

    transport: str  # "push" or "poll"

    async def receive(self) -> bytes: ...

    async def write(self, frame: bytes) -> None:
        """Returns when there is room for more."""

    def write_now(self, frame: bytes) -> bool:
        """Write a short frame if that needs no waiting, which spares a task and a turn of the loop."""
        return False

    def abort(self) -> None: ...


class Refused(LinkClosed):
    """The hub said no, and why."""

    def __init__(self, refusal: AuthFailed) -> None:
        super().__init__(refusal.reason)
        self.revoked = refusal.revoked


M = TypeVar("M", bound=Message)


async def expect(wire: Wire, kind: type[M]) -> M:
    """The next message of a handshake."""
    received = frames.decode(await wire.receive()).message
    if isinstance(received, AuthFailed):
        raise Refused(received)
    if not isinstance(received, kind):
        raise ProtocolError(f"Expected {kind.__name__}, but got {type(received).__name__}.")
    return received


class Outbox:
    """Sends without waiting. Control frames overtake bulk ones; each kind keeps its own order."""

    __slots__ = ("_bulk", "_control", "_sending", "_waiters", "closed", "queued_bytes", "wire")

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.queued_bytes = 0
        self.closed = False
        self._control: deque[bytes] = deque()
        self._bulk: deque[bytes] = deque()
        self._sending = False
        self._waiters: list[asyncio.Future[None]] = []

    def send(self, message: Message, id: str = "") -> None:
        self.send_frame(frames.encode(message, id))

    def send_frame(self, frame: bytes, *, bulk: bool = False) -> None:
        if self.closed or (not self._sending and len(frame) < SHORT_FRAME_BYTES and self.wire.write_now(frame)):
            return
        (self._bulk if bulk else self._control).append(frame)
        self.queued_bytes += len(frame)
        if not self._sending:
            self._sending = True
            spawn(self._send_all())

    async def room(self, below_bytes: int = 1) -> None:
        """Wait until less than this is queued, or the outbox is closed."""
        while self.queued_bytes >= below_bytes and not self.closed:
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            await waiter

    def close(self) -> None:
        self.closed = True
        self._control.clear()
        self._bulk.clear()
        self._wake()
        self.wire.abort()

    async def _send_all(self) -> None:
        try:
            while queue := self._control or self._bulk:
                frame = queue.popleft()
                await self.wire.write(frame)
                self.queued_bytes -= len(frame)
                self._wake()
        except LinkClosed:
            self.close()
        finally:
            self._sending = False

    def _wake(self) -> None:
        while self._waiters:
            if not (waiter := self._waiters.pop()).done():
                waiter.set_result(None)
