"""Heartbeats: reading a million into a DataFrame, and what they cost the hub to take in and keep."""

import sqlite3
import time
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import US, Bench
from snippbot_agent.protocol.messages import Beat
from snippbot_agent.protocol.metrics import FIGURES
from tests.harness.beats import BeatSender

DEVICES = 20
TEN_FIGURES = list(FIGURES[:10])


def run(bench: Bench) -> None:
    count = 100_000 if bench.quick else 1_000_000
    history, hub = _history(count), bench.hub
    senders = [bench.stack.enter_context(BeatSender(hub, f"pi-{number}")) for number in range(DEVICES)]
    cpu_before = sum(bench.hub_process().cpu_times()[:2])
    # In turns, so that the hub's files mix devices as they would in use.
    for start in range(0, count, 250 * DEVICES):
        for sender, (_, rows) in zip(senders, history[start : start + 250 * DEVICES].groupby("number"), strict=True):
            figures: Any = rows[TEN_FIGURES].to_dict("records")
            sender.fill_in(list(map(Beat, (rows["time"] + 0.5) / 1000, figures)))
    expected = history["cpu_percent"].sum()

    def check(name: str, frame: pd.DataFrame) -> None:
        assert len(frame) == count and np.isclose(frame["cpu_percent"].sum(), expected), name

    check(US, hub.metrics())
    cpu_s = sum(bench.hub_process().cpu_times()[:2]) - cpu_before
    with closing(sqlite3.connect(bench.folder / "peer.db")) as db:
        history.drop(columns="number").to_sql("beats", db, index=False)
        bench.compare(
            f"{count:,} heartbeats of 10 figures to a DataFrame",
            {US: hub.metrics, "read_sql": lambda: pd.read_sql("SELECT * FROM beats", db)},
            rounds=5,
            check=check,
            peer="read_sql",
            at_most=0.1,
        )
    for title, options, rows_wanted in (
        ("The same as hourly means", {"every": "1h"}, history.groupby(["device", history["time"] // 3600_000]).ngroups),
        ("One device's share of them", {"target": "pi-3"}, count // DEVICES),
    ):
        bench.time(title, lambda: hub.metrics(**options), rounds=5, check=lambda frame: len(frame) == rows_wanted)  # noqa: B023
    bench.figure("Hub CPU to take in and seal one spooled heartbeat", cpu_s / count * 1e6, "µs")
    sealed = sum(file.stat().st_size for file in hub.home.metrics.glob("*.parquet"))
    bench.figure("Parquet for one heartbeat of 10 noisy figures", sealed / count, "bytes")


def _history(count: int) -> pd.DataFrame:
    """Devices that beat every 15 s, up to now. The figures are random, with the size and precision of an agent's."""
    random, rows = np.random.default_rng(0), np.arange(count)
    start_ms = int((time.time() - 15 * count / DEVICES - 60) * 1000)
    frame = pd.DataFrame({"time": start_ms + rows * (15_000 // DEVICES) + random.integers(0, 5, count)})
    frame["number"] = rows % DEVICES
    frame["device"] = "pi-" + frame["number"].astype(str)
    for name in TEN_FIGURES:
        if name == "memory_available_bytes":
            frame[name] = 4096.0 * random.integers(1_000_000, 2_000_000, count)
        elif "bytes" in name:
            frame[name] = random.lognormal(10, 2, count).round()
        else:
            frame[name] = random.uniform(0, 100, count).round(2 if name == "load_1m" else 1)
    return frame
