"""One serial port, and its recording, which outlasts a pulled cable."""

import asyncio
import contextlib
import errno
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from snippbot_agent.ports.finding import permission_advice
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.protocol.names import new_id
from snippbot_agent.support.recording import Recording
from snippbot_agent.support.threads import in_thread

if TYPE_CHECKING:
    from serial import Serial

Settings = dict[str, Any]
DEFAULTS: Settings = {
    "baud_rate": 115_200,
    "data_bits": 8,
    "parity": "none",
    "stop_bits": 1,
    "flow_control": "none",
    "dtr": True,
    "rts": True,
}
_BLOCK_BYTES = 1024


class PortGone(CommandError):
    """It was closed or unplugged."""


class Port:
    def __init__(self, path: str, clock: Callable[[], float]) -> None:
        self.path = path
        self.aliases: set[str] = set()  # the links and serial numbers that it was opened by
        self.id = new_id()
        self.settings = dict(DEFAULTS)
        self.recording = Recording()
        self.problem = f"{path} is not open."
        self.closed_on_purpose = False
        self.last_write_offset = 0
        self._clock = clock
        self._handle: Serial | None = None
        self._reading: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()
        # One thread for all but reading, so that a write whose job was cancelled still ends before a close.
        self._worker = ThreadPoolExecutor(1)
        self._changed = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return not self.problem

    def next_change(self) -> asyncio.Event:
        """Set when more is recorded, or the port opens or closes."""
        return self._changed

    async def open(self, path: str, changes: Settings) -> None:
        """Open it, or change its settings without opening it again, which would reset many boards."""
        if self._handle and self.is_open:
            handle = self._handle
            if changes := {name: value for name, value in changes.items() if value != self.settings[name]}:
                async with self._writing:
                    await self._in_worker(partial(_change, handle, changes, self.settings))
        else:
            await self._wait_until_released()
            self._handle = await in_thread(lambda: _open(path, self.settings | changes))
            self.path, self.problem = path, ""
            self._reading = asyncio.create_task(self._record(self._handle))
            self._announce()
        self.settings |= changes

    async def write(self, data: bytes) -> int:
        """Returns where the recording stood just before."""
        async with self._writing:
            offset = self.last_write_offset = self.recording.end
            for start in range(0, len(data), _BLOCK_BYTES):
                await self._in_worker(partial(self._write, data[start : start + _BLOCK_BYTES]))
            return offset

    async def close(self) -> None:
        self.closed_on_purpose = True
        was_open, self.problem = self.is_open, f"{self.path} was closed. Open it again to go on."
        if self._handle and was_open:
            self._handle.cancel_read()
        await self._wait_until_released()
        self._announce()

    async def _wait_until_released(self) -> None:
        if self._reading:
            await asyncio.shield(self._reading)

    async def _record(self, handle: "Serial") -> None:
        loop = asyncio.get_running_loop()
        room = threading.Semaphore(64)  # a pseudo-terminal can outrun the loop

        def keep(data: bytes, time: float) -> None:
            room.release()
            self.recording.record(data, time)
            self._announce()

        def read() -> None:
            while self.is_open:
                if data := handle.read(1):
                    time = self._clock()
                    with contextlib.suppress(OSError):  # the next read meets it again, after this byte is kept
                        data += handle.read(handle.in_waiting)
                    room.acquire()
                    loop.call_soon_threadsafe(keep, data, time)

        try:
            await in_thread(read)
        except OSError:
            self.problem = self.problem or self._disconnected()
        handle.cancel_write()
        with contextlib.suppress(OSError):
            await self._in_worker(handle.close)
        self._handle = None
        self._announce()

    async def _in_worker(self, work: Callable[[], None]) -> None:
        await asyncio.wrap_future(self._worker.submit(work))

    def _write(self, block: bytes) -> None:
        from serial import SerialTimeoutException

        if not self._handle or self.problem:
            raise PortGone(self.problem)
        try:
            if self._handle.write(block) != len(block):
                raise PortGone(self.problem)
        except SerialTimeoutException:
            self._handle.reset_output_buffer()  # or it would go out late, whenever the other end wakes
            raise CommandError(
                f"{self.path} stopped taking data, so only part of it went out. "
                "Check that the instrument is on, and its flow control."
            ) from None
        except OSError:
            raise PortGone(self._disconnected()) from None

    def _disconnected(self) -> str:
        return f"{self.path} was disconnected. What it sent is kept. Check its cable, then open it again."

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


def _open(path: str, settings: Settings) -> "Serial":
    from serial import Serial

    handle = Serial(exclusive=True, timeout=1)  # on Windows a cancel can miss a read that is just starting
    try:
        _apply(handle, settings)  # before it opens, so that DTR and RTS start as asked
        handle.port = path
        handle.open()
    except Exception as error:  # pyserial lets through ValueError and termios.error too
        code = getattr(error, "errno", None)
        if code in (errno.EACCES, errno.EPERM) or "PermissionError" in str(error):
            raise CommandError(permission_advice(path)) from None
        if code in (errno.EBUSY, errno.EAGAIN):
            raise CommandError(f"Another program has {path} open. Close it there.") from None
        raise CommandError(f"Cannot open {path} with these settings: {error}") from None
    return handle


def _change(handle: "Serial", changes: Settings, present: Settings) -> None:
    try:
        _apply(handle, changes)
    except Exception as error:
        for name in changes:
            with contextlib.suppress(Exception):
                _apply(handle, {name: present[name]})
        asked = ", ".join(f"{name}={value}" for name, value in changes.items())
        raise CommandError(f"{handle.port} cannot take {asked}, and keeps its settings: {error}") from None


def _apply(handle: "Serial", settings: Settings) -> None:
    for name, value in settings.items():
        match name:
            case "baud_rate":
                handle.baudrate = value
                # Time enough for the kernel's whole buffer to go out.
                handle.write_timeout = 2 + 12 * (4096 + _BLOCK_BYTES) / value
            case "data_bits":
                handle.bytesize = value
            case "parity":
                handle.parity = value[0].upper()
            case "stop_bits":
                handle.stopbits = value
            case "flow_control":
                handle.xonxoff, handle.rtscts, handle.dsrdtr = (
                    value == kind for kind in ("xonxoff", "rtscts", "dsrdtr")
                )
            case _:
                setattr(handle, name, value)
