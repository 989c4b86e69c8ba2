"""Cells in sessions beside Mitogen, and a large DataFrame there and back."""

import subprocess
import sys
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import US, Bench
from benchmarks.suites.commands import bash


def run(bench: Bench) -> None:
    device, context = bench.device(), bench.ssh().mitogen()

    def ours(script: str) -> bytes:
        return device.shell(script, session="bench").stdout_bytes

    def mitogen(script: str) -> Any:
        return context.call(subprocess.check_output, bash(script), stdin=subprocess.DEVNULL)

    def check(name: str, output: bytes) -> None:
        assert output == b"", name

    ours("answer=$((6 * 7))")
    assert ours("echo $answer") == mitogen("echo $((6 * 7))") == b"42\n"
    contenders = {US: lambda: ours("true"), "Mitogen": lambda: mitogen("true")}
    title = "`true` in a named shell session"
    bench.compare(title, contenders, rounds=15, repeats=20, check=check, peer="Mitogen", at_most=0.5)

    def python(code: str, **options: Any) -> Any:
        return device.python(code, session="bench-python", interpreter=sys.executable, **options)

    bench.time("`6 * 7` in a Python session", lambda: python("6 * 7").stdout, rounds=200, check="42\n".__eq__)

    frame = measurements(10_000 if bench.quick else 1_000_000)
    bench.time(
        f"A DataFrame of {len(frame):,} rows, there and back",
        lambda: python("back = frame", push={"frame": frame}, pull=["back"]).values["back"],
        rounds=7,
        check=lambda back: back.equals(frame) and back.dtypes.equals(frame.dtypes),
    )


def measurements(rows: int) -> pd.DataFrame:
    """Times, categories, text and numbers, with missing values in each."""
    random = np.random.default_rng(0)
    times = pd.date_range("2026-01-01", periods=rows, freq="s", tz="Europe/Berlin", name="time")
    frame = pd.DataFrame(
        {
            "calibrated": times.tz_localize(None) - pd.Timedelta(days=30),
            "sensor": pd.Categorical.from_codes(random.integers(0, 3, rows), pd.Index(["north", "south", "roof"])),
            "serial": pd.Series(random.integers(0, 10**6, rows)).astype(str).array,
            "volts": random.normal(3.3, 0.1, rows),
            "count": pd.array(random.integers(0, 1000, rows)),
        },
        index=times,
    )
    return frame.mask(random.random(frame.shape) < 0.05)
