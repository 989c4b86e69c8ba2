"""Start-up, the idle agent, responsiveness during bulk work, and a long history."""

import os
import sqlite3
import statistics
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import snippbot_nb as snb
from benchmarks.harness import Bench, memory_growth, seconds_taken, wait_for
from snippbot_nb.home import HubHome

START_UP = """
import time
times = [time.perf_counter()]
from snippbot_nb import connect
times.append(time.perf_counter())
connect().device_records()
times.append(time.perf_counter())
print(times[1] - times[0], times[2] - times[1])
"""


def run(bench: Bench) -> None:
    idle_agent(bench)
    start_up(bench)
    stalled_reader(bench)  # before any other bulk work, which would have grown them already
    during_bulk_work(bench)
    long_history(bench, 10_000 if bench.quick else 1_000_000)


def idle_agent(bench: Bench) -> None:
    process = bench.agent().process
    bench.device().shell("true")
    time.sleep(2)
    process.cpu_percent()
    time.sleep(2 if bench.quick else 60)
    bench.figure("Idle agent, CPU over a minute", process.cpu_percent(), "% of a core", at_most=0.5)
    bench.figure("Idle agent, resident memory", process.memory_info().rss / 1e6, "MB", at_most=45)


def start_up(bench: Bench) -> None:
    def in_new_python(home: HubHome) -> list[float]:
        env = {**os.environ, **bench.hub.env, "SNIPPBOT_NB_HOME": str(home.folder)}
        return [
            float(word) * 1000 for word in subprocess.check_output([sys.executable, "-c", START_UP], env=env).split()
        ]

    imports, connects = zip(*(in_new_python(bench.hub.home) for _ in range(9)), strict=True)
    bench.figure("`import snippbot_nb`, with all that `connect` needs", statistics.median(imports), "ms", at_most=150)
    bench.figure("`connect()` and a first call", statistics.median(connects), "ms", at_most=100)
    first_starts = []
    for number in range(5):
        first_starts.append(in_new_python(home := HubHome(bench.hub.folder / f"new-{number}"))[1])
        home.daemon.stop()
    bench.figure("`connect()` that starts a new hub", statistics.median(first_starts), "ms", at_most=1500)


def during_bulk_work(bench: Bench) -> None:
    device, file = bench.device(), bench.folder / "large"
    file.write_bytes(os.urandom(1 << 20) * (64 if bench.quick else 512))
    bulk = {
        "output": lambda: device.shell(f"cat {file}"),
        "put": lambda: (device.put(file, "~/large"), device.shell("rm large")),
    }
    device.set_heartbeat(1)
    for name, work in bulk.items():
        cancels = []
        with ThreadPoolExecutor(2) as pool:
            busy = pool.submit(lambda work=work: [work() and None for _ in range(12)])
            gaps = pool.submit(heartbeat_gaps_ms, device, busy)
            while not busy.done():
                job = device.start("shell", script="echo ready; exec sleep 60")
                next(job.stream())
                cancels.append(seconds_taken(job.cancel) * 1000)
                time.sleep(0.1)
            busy.result()
        bench.figure(f"A cancel during bulk {name}, worst of {len(cancels)}", max(cancels), "ms", at_most=100)
        late = [max(0, gap - 1000) for gap in gaps.result()]
        bench.figure(
            f"A heartbeat's lateness during bulk {name}, worst of {len(late)}", max(late, default=0), "ms", at_most=100
        )
    device.set_heartbeat(15)
    bench.hub.prune(before=0)


def heartbeat_gaps_ms(device: snb.Device, busy: Future[object]) -> list[float]:
    """The times between heartbeats, as a client sees them arrive."""
    arrivals, latest = [], device.refresh()[0].figures
    while not busy.done():
        time.sleep(0.005)
        if (figures := device.refresh()[0].figures) != latest:
            arrivals.append(time.monotonic() * 1000)
            latest = figures
    return [later - earlier for earlier, later in pairwise(arrivals)]


def stalled_reader(bench: Bench) -> None:
    hub, size = bench.hub, (64 if bench.quick else 1024) << 20
    with (
        snb.testing.Relay(int(hub.status().local.rpartition(":")[2])) as relay,
        snb.connect(f"http://127.0.0.1:{relay.port}", token=hub.create_token("reader")) as reader,
        memory_growth({"Hub": bench.hub_process(), "Agent": bench.agent().process}) as growth,
    ):
        job = reader.device(bench.device().id).start("shell", script=f"echo go; sleep 1; head -c {size} /dev/zero")
        next(job.stream())
        with relay.frozen():
            wait_for(lambda: hub.job(job.id).state == "completed")
        assert job.wait().ok
    for name, megabytes in growth.items():
        bench.figure(
            f"{name}'s growth under {size >> 20} MiB of output, its reader stalled", megabytes, "MB", at_most=100
        )
    hub.prune(before=0)


def long_history(bench: Bench, most: int) -> None:
    hub, device = bench.hub, bench.device()
    device.shell("uname -a", label="first")
    for count in (most // 10, most):
        fill_history(bench, count)
        bench.time(
            f"`hub.history()` of {count:,} jobs",
            hub.history,
            rounds=2,
            check=lambda frame, count=count: len(frame) == count,
        )
    bench.time(
        "The newest 100 of them", lambda: hub.history(limit=100), rounds=9, check=lambda frame: len(frame) == 100
    )
    bench.time(
        "Those of the last minute", lambda: hub.history(since=60), rounds=5, check=lambda frame: len(frame) < most
    )
    bench.time(
        "`hub.job(label)` among them", lambda: hub.job("first"), rounds=9, check=lambda job: job.label == "first"
    )
    bench.time("`true` with that history", lambda: device.shell("true"), rounds=200, check=lambda result: result.ok)
    bench.figure("Disk for each job", hub.status().disk_bytes["history"] / most, "bytes")
    bench.figure("Pruning them all", seconds_taken(lambda: hub.prune(before=0)), "s")


def fill_history(bench: Bench, count: int) -> None:
    """With copies of a real job, a day old."""
    have = len(bench.hub.history_columns()["id"])
    with closing(sqlite3.connect(bench.hub.home.database)) as db, db:
        job, request = (db.execute(f"SELECT * FROM {table} LIMIT 1").fetchone() for table in ("jobs", "requests"))
        numbers = range(10**6 + have, 10**6 + count)
        requests = ((number, *request[1:3], None, request[4] - 86400, *request[5:]) for number in numbers)
        db.executemany(f"INSERT INTO requests VALUES ({','.join('?' * len(request))})", requests)
        jobs = ((number, f"{number:023x}", number, *job[3:]) for number in numbers)
        db.executemany(f"INSERT INTO jobs VALUES ({','.join('?' * len(job))})", jobs)
