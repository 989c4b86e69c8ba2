"""Serving one reader of a port through a job's pipe."""

import asyncio
from collections import OrderedDict

from snippbot_agent.device import DeviceContext
from snippbot_agent.ports.port import Port, PortGone
from snippbot_agent.protocol.errors import CommandError, PipeBroken
from snippbot_agent.protocol.limits import KIB
from snippbot_agent.protocol.serial import Changed, Opening, Received, Write, Written, decode_write, encode
from snippbot_agent.support.pipe import Pipe
from snippbot_agent.support.threads import spawn

_PART_BYTES = 32 * KIB  # fits a pipe message even if each byte has a mark
_MOST_WRITERS = 1000


class Streams:
    def __init__(self, device: DeviceContext) -> None:
        self._clock = device.clock
        self._latest_writes: OrderedDict[str, tuple[int, asyncio.Task[Written]]] = OrderedDict()

    async def serve(self, pipe: Pipe, port: Port, writer: str, offset: int) -> None:
        """Until the pipe breaks."""
        try:
            offset = min(max(offset, port.recording.start), port.recording.end)
            await pipe.send(encode(Opening(offset, self._clock())))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_send_recording(pipe, port, offset))
                while True:
                    write = decode_write(await pipe.receive())
                    await pipe.send(encode(await self._write_once(port, writer, write)))
        except* PipeBroken:
            pass

    async def close(self) -> None:
        pass

    async def _write_once(self, port: Port, writer: str, write: Write) -> Written:
        if not write.data:
            return Written(write.number, port.recording.end, self._clock(), gone=not port.is_open)
        latest = self._latest_writes.pop(writer, None)
        if not latest or latest[0] < write.number:
            latest = write.number, spawn(self._write(port, write))
        self._latest_writes[writer] = latest
        if len(self._latest_writes) > _MOST_WRITERS:
            self._latest_writes.popitem(last=False)
        written = await asyncio.shield(latest[1])
        written.now = self._clock()
        return written

    async def _write(self, port: Port, write: Write) -> Written:
        try:
            if self._clock() > write.start_by:
                raise CommandError("The data reached the device too late, so it was not written. Send it again.")
            return Written(write.number, await port.write(write.data), 0)
        except CommandError as error:
            return Written(write.number, port.recording.end, 0, str(error), isinstance(error, PortGone))


async def _send_recording(pipe: Pipe, port: Port, offset: int) -> None:
    told = ""
    while True:
        recording, change = port.recording, port.next_change()
        offset = max(offset, recording.start)
        if offset < recording.end:
            data, marks = recording.part(offset, _PART_BYTES)
            await pipe.send(encode(Received(offset, data, marks)))
            offset += len(data)
        elif told != port.problem:
            told = port.problem
            await pipe.send(encode(Changed(told, port.closed_on_purpose)))
        else:
            await change.wait()
