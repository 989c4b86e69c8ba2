"""The end of a job's output as a terminal would leave it, in bounded memory."""

import codecs
import re
from collections import deque
from typing import NamedTuple

from snippbot_agent.protocol.log import Channel

LINE_BYTES = 10_000
_CURSOR_UP = re.compile(rb"\x1b\[(\d{0,3})[AF]")
# Whole escape sequences, then lone control characters. Colours are group 1.
_CONTROL = re.compile(
    r"(\x1b\[[0-9;]{0,64}m)|\x1b\[[0-?]*[ -/]*[@-~]?|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
_RUBBED_OUT = re.compile(r"([^\x08]*)(\x08*)")


class Line(NamedTuple):
    text: str  # may hold colour codes, and no other control code
    stderr: bool = False


class Screen:
    def __init__(self, height: int) -> None:
        self._height = height
        self._closed: deque[tuple[int, bytes]] = deque(maxlen=height)
        self._closed_count = 0
        self._open: dict[int, bytes] = {}  # each stream's unfinished line, so that the two never mix

    def __len__(self) -> int:
        """How many lines there have been, kept or not."""
        return self._closed_count + len(self._open)

    def write(self, channel: int, data: bytes) -> None:
        data = self._open.pop(channel, b"") + data
        first, *moves = _CURSOR_UP.split(data) if b"\x1b" in data else [data]  # the test is far quicker than the split
        self._add(channel, first)
        for distance, text in zip(moves[::2], moves[1::2], strict=True):
            # Progress bars of several lines move up to draw them all again.
            for _ in range(min(int(distance or 1), len(self._closed))):
                self._open[channel] = self._closed.pop()[1] + b"\r"
                self._closed_count -= 1
            self._add(channel, self._open.pop(channel, b"") + text)

    def tail(self, lines: int, characters: int, *, ended: bool) -> list[Line]:
        """The last lines, within both limits. Until the job has `ended`, half a character waits for its other half."""
        rows = [(*row, True) for row in self._closed] + [(*row, ended) for row in self._open.items()]
        shown: list[Line] = []
        for channel, raw, whole in reversed(rows[-lines:]):
            text = clean(codecs.utf_8_decode(raw, "replace", whole)[0])
            if len(text) > characters:
                if shown:
                    break
                text = clean("…" + text[-characters:])
            characters -= len(text)
            shown.append(Line(text, channel == Channel.STDERR))
        return shown[::-1]

    def _add(self, channel: int, data: bytes) -> None:
        *closed, rest = data.rsplit(b"\n", self._height + 1)
        self._closed_count += data.count(b"\n")
        self._closed.extend((channel, _last_drawn(line)) for line in closed[-self._height :])
        if rest:
            self._open[channel] = _last_drawn(rest) + b"\r" * rest.endswith(b"\r")


def clean(text: str, *, colour: bool = True) -> str:
    """Text from a device without the control codes by which it could drive a terminal."""
    if "\x08" in text:
        kept: list[str] = []
        for typed, backspaces in _RUBBED_OUT.findall(text):
            kept += typed
            del kept[max(0, len(kept) - len(backspaces)) :]
        text = "".join(kept)
    return _CONTROL.sub(r"\1" if colour else "", text)


def _last_drawn(line: bytes) -> bytes:
    line = line.rstrip(b"\r").rpartition(b"\r")[2]
    return line if len(line) <= LINE_BYTES else "…".encode() + line[-LINE_BYTES:].lstrip(bytes(range(0x80, 0xC0)))
