"""A server-side WebSocket as a wire."""

from aiohttp import WSMsgType, web

from snippbot_agent.protocol import frames
from snippbot_agent.protocol.errors import LinkClosed
from snippbot_agent.support.system import system


class SocketWire:
    transport = "push"

    def __init__(self, request: web.Request, frame_limit: int) -> None:
        # aiohttp's limit is exclusive.
        self.response = web.WebSocketResponse(compress=False, max_msg_size=frame_limit + 1, decode_text=False)
        self._request = request
        self._transport = request.transport

    async def open(self) -> None:
        await self.response.prepare(self._request)
        if self._transport:
            system.keep_send_queue_short(self._transport.get_extra_info("socket"))

    async def receive(self) -> bytes:
        received = await self.response.receive()
        if received.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
            raise LinkClosed
        return bytes(received.data)

    async def write(self, frame: bytes) -> None:
        try:
            await self.response.send_frame(frame, WSMsgType.TEXT if frames.is_text(frame) else WSMsgType.BINARY)
        except (ConnectionError, RuntimeError):  # uvloop raises RuntimeError on a closed transport
            raise LinkClosed from None

    def abort(self) -> None:
        if self._transport and not self._transport.is_closing():
            # `close` lets the last words out, but would wait for ever on a peer that has stopped reading.
            self._transport.abort() if self._transport.get_write_buffer_size() else self._transport.close()
