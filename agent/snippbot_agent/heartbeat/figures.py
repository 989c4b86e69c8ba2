"""The figures in a heartbeat. One that cannot be had is None."""

import time
from pathlib import Path

import psutil

from snippbot_agent.device import DeviceContext

_SHORTEST_INTERVAL_S = 0.1


class Sampler:
    def __init__(self, device: DeviceContext) -> None:
        self._cpu, self._sampled_at = _cpu_seconds(), time.monotonic()

    def sample(self) -> dict[str, float | None]:
        """Blocks, so call it in a thread."""
        time.sleep(max(0, self._sampled_at + _SHORTEST_INTERVAL_S - time.monotonic()))
        before, self._cpu, self._sampled_at = self._cpu, _cpu_seconds(), time.monotonic()
        busy, total = self._cpu[0] - before[0], self._cpu[1] - before[1]
        return {
            "cpu_percent": round(100 * busy / total, 1) if total > 0 else None,
            "memory_percent": psutil.virtual_memory().percent,
            "disk_percent": psutil.disk_usage(str(Path.home())).percent,
        }


def _cpu_seconds() -> tuple[float, float]:
    times = psutil.cpu_times()._asdict()
    total = sum(times.values()) - times.get("guest", 0) - times.get("guest_nice", 0)
    return total - times["idle"] - times.get("iowait", 0), total
