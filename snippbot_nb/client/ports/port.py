"""The object that `device.serial()` returns."""

import asyncio
import contextlib
import copy
import math
import re
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, AnyStr, Self

from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.limits import KIB, MIB
from snippbot_agent.protocol.serial import OpenPort
from snippbot_agent.support.recording import Recording
from snippbot_nb.client import loop
from snippbot_nb.client.ports.errors import SerialDisconnected, SerialOverflow, SerialTimeout
from snippbot_nb.client.ports.mirror import Mirror
from snippbot_nb.client.tables import data_as
from snippbot_nb.client.targets import DeviceBase
from snippbot_nb.client.times import Duration, seconds

if TYPE_CHECKING:
    import pandas as pd

    from snippbot_nb.widgets.console import Console

Search = Callable[[bytearray, int, int], int | None]
"""Given the recorded bytes, where the unread ones start and how far it has looked: where the awaited part ends."""

_TIMEOUT_S = 10
_LONGEST_MATCH_BYTES = 16 * KIB
_MOST_READ_BYTES = 4 * MIB
_BYTES_SHOWN = 500


class SerialPort:
    """One reader of a port that the agent holds open. It reads what arrives from its making on, whoever else reads."""

    def __init__(self, device: DeviceBase, name: str, newline: str, settings: dict[str, Any]) -> None:
        if newline not in ("\n", "\r", "\r\n"):
            raise InvalidInput(rf"newline must be '\n', '\r' or '\r\n', not {newline!r}.")
        self.device = device
        self.newline = newline
        self._name = name
        self.recording_id = ""
        self.configure(**settings)

    def configure(self, **settings: Any) -> Self:
        """Change settings, such as `baud_rate` or `dtr`, of the open port. If it was unplugged, open it again."""
        if isinstance(parity := settings.get("parity"), str):  # "N" and "E" too, as datasheets have them
            names = {"n": "none", "e": "even", "o": "odd", "m": "mark", "s": "space"}
            settings["parity"] = names.get(parity.strip().lower(), parity.strip().lower())
        known = self.settings if self.recording_id and not loop.run(self._mirror.is_open()) else {}
        given = known | {name: value for name, value in settings.items() if value is not None}
        opened = data_as(self.device.run("open_serial", args={**given, "path": self._name}), OpenPort)
        self.path = opened.path
        self.settings: dict[str, Any] = opened.settings
        if opened.recording != self.recording_id:
            self.recording_id, self._cursor = opened.recording, opened.offset
            self._mirror: Mirror = Mirror(self.device, opened.recording, opened.offset)
        elif self._mirror.problem:
            loop.run(self._mirror.catch_up())
        return self

    def write(self, data: str | bytes) -> int:
        """Send bytes, or text as UTF-8, with nothing added. Returns the number of bytes, once the device has them."""
        content = _as_bytes(data)
        loop.run(self._mirror.write(content))
        return len(content)

    def read(self, size: int | None = None, timeout: Duration | None = _TIMEOUT_S) -> bytes:
        """All that has arrived and is unread, which may be nothing; or exactly `size` bytes, waiting for them."""
        if size is None:
            return loop.run(self._read_all())
        if type(size) is not int or not 0 <= size <= _MOST_READ_BYTES:
            raise InvalidInput(f"size must be a whole number from 0 to {_MOST_READ_BYTES:,}, not {size!r}.")
        return self._read(
            lambda data, start, _: start + size if len(data) >= start + size else None, f"{size} bytes", timeout
        )

    def readline(self, timeout: Duration | None = _TIMEOUT_S) -> bytes:
        """The next line, with its ending."""
        return self._read(_search_for(self.newline[-1].encode()), "a whole line", timeout)

    def expect(self, pattern: AnyStr | re.Pattern[AnyStr], timeout: Duration | None = _TIMEOUT_S) -> AnyStr:
        """Read up to and including `pattern`: plain text or bytes, or a compiled regular expression."""
        source = pattern.pattern if isinstance(pattern, re.Pattern) else pattern
        if not (awaited := _as_bytes(source)):
            raise InvalidInput("expect() needs something to wait for.")
        search = _search_for_match(pattern) if isinstance(pattern, re.Pattern) else _search_for(awaited)
        data = self._read(search, repr(source), timeout)
        return data.decode(errors="replace") if isinstance(source, str) else data

    def query(self, line: str, timeout: Duration | None = _TIMEOUT_S) -> str:
        """Skip what is unread, send one line, and return the first line that follows, without its ending."""
        timeout = None if timeout is None else seconds(timeout, "timeout")
        self._cursor = loop.run(self._mirror.write(_as_bytes(line).rstrip(b"\r\n") + self.newline.encode()))
        return self.readline(timeout).decode(errors="replace").strip("\r\n")

    def skip(self) -> Self:
        """Pass over all that has arrived so far."""
        self._cursor = loop.run(self._mirror.write(b""))
        return self

    def rewind(self) -> Self:
        """Go back to the oldest byte that the device has kept, even from before this kernel started."""
        loop.run(self._fetch_history())
        self._cursor = self._mirror.recording.start
        return self

    def to_frame(self) -> "pd.DataFrame":
        """The whole recording, read or not: each `line`, and the `time` (UTC) at which it began to arrive."""
        import pandas as pd

        recording = loop.run(self._whole_recording())
        dropped, lines = recording.start, list(recording.lines())
        if dropped:
            lines = lines[1:]  # its beginning is gone, and half a number would pass for a reading
            warnings.warn(
                f"The recording of {self.path} overflowed: its first {dropped:,} bytes are gone.", stacklevel=2
            )
        microseconds = pd.Series([round(time * 1e6) for time, _ in lines], dtype="int64")
        text = pd.Series([line.decode(errors="replace") for _, line in lines], dtype=str)
        frame = pd.DataFrame({"time": pd.to_datetime(microseconds, unit="us", utc=True), "line": text})
        frame.attrs["dropped_bytes"] = dropped
        return frame

    def console(self) -> "Console":
        """A live widget that shows what the port receives, with a line to type into."""
        from snippbot_nb.widgets.console import Console

        return Console(self, loop.run(self._mirror.write(b"")))

    def close(self) -> None:
        """Close the port on the device, for all its readers. What it recorded can still be read."""
        self.device.run("close_serial", path=self.path, recording=self.recording_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<SerialPort {self.path} on {self.device.name}, {self.settings.get('baud_rate')} baud>"

    def _read(self, search: Search, awaited: str, timeout: Duration | None) -> bytes:
        timeout_s = math.inf if timeout is None else seconds(timeout, "timeout")
        return loop.run(self._read_until(search, awaited, timeout_s))

    async def _read_until(self, search: Search, awaited: str, timeout_s: float) -> bytes:
        mirror, searched = self._mirror, self._cursor
        with mirror.in_use(), contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if timeout_s == math.inf else timeout_s):
                while True:
                    self._require_no_gap()
                    recording = mirror.recording
                    if self._cursor <= recording.end:
                        start = self._cursor - recording.start
                        if (end := search(recording.data, start, max(start, searched - recording.start))) is not None:
                            return self._take(recording.start + end)
                        searched = recording.end
                    if mirror.problem:
                        raise SerialDisconnected(mirror.problem)
                    await mirror.next_change()
        received = mirror.recording.read(self._cursor, mirror.recording.end)
        came = f"It sent {'…' * (len(received) > _BYTES_SHOWN)}{received[-_BYTES_SHOWN:]!r}."
        nothing = "It sent nothing: check the baud rate and the line ending."
        detail = f"The link to {self.device.name} is down." if not mirror.pipe else came if received else nothing
        raise SerialTimeout(f"{self.path} did not send {awaited} within {timeout_s:g} s. {detail}", received)

    async def _read_all(self) -> bytes:
        gone = None
        try:
            await self._mirror.catch_up()
        except SerialDisconnected as error:
            gone = str(error)
        self._require_no_gap()
        if not (data := self._take(self._mirror.recording.end)) and (problem := gone or self._mirror.problem):
            raise SerialDisconnected(problem)
        return data

    async def _fetch_history(self) -> None:
        try:
            await self._mirror.catch_up(with_history=True)
        except SerialDisconnected as error:
            if not self._mirror.recording.data:
                raise
            warnings.warn(f"{error} Only what had reached this kernel is left.", stacklevel=1)

    async def _whole_recording(self) -> Recording:
        await self._fetch_history()
        return copy.deepcopy(self._mirror.recording)

    def _require_no_gap(self) -> None:
        if (dropped := self._mirror.recording.start - self._cursor) > 0:
            self._cursor += dropped
            raise SerialOverflow(self.path, dropped)

    def _take(self, end: int) -> bytes:
        data = self._mirror.recording.read(self._cursor, end)
        self._cursor += len(data)
        return data


def _as_bytes(data: object) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise InvalidInput(
        f"A serial port takes text or bytes, not {type(data).__name__}. Convert it with str() or bytes()."
    )


def _search_for(awaited: bytes) -> Search:
    def search(data: bytearray, start: int, searched: int) -> int | None:
        found = data.find(awaited, max(start, searched - len(awaited)))
        return None if found < 0 else found + len(awaited)

    return search


def _search_for_match(pattern: re.Pattern[Any]) -> Search:
    def search(data: bytearray, start: int, searched: int) -> int | None:
        # Looking again at all that is unread, for each few bytes that arrive, would take quadratic time.
        window_start = max(start, searched - _LONGEST_MATCH_BYTES)
        context = max(start, window_start - 1)  # so that ^ matches only at a true beginning
        window = bytes(data[context:])
        if isinstance(pattern.pattern, bytes):
            match = pattern.search(window, window_start - context)
            return context + match.end() if match else None
        text = window.decode(errors="surrogateescape")
        match = pattern.search(text, window_start - context)
        return context + len(text[: match.end()].encode(errors="surrogateescape")) if match else None

    return search
