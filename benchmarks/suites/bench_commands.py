"""The commands for a lab bench, beside the same work done over SSH: serial ports, the screen and processes."""

import io
import random
import shlex
import sys
from typing import Any

from PIL import Image, ImageDraw

from benchmarks.harness import US, Bench
from tests.harness.display import Display
from tests.harness.instrument import Instrument

LINES = 100_000
SSH_SCREENSHOT = (
    "import mss, mss.tools, sys; screen = mss.MSS(); shot = screen.grab(screen.monitors[0]); "
    "sys.stdout.buffer.write(mss.tools.to_png(shot.rgb, shot.size, level=1))"
)


def run(bench: Bench) -> None:
    serial_query(bench, 0, at_most=None)
    serial_query(bench, 20, at_most=1.15)
    serial_lines(bench)
    screenshot(bench)
    processes(bench)


def serial_query(bench: Bench, round_trip_ms: int, at_most: float | None) -> None:
    """The peer is the least that SSH can do: a channel held open to `cat`, which keeps no recording."""
    ours, theirs = (bench.stack.enter_context(Instrument(bench.folder / f"{n}-{round_trip_ms}")) for n in range(2))
    port, ssh = bench.stack.enter_context(bench.device(round_trip_ms).serial(ours.path)), bench.ssh(round_trip_ms)
    connection = ssh.asyncssh()

    async def open_channel() -> Any:
        return await connection.create_process(f"cat {theirs.path} & cat >{theirs.path}; kill $!")

    async def query() -> str:
        channel.stdin.write("*IDN?\n")
        return str(await channel.stdout.readline()).strip()

    def check(name: str, reply: str) -> None:
        assert reply == "Example,Meter,42", name

    channel = ssh.wait(open_channel())
    bench.compare(
        f"Serial query, {f'{round_trip_ms} ms' if round_trip_ms else 'loopback'}",
        {US: lambda: port.query("*IDN?"), "AsyncSSH": lambda: ssh.wait(query())},
        rounds=8,
        repeats=10,
        check=check,
        peer="AsyncSSH",
        at_most=at_most,
    )


def serial_lines(bench: Bench) -> None:
    logger, device = bench.stack.enter_context(Instrument(bench.folder / "logger")), bench.device()
    with device.serial(logger.path) as port:
        logger.say(b"".join(b"%d,21.500,1013.25\r\n" % number for number in range(LINES - 1)) + b"end\r\n")
        port.expect("end\r\n", timeout=60)
        bench.time(
            f"{LINES:,} recorded serial lines to a DataFrame",
            lambda: device.serial(logger.path).to_frame(),
            rounds=7,
            check=lambda frame: len(frame) == LINES,
        )


def screenshot(bench: Bench) -> None:
    display, desktop = bench.stack.enter_context(Display((1920, 1080))), made_up_desktop((1920, 1080))
    display.show(desktop)
    device, ssh = bench.device(), bench.ssh()
    connection, script = ssh.asyncssh(), f"DISPLAY={display.name} {shlex.join([sys.executable, '-c', SSH_SCREENSHOT])}"

    def over_ssh() -> Image.Image:
        image = Image.open(io.BytesIO(ssh.wait(connection.run(script, check=True, encoding=None)).stdout))
        image.load()
        return image

    def check(name: str, image: Image.Image) -> None:
        assert image.tobytes() == desktop.tobytes(), name

    contenders = {US: lambda: device.screenshot(display=display.name), "AsyncSSH": over_ssh}
    bench.compare("Screenshot, 1920 by 1080", contenders, rounds=10, check=check, peer="AsyncSSH")


def made_up_desktop(size: tuple[int, int]) -> Image.Image:
    """A gradient under a window full of text."""
    image, chance = Image.radial_gradient("L").resize(size).convert("RGB"), random.Random(1)
    draw = ImageDraw.Draw(image)
    draw.rectangle((100, 80, 1400, 1000), "white")
    for top in range(90, 980, 18):
        draw.text((110, top), chance.randbytes(60).hex(" ", 3), "navy", font_size=14)
    return image


def processes(bench: Bench) -> None:
    """Neither side waits to measure CPU use."""
    import pandas as pd

    device, ssh = bench.device(), bench.ssh()
    connection, columns = ssh.asyncssh(), ["pid", "ppid", "user", "stat", "rss", "nlwp", "etimes", "args"]

    def over_ssh() -> pd.DataFrame:
        listing = ssh.wait(connection.run(f"ps -ewwo {','.join(columns)} --no-headers", check=True)).stdout
        return pd.DataFrame([line.split(None, 7) for line in listing.splitlines()], columns=columns).astype(
            {"pid": int}
        )

    def check(name: str, frame: pd.DataFrame) -> None:
        assert bench.agent().process.pid in frame["pid"].tolist(), name

    contenders = {US: lambda: device.list_processes(interval=0), "AsyncSSH": over_ssh}
    bench.compare("Processes to a DataFrame", contenders, rounds=20, check=check, peer="AsyncSSH")
