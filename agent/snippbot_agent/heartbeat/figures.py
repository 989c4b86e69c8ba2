"""The built-in figures. What this device lacks is left out. The plain functions block."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from snippbot_agent.heartbeat.container import Container
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import in_thread

Figures = dict[str, float | None]
Counters = Mapping[str, int]

_SHORTEST_SPAN_S = 0.09  # CPU time advances in ticks of 10 ms
# What crosses these stays in the machine, or crosses a real interface too.
_INNER_INTERFACES = ("Loopback", "veth", "docker", "br-", "virbr", "cni", "tun", "utun", "wg", "tailscale", "bond")
_PROCESSOR_SENSORS = ("coretemp", "k10temp", "zenpower", "cpu", "soc", "x86_pkg")
_BLOCK_DEVICES = Path("/sys/block")


class Sampler:
    """What the kernel counts. Percentages of CPU, and rates, are over the time since the sample before."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._at, self._cpu, self._counters = system.clock(), self._cpu_seconds(), _counters()

    async def sample(self) -> Figures:
        await asyncio.sleep(self._at + _SHORTEST_SPAN_S - system.clock())
        return await in_thread(self._measure)

    def _measure(self) -> Figures:
        then, cpu, counters = self._at, self._cpu, self._counters
        self._at, self._cpu, self._counters = system.clock(), self._cpu_seconds(), _counters()
        busy, possible = self._cpu[0] - cpu[0], self._cpu[1] - cpu[1]
        memory = psutil.virtual_memory()
        available, total = self._container.memory(memory.total) or (memory.available, memory.total)
        figures = {
            "cpu_percent": percent(busy, possible) if self._cpu[2] == cpu[2] else None,
            "memory_percent": percent(total - available, total),
            "memory_available_bytes": available,
            # psutil's stand-in for Windows starts with false zeros.
            "load_1m": round(psutil.getloadavg()[0], 2) if hasattr(os, "getloadavg") else None,
            "uptime_s": round(self._at),
            **{name: rate(counters[name], now, self._at - then) for name, now in self._counters.items()},
        }
        return {name: value for name, value in figures.items() if value is not None}

    def _cpu_seconds(self) -> tuple[float, float, float | None]:
        """Seconds spent, seconds that could have been, and the container's quota that they are measured against."""
        if quota := self._container.cpu(os.cpu_count() or 1):
            return quota.spent_s, system.clock() * quota.cores, quota.cores
        times = psutil.cpu_times()._asdict()
        # These are also counted under other names.
        total = sum(times.values()) - sum(times.get(name, 0) for name in ("guest", "guest_nice", "interrupt", "dpc"))
        return total - times["idle"] - times.get("iowait", 0), total, None


def percent(part: float, whole: float) -> float | None:
    return round(min(100.0, max(0.0, 100 * part / whole)), 1) if whole > 0 and part > -1e-6 else None


def rate(before: Counters, after: Counters, seconds: float) -> float | None:
    """How fast they grew together. None if one wrapped or was reset; one that came or went does not count."""
    growths = [after[name] - before[name] for name in after.keys() & before.keys()]
    return round(sum(growths) / seconds) if growths and min(growths) >= 0 else None


def disk_space() -> Figures:
    return {"disk_percent": psutil.disk_usage(str(Path.home())).percent}


def swap() -> Figures:
    found = psutil.swap_memory()
    return {"swap_percent": percent(found.used, found.total)} if found.total else {}


def temperature() -> Figures:
    """The processor's hottest sensor, or failing that the hottest of any."""
    chips: dict[str, list[Any]] = getattr(psutil, "sensors_temperatures", dict)()
    # An unconnected sensor reads -128, 0 or 255.
    readings = [(chip, each.current) for chip in chips for each in chips[chip] if -60 < (each.current or 255) < 150]
    chosen = [value for chip, value in readings if chip.startswith(_PROCESSOR_SENSORS)] or [v for _, v in readings]
    return {"temperature_c": round(max(chosen), 1)} if chosen else {}


def battery() -> Figures:
    found = psutil.sensors_battery()
    return {"battery_percent": round(found.percent, 1)} if found else {}


def _counters() -> dict[str, Counters]:
    try:
        interfaces = psutil.net_io_counters(pernic=True, nowrap=False)
    except OSError:
        interfaces = {}
    try:
        drives = psutil.disk_io_counters(perdisk=True, nowrap=False)
    except (OSError, RuntimeError):
        drives = {}
    outer = [name for name in interfaces if name not in ("lo", "lo0") and not name.startswith(_INNER_INTERFACES)]
    # Linux also lists partitions, volumes and loop devices, which would count the same bytes again.
    real = [name for name in drives if not psutil.LINUX or os.path.exists(f"{_BLOCK_DEVICES}/{name}/device")]
    return {
        "net_received_bytes_per_s": {name: interfaces[name].bytes_recv for name in outer},
        "net_sent_bytes_per_s": {name: interfaces[name].bytes_sent for name in outer},
        "disk_read_bytes_per_s": {name: drives[name].read_bytes for name in real},
        "disk_written_bytes_per_s": {name: drives[name].write_bytes for name in real},
    }
