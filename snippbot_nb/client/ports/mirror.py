"""A copy of a port's recording that the device keeps up to date, so that reading costs no round trip."""

import asyncio
import contextlib
import itertools
from collections.abc import Iterator

import msgspec

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import ProtocolError, SnippbotError
from snippbot_agent.protocol.names import new_id
from snippbot_agent.protocol.serial import Changed, Opening, Received, Report, Write, Written, decode_report, encode
from snippbot_agent.support.pipe import Pipe
from snippbot_agent.support.recording import Recording
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import spawn
from snippbot_nb.client.errors import CommandFailed, DeviceOffline
from snippbot_nb.client.lasting import keep_piped
from snippbot_nb.client.ports.errors import SerialDisconnected, SerialError
from snippbot_nb.client.targets import DeviceBase

_IDLE_S = limits.DELIVERY_S
_WRITE_BYTES = 16 * limits.KIB


class Mirror:
    """Lives on the background loop. Its stream runs while it is `in_use`, and for a minute after."""

    def __init__(self, device: DeviceBase, recording_id: str, offset: int) -> None:
        self.recording = Recording(offset)  # its times are the hub's
        self.problem = ""  # why the port is not open, once all that it sent before is here
        self.failure: SnippbotError | None = None  # why the stream has ended
        self.pipe: Pipe | None = None
        self._device = device
        self.recording_id = recording_id
        self._writer = new_id()
        self._has_history = offset == 0
        self._wants_history = self._starts_over = self._final = False
        self._away: SnippbotError | None = None
        self._numbers = itertools.count()
        self._written: Written | None = None
        self._writing = asyncio.Lock()
        self._changed = asyncio.Event()
        self._stream: asyncio.Task[None] | None = None
        self._users = 0
        self._used_at = self._agent_ahead_by = self._to_hub_time = 0.0

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        if not self._stream:
            self.failure, self.problem, self._final = None, "", False
            self._stream = spawn(self._run())
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._used_at = system.clock()
            self._stop_if_final()

    async def next_change(self) -> None:
        """Raises once the stream has ended."""
        if self.failure:
            raise self.failure
        await self._changed.wait()

    def stop(self) -> None:
        if self._stream:
            self._stream.cancel()
            self._stream = self.pipe = None

    async def write(self, data: bytes) -> int:
        """Write exactly once, across cut links. Returns the offset at which the reply starts."""
        with self.in_use():
            async with self._writing:
                starts = range(0, len(data) or 1, _WRITE_BYTES)
                return min([await self._write(data[start : start + _WRITE_BYTES]) for start in starts])

    async def is_open(self) -> bool:
        """Ask the device whether the port is open and still adds to this recording."""
        with contextlib.suppress(SerialDisconnected):
            await self.write(b"")
            return bool(self._written and not self._written.gone)
        return False

    async def catch_up(self, *, with_history: bool = False) -> None:
        """Wait until all that the device has recorded by now is here."""
        if with_history and not self._has_history:
            self._wants_history = True
            if pipe := self.pipe:
                if self._users:  # they are waiting on this stream, which will start again
                    pipe.close()
                    self.pipe = None
                else:
                    self.stop()
        with self.in_use():
            end = await self.write(b"")
            while self.recording.end < end:
                await self._next_change_while_reachable()
        if with_history and not self._has_history:  # the stream was just starting, from further on
            await self.catch_up(with_history=True)

    async def _write(self, data: bytes) -> int:
        number, sent_on = next(self._numbers), None
        deadline = system.clock() + limits.DELIVERY_S
        try:
            while not self._written or self._written.number != number:
                if self.pipe and self.pipe is not sent_on:
                    sent_on = self.pipe
                    with contextlib.suppress(ConnectionError):
                        await sent_on.send(encode(Write(number, data, deadline + self._agent_ahead_by)))
                else:
                    await self._next_change_while_reachable()
        except DeviceOffline as error:
            if data and sent_on:
                raise DeviceOffline(f"{error} The data may have been written before it went.", error.job) from None
            raise
        if self._written.error:
            raise (SerialDisconnected if self._written.gone else SerialError)(self._written.error)
        return self._written.offset

    async def _next_change_while_reachable(self) -> None:
        self._away = None
        await self.next_change()
        if self._away:
            raise self._away

    async def _run(self) -> None:
        lapse = asyncio.create_task(self._stop_when_idle())
        try:
            await keep_piped(self._device, "stream_serial", self._arguments, self._receive, self._went_away)
        except SnippbotError as error:
            self.failure = error
            if isinstance(error, CommandFailed) and error.result.status == "error":
                self.failure = SerialDisconnected(error.result.error)
            self._stream = self.pipe = None
            self._announce()
        finally:
            lapse.cancel()

    async def _stop_when_idle(self) -> None:
        while self._users or system.clock() - self._used_at < _IDLE_S:
            await asyncio.sleep(_IDLE_S / 4)
        self.stop()

    def _arguments(self) -> dict[str, object]:
        self._starts_over = self._wants_history and not self._has_history
        offset = 0 if self._starts_over else self.recording.end
        return {"recording": self.recording_id, "offset": offset, "writer": self._writer}

    def _went_away(self, reason: SnippbotError | None) -> None:
        self.pipe, self._away = None, reason
        self._announce()

    async def _receive(self, pipe: Pipe) -> None:
        while True:
            try:
                self._take(decode_report(await pipe.receive()), pipe)
            except msgspec.DecodeError as error:
                raise ProtocolError(f"{self._device.name} sent malformed serial data: {error}.") from None
            self._announce()

    def _take(self, report: Report, pipe: Pipe) -> None:
        match report:
            case Opening():
                if self._starts_over or report.offset != self.recording.end:
                    self.recording = Recording(report.offset)
                self._has_history |= self._starts_over
                self.pipe, self.problem = pipe, ""
                self._agent_ahead_by = report.now - system.clock()
                self._to_hub_time = self._device.hub.connection.hub_time() - report.now
            case Received():
                if not report.marks:
                    raise ProtocolError(f"{self._device.name} sent serial data with no times.")
                if report.offset != self.recording.end:
                    self.recording = Recording(report.offset)
                self.recording.extend(report.data, ((at, time + self._to_hub_time) for at, time in report.marks))
            case Written():
                self._written = report
                self._agent_ahead_by = report.now - system.clock()
            case Changed():
                self.problem, self._final = report.problem, report.final
                self._stop_if_final()

    def _stop_if_final(self) -> None:
        if self._final and not self._users:
            self.stop()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
