"""A server-side WebSocket as a wire."""

import asyncio
import contextlib
from collections.abc import Callable

from aiohttp import WSCloseCode, WSMsgType, web

from snippbot_agent.protocol import frames, limits
from snippbot_agent.protocol.errors import LinkClosed
from snippbot_agent.support.system import system
from snippbot_agent.support.wire import Wire

_FRAMING_BYTES = 256


class SocketWire(Wire):
    transport = "push"

    def __init__(self, request: web.Request, frame_limit: int, *, on_probation: bool = False) -> None:
        """`on_probation` holds the peer to the limit for strangers until `end_probation`."""
        # aiohttp's limit is exclusive.
        self.response = web.WebSocketResponse(
            compress=False, max_msg_size=frame_limit + 1, decode_text=False, autoping=False
        )
        self.request = request
        self.on_pong: Callable[[], None] | None = None
        self._transport = request.transport
        self._ration = _Ration(self._transport, request.protocol) if on_probation and self._transport else None

    async def open(self) -> None:
        await self.response.prepare(self.request)
        if self._transport:
            system.keep_send_queue_short(self._transport.get_extra_info("socket"))

    def end_probation(self) -> None:
        if self._ration:
            self._ration.end()
            self._ration = None

    async def receive(self) -> bytes:
        while (received := await self.response.receive()).type in (WSMsgType.PING, WSMsgType.PONG):
            if received.type is WSMsgType.PING:
                await self._send(received.data, WSMsgType.PONG)
            elif self.on_pong:
                self.on_pong()
        if received.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
            raise LinkClosed
        if self._ration:
            if len(received.data) > limits.UNAUTHENTICATED_FRAME_BYTES:
                await self.response.close(code=WSCloseCode.MESSAGE_TOO_BIG)
                raise LinkClosed
            self._ration.renew()
        return bytes(received.data)

    async def write(self, frame: bytes) -> None:
        await self._send(frame, WSMsgType.TEXT if frames.is_text(frame) else WSMsgType.BINARY)

    def write_now(self, frame: bytes) -> bool:
        transport = self._transport
        if not transport or transport.is_closing() or transport.get_write_buffer_size() or self.response.closed:
            return False
        # aiohttp can only be awaited, so this is RFC 6455's header for a whole, unmasked frame of under 64 KiB.
        length = bytes([len(frame)]) if len(frame) < 126 else b"\x7e" + len(frame).to_bytes(2)
        transport.write((b"\x81" if frames.is_text(frame) else b"\x82") + length + frame)
        return True

    async def ping(self) -> None:
        with contextlib.suppress(LinkClosed):
            await self._send(b"", WSMsgType.PING)

    def abort(self) -> None:
        if self._transport and not self._transport.is_closing():
            # `close` lets the last words out, but would wait for ever on a peer that has stopped reading.
            self._transport.abort() if self._transport.get_write_buffer_size() else self._transport.close()

    async def _send(self, data: bytes, kind: WSMsgType) -> None:
        try:
            await self.response.send_frame(data, kind)
        except (ConnectionError, RuntimeError):  # uvloop raises RuntimeError on a closed transport
            raise LinkClosed from None


class _Ration(asyncio.Protocol):
    """Stands between a socket and aiohttp, which fixes its own limit at the upgrade, and lets one small message by."""

    def __init__(self, transport: asyncio.Transport, inner: asyncio.Protocol) -> None:
        self._transport = transport
        self._inner = inner
        self.renew()
        transport.set_protocol(self)

    def renew(self) -> None:
        self._bytes_left = limits.UNAUTHENTICATED_FRAME_BYTES + _FRAMING_BYTES

    def end(self) -> None:
        if not self._transport.is_closing():
            self._transport.set_protocol(self._inner)

    def data_received(self, data: bytes) -> None:
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            self._transport.abort()
        else:
            self._inner.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()
