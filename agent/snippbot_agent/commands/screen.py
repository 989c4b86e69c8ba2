"""The screen, once or live."""

import asyncio
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from snippbot_agent.capture import screen
from snippbot_agent.commands import Contract, JobContext, handles
from snippbot_agent.optional import missing_libraries
from snippbot_agent.protocol.capture import FramePart
from snippbot_agent.protocol.errors import PipeBroken
from snippbot_agent.protocol.limits import CHUNK_BYTES
from snippbot_agent.support.pipe import Pipe
from snippbot_agent.support.threads import in_thread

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
        return "screenshot"  # each holds several copies of the screen in memory


class WatchScreen(_OfScreen, name="watch_screen", capability="display.remote_view", takes_slot=False, piped=True):
    """Send a picture of the screen whenever it changes, for `device.watch_screen()`."""

    fps: Annotated[float, Meta(ge=0.01, le=30, description="How often to look, each second.")] = 5


def _missing() -> str:
    return missing_libraries(mss="mss", PIL="pillow")


@handles(Screenshot, missing=_missing)
def screenshot(command: Screenshot, job: JobContext) -> dict[str, int]:
    pixels = screen.grab(command.display, command.monitor, command.region, allow_black=command.allow_black)
    job.attach(f"image/{command.format}", screen.encode(pixels, command.scale, command.format))
    return {"captured_width": pixels.size[0], "captured_height": pixels.size[1]}


@handles(WatchScreen, missing=_missing)
async def watch_screen(command: WatchScreen, job: JobContext) -> None:
    pipe, room = job.pipe, asyncio.Semaphore(_FRAMES_UNDER_WAY)

    async def count_arrivals() -> None:
        while True:
            await pipe.receive()
            room.release()

    tasks = [asyncio.create_task(count_arrivals()), asyncio.create_task(_send_changes(command, pipe, room))]
    try:
        await asyncio.gather(*tasks)
    except PipeBroken:
        pass
    finally:
        for task in tasks:
            task.cancel()


async def _send_changes(command: WatchScreen, pipe: Pipe, room: asyncio.Semaphore) -> None:
    """A slow link gets fewer frames, never old ones."""
    shown: screen.Pixels | str | None = None

    def changed_frame() -> tuple[bytes, str] | None:
        nonlocal shown
        now: screen.Pixels | str
        try:
            now = screen.grab(command.display, command.monitor, command.region, allow_black=False)
        except screen.BlackScreen:
            now = "The screen is all black: it is asleep, locked or empty."
        if now == shown:
            return None
        shown = now
        return (b"", now) if isinstance(now, str) else (screen.encode(now, command.scale, "jpeg"), "")

    clock = asyncio.get_running_loop().time
    while True:
        await room.acquire()
        started = clock()
        if frame := await in_thread(changed_frame):
            jpeg, note = frame
            for start in range(0, len(jpeg) or 1, CHUNK_BYTES):
                end = start + CHUNK_BYTES
                await pipe.send(msgspec.msgpack.encode(FramePart(jpeg[start:end], end >= len(jpeg), note)))
        else:
            room.release()
        await asyncio.sleep(started + 1 / command.fps - clock())
