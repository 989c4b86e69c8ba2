"""A serial port's console."""

import asyncio
import re
from html import escape
from typing import TYPE_CHECKING, Any

import traitlets

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.protocol.limits import KIB
from snippbot_agent.support.threads import spawn
from snippbot_nb.client.ports.mirror import Mirror
from snippbot_nb.widgets.live_view import LiveView, script

if TYPE_CHECKING:
    from snippbot_nb.client.ports.port import SerialPort

_TAIL_BYTES = 16 * KIB
_TAIL_LINES = 200
_UPDATE_EVERY_S = 0.1
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class Console(LiveView):
    _esm = script("console.js")
    text = traitlets.Unicode().tag(sync=True)
    """The last lines that the port received."""
    newline = traitlets.Unicode().tag(sync=True)

    def __init__(self, port: "SerialPort", end: int) -> None:
        self._port = port
        self._mirror = Mirror(port.device, port.recording_id, max(0, end - _TAIL_BYTES))
        self._problem = ""
        super().__init__(f"{port.path} on {port.device.name}")
        self.newline = port.newline

    async def stream(self) -> None:
        self._follow_reopening()
        mirror, self._problem = self._mirror, ""
        try:
            with mirror.in_use():
                while True:
                    await mirror.next_change()
                    while self._show(mirror):
                        await asyncio.sleep(_UPDATE_EVERY_S)
        finally:
            mirror.stop()

    def still(self) -> str:
        return f"<b>{escape(self.title)}</b><pre>{escape(self.text)}</pre>"

    def handle(self, content: dict[str, Any]) -> None:
        if "write" in content:
            if self._follow_reopening():
                self._halt("connecting")
                self._go()
            spawn(self._write(str(content["write"]).encode(errors="replace")))
        super().handle(content)

    def _follow_reopening(self) -> bool:
        reopened = self._mirror.recording_id != self._port.recording_id
        if reopened:
            self._mirror = Mirror(self._port.device, self._port.recording_id, 0)
        return reopened

    async def _write(self, data: bytes) -> None:
        try:
            await self._mirror.write(data)
            self.note = self._problem
        except SnippbotError as error:
            self.note = str(error)

    def _show(self, mirror: Mirror) -> bool:
        """Whether anything had changed."""
        end = mirror.recording.end
        text = readable(mirror.recording.read(end - _TAIL_BYTES, end))
        state = "away" if not mirror.pipe else "closed" if mirror.problem else "live"
        if (text, state, mirror.problem) == (self.text, self.state, self._problem):
            return False
        if mirror.problem != self._problem:
            self.note = self._problem = mirror.problem
        self.text, self.state = text, state
        self.changed()
        return True


def readable(data: bytes) -> str:
    """The last lines, without a terminal's control codes."""
    lines = re.split(r"\r{0,2}\n|\r", data.decode(errors="replace"))
    return _TERMINAL_CODES.sub("", "\n".join(lines[-_TAIL_LINES:]))
