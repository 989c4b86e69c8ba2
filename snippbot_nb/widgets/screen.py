"""A device's screen, live."""

import asyncio
from base64 import b64encode
from html import escape
from typing import Any

import msgspec
import traitlets

from snippbot_agent.protocol.capture import FramePart
from snippbot_agent.protocol.errors import CommandUnavailable, ProtocolError, SnippbotError
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.protocol.schema import to_wire, validate
from snippbot_agent.support.pipe import Pipe
from snippbot_nb.client.lasting import keep_piped
from snippbot_nb.client.targets import DeviceBase
from snippbot_nb.widgets.live_view import LiveView, script

_COMMAND = "watch_screen"
_MOST_FRAME_BYTES = 8 * MIB
_SHORTEST_FRAME_S = 1 / 30


class ScreenView(LiveView):
    _esm = script("screen.js")
    frame = traitlets.Bytes().tag(sync=True)
    """The latest picture, as JPEG."""

    def __init__(self, device: DeviceBase, options: dict[str, Any]) -> None:
        spec = device.commands.get(_COMMAND)
        if not spec or spec.unavailable:
            raise CommandUnavailable(f"{device.name} cannot run {_COMMAND}. {spec.unavailable if spec else ''}".strip())
        self._device = device
        self._options = to_wire({name: value for name, value in options.items() if value is not None}, _COMMAND)
        validate(spec.parameters, self._options, _COMMAND)
        super().__init__(f"Screen of {device.name}")

    async def stream(self) -> None:
        await keep_piped(self._device, _COMMAND, lambda: self._options, self._receive, self._went_away)

    def still(self) -> str:
        if not self.frame:
            return escape(f"{self.title}: no picture yet.")
        return f'<img alt="{escape(self.title)}" src="data:image/jpeg;base64,{b64encode(self.frame).decode()}">'

    def _went_away(self, reason: SnippbotError | None) -> None:
        self.state = "away"

    async def _receive(self, pipe: Pipe) -> None:
        jpeg = bytearray()
        while True:
            try:
                part = msgspec.msgpack.decode(await pipe.receive(), type=FramePart)
            except msgspec.DecodeError as error:
                raise ProtocolError(f"{self._device.name} sent a malformed picture: {error}.") from None
            jpeg += part.jpeg
            if len(jpeg) > _MOST_FRAME_BYTES:
                raise ProtocolError("A live picture may take at most 8 MiB. Pass a smaller scale or region.")
            if part.last:
                self.frame, self.note, self.state = bytes(jpeg), part.note[:500], "live"
                self.changed()
                jpeg.clear()
                await pipe.send(b"")
                await asyncio.sleep(_SHORTEST_FRAME_S)
