"""Serial ports."""

import asyncio
import contextlib
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from snippbot_agent.commands import CommandError, Contract, JobContext, handles
from snippbot_agent.ports.finding import attached_ports
from snippbot_agent.ports.rack import Rack
from snippbot_agent.protocol.log import Channel
from snippbot_agent.protocol.rows import SerialPortRow
from snippbot_agent.protocol.serial import OpenPort
from snippbot_agent.support.threads import in_thread

SERIAL = "serial"
_NEWLINES = {"none": b"", "lf": b"\n", "cr": b"\r", "crlf": b"\r\n"}


class _OnPort(Contract):
    path: Annotated[
        str, Meta(min_length=1, description="The port, such as /dev/ttyUSB0 or COM3, or its USB serial number.")
    ]


class ListSerialPorts(
    Contract, name="list_serial_ports", capability=SERIAL, takes_slot=False, returns="A table, a row for each port."
):
    """List the serial ports, with each one's maker and USB serial number."""


class OpenSerial(_OnPort, name="open_serial", capability=SERIAL, takes_slot=False, returns="Its path and settings."):
    """Open a serial port and keep recording from it.

    A port that is open already stays open: the settings that you give change, and the others stay as they are.
    """

    baud_rate: Annotated[
        Annotated[int, Meta(gt=0, lt=2**31)] | None, Meta(description="Bits per second; at first 115200.")
    ] = None
    data_bits: Annotated[Literal[5, 6, 7, 8] | None, Meta(description="At first 8.")] = None
    parity: Annotated[Literal["none", "even", "odd", "mark", "space"] | None, Meta(description="At first none.")] = None
    stop_bits: Annotated[float | None, Meta(description="1, 1.5 or 2; at first 1.")] = None
    flow_control: Annotated[
        Literal["none", "rtscts", "xonxoff", "dsrdtr"] | None, Meta(description="At first none.")
    ] = None
    dtr: Annotated[bool | None, Meta(description="The DTR line; at first on.")] = None
    rts: Annotated[bool | None, Meta(description="The RTS line; at first on.")] = None


class WriteSerial(
    _OnPort,
    name="write_serial",
    capability=SERIAL,
    body="data",
    takes_slot=False,
    returns="How many bytes were written, and the offset at which the reply starts.",
):
    """Write to an open serial port."""

    data: Annotated[bytes, Meta(description="What to send.")]
    newline: Annotated[
        Literal["none", "lf", "cr", "crlf"], Meta(description="End each line with this; none sends the data untouched.")
    ] = "none"


class ReadSerial(
    _OnPort,
    name="read_serial",
    capability=SERIAL,
    takes_slot=False,
    returns="The bytes as stdout, the offset to go on from, and how many bytes before them were dropped.",
):
    """Show what a serial port has received since the latest write to it. Reading takes nothing from other readers."""

    offset: Annotated[
        Annotated[int, Meta(ge=0)] | None, Meta(description="Start at this byte of the recording instead; 0 for all.")
    ] = None
    until: Annotated[bytes, Meta(description="Wait for this text, and stop after it.")] = b""
    wait: Annotated[
        float, Meta(ge=0, description="The most seconds to wait for `until`, or else for a whole line.")
    ] = 2


class CloseSerial(_OnPort, name="close_serial", capability=SERIAL, takes_slot=False):
    """Close a serial port, for all its readers."""

    recording: Annotated[
        str, Meta(description="As open_serial returned it: close the port only if it has stayed open since.")
    ] = ""


class StreamSerial(Contract, name="stream_serial", capability=SERIAL, takes_slot=False, piped=True):
    """Carry the reads and writes of a port from `device.serial()`."""

    recording: Annotated[str, Meta(description="As open_serial returned it.")]
    offset: Annotated[int, Meta(ge=0, description="The first byte to send.")]
    writer: Annotated[str, Meta(max_length=64, description="Names the caller, so that no write happens twice.")]


@handles(ListSerialPorts)
async def list_serial_ports(command: ListSerialPorts, job: JobContext) -> list[SerialPortRow]:
    rows = {row.path: row for row in await in_thread(attached_ports)}
    for port in job.device.service(Rack).ports:
        if port.is_open:
            rows.setdefault(port.path, SerialPortRow(port.path)).open = True
    facts = [
        {key: value for key, value in msgspec.structs.asdict(row).items() if key != "open"} for row in rows.values()
    ]
    job.device.report(serial_ports=facts)
    return list(rows.values())


@handles(OpenSerial)
async def open_serial(command: OpenSerial, job: JobContext) -> OpenPort:
    if command.stop_bits not in (None, 1, 1.5, 2):
        raise CommandError("stop_bits must be 1, 1.5 or 2.")
    given = msgspec.structs.asdict(command)
    settings = {name: value for name, value in given.items() if name != "path" and value is not None}
    port, offset = await job.device.service(Rack).open(command.path, settings)
    return OpenPort(port.path, port.settings, port.id, offset)


@handles(WriteSerial)
async def write_serial(command: WriteSerial, job: JobContext) -> dict[str, int]:
    port = await job.device.service(Rack).find(command.path)
    data = command.data
    if ending := _NEWLINES[command.newline]:
        data = ending.join(data.splitlines()) + ending
    return {"bytes": len(data), "offset": await port.write(data)}


@handles(ReadSerial)
async def read_serial(command: ReadSerial, job: JobContext) -> dict[str, Any]:
    port = await job.device.service(Rack).find(command.path)
    recording, awaited = port.recording, command.until or b"\n"
    asked = searched = min(port.last_write_offset if command.offset is None else command.offset, recording.end)

    def found() -> int:
        return recording.data.find(awaited, max(0, searched - recording.start))

    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(command.wait):
            while found() < 0 and port.is_open:
                searched = max(asked, recording.end - len(awaited))
                await port.next_change().wait()
    missed = command.until and found() < 0
    end = recording.start + found() + len(awaited) if command.until and not missed else recording.end
    job.write(Channel.STDOUT, data := recording.read(asked, end))
    if port.problem and (missed or not data):
        raise CommandError(port.problem)
    if missed:
        raise CommandError(f"{command.until!r} did not arrive within {command.wait:g} s.")
    if dropped := max(0, recording.start - asked):
        job.print(f"The recording overflowed: the {dropped:,} bytes before these are gone.", stderr=True)
    if port.problem:
        job.print(port.problem, stderr=True)
    return {"next_offset": end, "dropped_bytes": dropped}


@handles(CloseSerial)
async def close_serial(command: CloseSerial, job: JobContext) -> None:
    rack = job.device.service(Rack)
    if not command.recording:
        await (await rack.find(command.path)).close()
    for port in [port for port in rack.ports if port.id == command.recording]:
        await port.close()


@handles(StreamSerial)
async def stream_serial(command: StreamSerial, job: JobContext) -> None:
    port = job.device.service(Rack).recording(command.recording)
    from snippbot_agent.ports.streaming import Streams

    await job.device.service(Streams).serve(job.pipe, port, command.writer, command.offset)
