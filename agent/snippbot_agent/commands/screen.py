"""The screen, once or live."""

import asyncio
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from snippbot_agent.capture.screen import Look
from snippbot_agent.capture.screen_reader import ScreenReader
from snippbot_agent.commands import Contract, JobContext, handles
from snippbot_agent.optional import missing_libraries
from snippbot_agent.protocol.capture import FramePart
from snippbot_agent.protocol.errors import PipeBroken
from snippbot_agent.protocol.limits import CHUNK_BYTES
from snippbot_agent.support.pipe import Pipe

_FRAMES_UNDER_WAY = 2


class _OfScreen(Contract):
    monitor: Annotated[int, Meta(ge=0, description="Which monitor, from 1; 0 is all of them together.")] = 0
    region: (
        Annotated[list[int], Meta(min_length=4, max_length=4, description="Left, top, width and height, in pixels.")]
        | None
    ) = None
    scale: Annotated[float, Meta(gt=0, le=1, description="Shrink the picture by this factor.")] = 1
    display: Annotated[str, Meta(description="On Linux, an X display such as :0; by default the agent's.")] = ""


class Screenshot(_OfScreen, name="screenshot", capability="capture.screenshot", takes_slot=False, returns="A picture."):
    """Take a picture of the screen."""

    format: Annotated[Literal["png", "jpeg"], Meta(description="PNG is exact; JPEG is smaller for photos.")] = "png"
    allow_black: Annotated[bool, Meta(description="Accept a screen that is all black.")] = False

    def lane(self) -> str:
        return "screenshot"  # they share one ScreenReader


class WatchScreen(_OfScreen, name="watch_screen", capability="display.remote_view", takes_slot=False, piped=True):
    """Send a picture of the screen whenever it changes, for `device.watch_screen()`."""

    fps: Annotated[float, Meta(ge=0.01, le=30, description="How often to look, each second.")] = 5


def _missing() -> str:
    return missing_libraries(mss="mss", PIL="pillow")


@handles(Screenshot, missing=_missing)
async def screenshot(command: Screenshot, job: JobContext) -> None:
    capture = await job.device.service(ScreenReader).take(msgspec.convert(command, Look, from_attributes=True))
    job.attach(capture.media_type, capture.picture)


@handles(WatchScreen, missing=_missing)
async def watch_screen(command: WatchScreen, job: JobContext) -> None:
    pipe, reader, room = job.pipe, ScreenReader(job.device), asyncio.Semaphore(_FRAMES_UNDER_WAY)

    async def count_arrivals() -> None:
        while True:
            await pipe.receive()
            room.release()

    tasks = [asyncio.create_task(count_arrivals()), asyncio.create_task(_send_changes(command, reader, pipe, room))]
    try:
        await asyncio.gather(*tasks)
    except PipeBroken:
        pass
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await reader.close()


async def _send_changes(command: WatchScreen, reader: ScreenReader, pipe: Pipe, room: asyncio.Semaphore) -> None:
    """A slow link gets fewer frames, never old ones."""
    look = Look(command.monitor, command.region, command.scale, command.display, live=True)
    clock = asyncio.get_running_loop().time
    while True:
        await room.acquire()
        started = clock()
        capture = await reader.take(look)
        jpeg, note = capture.picture, capture.data or ""
        if jpeg or note:
            for start in range(0, len(jpeg) or 1, CHUNK_BYTES):
                end = start + CHUNK_BYTES
                await pipe.send(msgspec.msgpack.encode(FramePart(jpeg[start:end], end >= len(jpeg), note)))
        else:
            room.release()
        await asyncio.sleep(started + 1 / command.fps - clock())
