"""The program that reads the screen. It answers each `Look` on its stdin with a `Capture` on its stdout."""

import io
import os
import re
import struct
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from snippbot_agent.capture.apart import Capture
from snippbot_agent.protocol.errors import CommandError

if TYPE_CHECKING:
    from PIL.Image import Image

LENGTH = struct.Struct("!I")  # comes before each message
_WAYLAND = (
    "This desktop runs Wayland, which does not let programs read the screen. "
    "Log in with an X11 session (on a Raspberry Pi: raspi-config, Advanced Options, Wayland, X11)."
)


class Look(msgspec.Struct):
    monitor: int
    region: list[int] | None
    scale: float
    display: str
    format: str = "jpeg"
    allow_black: bool = False
    live: bool = False  # give a picture, or a note as `data`, only if it differs from the last


class BlackScreen(CommandError):
    def __init__(self) -> None:
        super().__init__(
            "The screen is all black: it is asleep, locked or empty, or the agent may not record it. "
            "Wake it, or pass allow_black=True to take it as it is."
        )


class Pixels(NamedTuple):
    size: tuple[int, int]
    bgrx: bytearray

    def image(self) -> "Image":
        from PIL import Image

        return Image.frombytes("RGB", self.size, self.bgrx, "raw", "BGRX")

    def is_black(self) -> bool:
        # Nearly every screen is settled by its first rows.
        top = self.bgrx[:65536]
        return not any(top[channel::4].strip(b"\0") for channel in range(3)) and not self.image().getbbox()


def answer_looks() -> None:
    shown: Pixels | str | None = None
    while header := sys.stdin.buffer.read(LENGTH.size):
        look = msgspec.msgpack.decode(sys.stdin.buffer.read(*LENGTH.unpack(header)), type=Look)
        try:
            seen = _see(look)
            capture = Capture() if seen == shown else _capture(seen, look)
            shown = seen if look.live else None
        except CommandError as error:
            capture = Capture(error=str(error))
        reply = msgspec.msgpack.encode(capture)
        sys.stdout.buffer.writelines([LENGTH.pack(len(reply)), reply])
        sys.stdout.buffer.flush()


def _see(look: Look) -> Pixels | str:
    try:
        return grab(look.display, look.monitor, look.region, allow_black=look.allow_black)
    except BlackScreen:
        if not look.live:
            raise
        return "The screen is all black: it is asleep, locked or empty."


def _capture(seen: Pixels | str, look: Look) -> Capture:
    if isinstance(seen, str):
        return Capture(data=seen)
    return Capture(f"image/{look.format}", _encode(seen, look.scale, look.format))


def grab(display: str, monitor: int, region: list[int] | None, *, allow_black: bool) -> Pixels:
    """Connects anew each time, since a desktop may start, end or change its size while the agent runs."""
    import mss

    options = {"display": _x_display(display)} if sys.platform == "linux" else {}
    try:
        with mss.MSS(**options) as screen:  # type: ignore[arg-type, unused-ignore]
            if monitor >= len(screen.monitors):
                count = len(screen.monitors) - 1
                raise CommandError(f"There is no monitor {monitor}: the device has {count}. 0 means all of them.")

            def read(area: dict[str, int]) -> Pixels:
                shot = screen.grab(area)
                return Pixels((shot.width, shot.height), shot.raw)

            whole = screen.monitors[monitor]
            pixels = read(_within(whole, region) if region else whole)
            if not allow_black and pixels.is_black() and (not region or read(whole).is_black()):
                raise BlackScreen
            return pixels
    except (mss.ScreenShotError, OSError) as error:
        advice = " Check that its X server runs, and that the agent runs as the desktop's user." * bool(options)
        raise CommandError(f"Cannot read the screen {options.get('display', '')} ({error}).{advice}") from None


def _encode(pixels: Pixels, scale: float, image_format: str) -> bytes:
    from mss.tools import to_png
    from PIL.Image import Resampling

    image, content = pixels.image(), io.BytesIO()
    if scale != 1:
        width, height = (max(1, round(side * scale)) for side in pixels.size)
        image = image.resize((width, height), Resampling.HAMMING)
    if image_format == "png":  # Pillow's filters take over twice as long, and save little on a desktop
        return to_png(image.tobytes(), image.size, level=1) or b""
    image.save(content, "jpeg", quality=85)
    return content.getvalue()


def _within(monitor: dict[str, int], region: list[int]) -> dict[str, int]:
    left, top, width, height = region
    if not (0 <= left < left + width <= monitor["width"] and 0 <= top < top + height <= monitor["height"]):
        raise CommandError(
            f"The region {region} does not lie within the monitor's {monitor['width']} by {monitor['height']} pixels. "
            "Give its left, top, width and height."
        )
    return {"left": monitor["left"] + left, "top": monitor["top"] + top, "width": width, "height": height}


def _x_display(asked: str) -> str:
    if asked := asked.strip():
        if not re.fullmatch(r":?[0-9]{1,5}(\.[0-9]{1,2})?", asked):
            raise CommandError(f"display must be one of the device's own X displays, such as ':0', not {asked!r}.")
        return f":{asked.removeprefix(':')}"
    # Wayland's X server shows only black, or only some windows.
    if os.environ.get("WAYLAND_DISPLAY") or os.environ.get("XDG_SESSION_TYPE") == "wayland":
        raise CommandError(_WAYLAND)
    if inherited := os.environ.get("DISPLAY"):
        return inherited
    if (runtime := os.environ.get("XDG_RUNTIME_DIR")) and any(Path(runtime).glob("wayland-*")):
        raise CommandError(_WAYLAND)
    running = sorted(f":{socket.name[1:]}" for socket in Path("/tmp/.X11-unix").glob("X*"))
    advice = f"Pass display={running[0]!r}, or start it" if running else "No X server seems to run. Start the agent"
    raise CommandError(f"The agent has no DISPLAY. {advice} from the desktop.")


if __name__ == "__main__":
    answer_looks()
