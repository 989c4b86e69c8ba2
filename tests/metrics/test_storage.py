"""Sealing, merging and pruning: the hub's store in this process, with small files."""

import asyncio
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snippbot_agent.protocol.errors import LimitExceeded, SnippbotError
from snippbot_agent.protocol.messages import Beat, Heartbeat
from snippbot_agent.protocol.metrics import QueryMetrics
from snippbot_agent.protocol.packing import pack, unpack
from snippbot_nb.client.features.metrics import as_frame
from snippbot_nb.hub.database import Database
from snippbot_nb.hub.devices import Details, Device
from snippbot_nb.hub.disk import Disk
from snippbot_nb.hub.metrics import Metrics, archive, files, query

START = int(time.time()) // 600 * 600 - 86400
DEVICES = [Device(name, name, "", Details(0)) for name in "abc"]


@pytest.fixture(autouse=True, scope="module")
def small_files():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archive, "SEAL_BEATS", 4)
        patch.setattr(archive, "MERGE_FILES", 2)
        patch.setattr(files, "_ROW_GROUP", 3)
        yield


@asynccontextmanager
async def opened(folder):
    metrics = Metrics(folder, Disk(folder))
    await metrics.load()
    try:
        yield metrics
    finally:
        await metrics.close()


def figures_at(second):
    """Of each type that a file may pack them in, and changing from one to another."""
    return {"cpu_percent": second / (7 if second > 30 else 10), "uptime_s": second * 500.0} | (
        {"probe": float(second)} if second % 3 else {}
    )


def add(metrics, device, seconds):
    assert metrics.record(device, Heartbeat([Beat(START + s, figures_at(s)) for s in seconds], backlog=True))


async def read(metrics, devices=DEVICES, **options):
    return as_frame(bytes(await metrics.query(devices, QueryMetrics(**options))))


async def settle(metrics):
    await read(metrics, [])
    if metrics._archive._task:
        await metrics._archive._task


def keys(frame):
    return [(round(row.time.timestamp()) - START, row.device) for row in frame.itertuples()]


EDGES = st.sampled_from([np.nan, -3276.8, 3276.7, 3276.8, -(2.0**31), 2.0**31 - 1, 2.0**31, 0.1, 1e308])


@given(st.lists(EDGES | st.floats(allow_infinity=False) | st.integers(-40000, 40000).map(lambda n: n / 10), max_size=4))
def test_packing_changes_no_value(values):
    np.testing.assert_array_equal(unpack(pack(np.array(values, float))), np.array(values, float))


def test_usual_figures_pack_small():
    assert [pack(np.array([value, np.nan])).itemsize for value in (45.3, 125_000, 0.123)] == [2, 4, 8]


STEPS = st.one_of(
    st.tuples(st.just("add"), st.sampled_from(DEVICES), st.lists(st.integers(0, 40), min_size=1, max_size=9)),
    st.tuples(st.just("add"), st.sampled_from(DEVICES), st.lists(st.integers(0, 9), min_size=4, max_size=9)),
    st.tuples(st.sampled_from(["settle", "prune"]), st.none(), st.integers(0, 20)),
)


@settings(max_examples=15)
@given(st.lists(STEPS, min_size=4, max_size=12), st.integers(0, 20), st.integers(20, 41))
def test_each_beat_is_kept_once_whatever_the_order(steps, since, until):
    async def play(folder):
        expected = set()
        async with opened(folder) as metrics:
            for step, device, value in steps:
                if step == "add":
                    add(metrics, device, value)
                    expected |= {(second, device.name) for second in value}
                elif step == "prune":
                    await metrics.prune(START + value)
                    expected = {key for key in expected if key[0] >= value}
                else:
                    await settle(metrics)
                assert keys(await read(metrics)) == sorted(expected)  # while files are sealed and merged
            await settle(metrics)
        async with opened(folder) as metrics:
            narrow = {"devices": DEVICES[1:], "since": START + since, "until": START + until}
            frame, means = await read(metrics, **narrow), await read(metrics, **narrow, every=10)
        assert keys(frame) == sorted(key for key in expected if since <= key[0] < until and key[1] != "a")
        for (second, _), row in zip(keys(frame), frame.to_dict("records"), strict=True):
            assert {name: value for name, value in list(row.items())[2:] if value == value} == figures_at(second)
        by_pandas = frame.assign(time=frame["time"].dt.floor("10s")).groupby(["time", "device"], as_index=False).mean()
        pd.testing.assert_frame_equal(means, by_pandas)

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(play(Path(folder)))


def test_a_crash_at_any_step_loses_and_repeats_nothing(tmp_path, monkeypatch):
    """What is on the disk before and after each transaction is what a killed hub would leave."""
    (folder := tmp_path / "live").mkdir()
    crashes, numbers, transact = [], itertools.count(), Database.transact
    sent = []

    def snapshot():
        crashes.append((shutil.copytree(folder, tmp_path / str(next(numbers))), sorted(sent)))

    def watched(db, work):
        if getattr(work, "func", None) is not archive._swap:
            return transact(db, work)
        snapshot()
        (done := transact(db, work)).add_done_callback(lambda _: snapshot())
        return done

    async def play():
        async with opened(folder) as metrics:
            with monkeypatch.context() as patch:
                patch.setattr(Database, "transact", watched)
                for start in range(0, 20, 5):
                    add(metrics, DEVICES[0], range(start, start + 5))
                    sent.extend((second, "a") for second in range(start, start + 5))
                    await settle(metrics)
        assert len(crashes) == 2 * (4 + 2 + 1) and len(list(folder.glob("*.parquet"))) == 1
        for left, expected in crashes:
            async with opened(left) as metrics:
                assert keys(await read(metrics)) == expected
                await settle(metrics)
                assert sum(len(pd.read_parquet(file)) for file in left.glob("*.parquet")) == len(expected)

    asyncio.run(play())


def test_pruning_frees_files_and_the_names_of_old_figures(tmp_path):
    async def play():
        async with opened(tmp_path) as metrics:
            add(metrics, DEVICES[0], range(10))
            await settle(metrics)
            await metrics.prune(START + 6)
            assert [len(pd.read_parquet(file)) for file in tmp_path.glob("*.parquet")] == [4]
            await metrics.prune(time.time())
            assert not list(tmp_path.glob("*.parquet")) and "probe" not in await read(metrics)

    asyncio.run(play())


def test_a_damaged_file_is_named_and_can_be_deleted(tmp_path):
    async def play():
        async with opened(tmp_path) as metrics:
            add(metrics, DEVICES[0], range(5))
            await settle(metrics)
            (file,) = tmp_path.glob("*.parquet")
            file.write_bytes(file.read_bytes()[:100])
            with pytest.raises(SnippbotError, match=f"{file.name}.*delete it"):
                await read(metrics)
            file.unlink()
            add(metrics, DEVICES[0], range(3, 8))
            await settle(metrics)
            assert keys(await read(metrics)) == [(second, "a") for second in range(3, 8)]
            assert [len(pd.read_parquet(file)) for file in tmp_path.glob("*.parquet")] == [5]

    asyncio.run(play())


def test_a_query_past_the_limit_is_refused_with_a_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr(query, "REPLY_CELLS", 100)

    async def play():
        async with opened(tmp_path) as metrics:
            add(metrics, DEVICES[0], range(40))
            await settle(metrics)
            with pytest.raises(LimitExceeded, match=r"100 values.*every="):
                await read(metrics)
            assert len(await read(metrics, every=20)) == 2

    asyncio.run(play())


def test_the_hub_starts_without_pyarrow():
    code = "import sys, snippbot_nb.hub.process as hub; hub.load_handlers(); print(*sys.modules)"
    assert not {"pyarrow", "numpy"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
