"""One hub under 15,000 simulated devices. DEVICES and STEADY_S in the environment change the size and the length."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import snippbot_nb as snb
from benchmarks.harness import Bench, seconds_taken, wait_for
from snippbot_nb.hub.database import Database
from snippbot_nb.hub.devices import Devices
from snippbot_nb.hub.tables import MIGRATIONS


def run(bench: Bench) -> None:
    count = int(os.environ.get("DEVICES", 300 if bench.quick else 15_000))
    steady_s = float(os.environ.get("STEADY_S", 3 if bench.quick else 300))
    hub, real = bench.hub, bench.device()
    start_simulated_agents(bench, count, figures=list(wait_for(lambda: real.refresh()[0].figures)))
    wait_for(lambda: hub.status().online == count + 1)

    process, logged = bench.hub_process(), hub.home.log.stat().st_size
    process.cpu_percent()
    latencies, until = [], time.monotonic() + steady_s
    while time.monotonic() < until:
        latencies.append(seconds_taken(lambda: real.shell("true")) * 1000)
        time.sleep(0.1)
    bench.figure(f"Hub CPU with {count:,} devices, over {steady_s:g} s", process.cpu_percent(), "% of a core")
    bench.figure("`true` on a real agent meanwhile, median", statistics.median(latencies), "ms")
    bench.figure("The same, 99th percentile", statistics.quantiles(latencies, n=100)[-1], "ms")
    bench.figure("The same, worst", max(latencies), "ms")

    def all_said_hi(results: snb.FleetResults) -> bool:
        return [result.stdout for result in results.values()] == ["hi\n"] * count

    bench.time(
        "A command to all", lambda: hub.fleet("sim-*").shell("echo hi"), rounds=3, check=all_said_hi, at_most=10_000
    )
    bench.time("`hub.devices()`", hub.devices, rounds=5, check=lambda frame: frame.online.sum() == count + 1)
    bench.time("`hub.metrics()` of all, last minute", lambda: hub.metrics("all", since=60), rounds=3, check=len)
    dropped = hub.home.log.read_bytes()[logged:].count(b"is offline")
    bench.figure("Devices dropped", dropped, "devices", at_most=0)
    bench.figure("Hub memory", process.memory_info().rss / 1e6, "MB", at_most=2000)

    def kill_and_recover() -> None:
        process.kill()
        wait_for(lambda: (status := hub.status()).pid != process.pid and status.online == count + 1)

    bench.figure("All back after the hub is killed", seconds_taken(kill_and_recover), "s", at_most=90)
    bench.figure("Hub memory after that", bench.hub_process().memory_info().rss / 1e6, "MB", at_most=2000)
    assert all_said_hi(hub.fleet("sim-*").shell("echo hi"))


def start_simulated_agents(bench: Bench, count: int, figures: list[str]) -> None:
    hub, status = bench.hub, bench.hub.status()
    hub.home.daemon.stop()
    tokens = asyncio.run(register(hub.home.database, count))
    hub.connection.endpoint.launch()
    wait_for(lambda: hub.connection.outbox)
    plan = {"address": status.listen, "pin": status.pin, "tokens": tokens, "figures": figures, "ramp_s": count / 500}
    (bench.folder / "plan.json").write_text(json.dumps(plan))
    command = [sys.executable, "-m", "benchmarks.simulated_agents", str(bench.folder / "plan.json")]
    bench.stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, cwd=Path(__file__).parents[2]))


async def register(database: Path, count: int) -> list[str]:
    """Straight into the stopped hub's database: pairing them all would take minutes, and is not what is measured."""
    devices = Devices(db := Database(database, MIGRATIONS))
    await devices.load()
    tokens = [devices.add(f"sim-{number}", [f"rack-{number // 100}"])[1] for number in range(count)]
    await db.close()
    return tokens
