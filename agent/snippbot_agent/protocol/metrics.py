"""The figures in a heartbeat, the caps on them, and the call that reads them back."""

import re
from typing import Annotated

from msgspec import Meta

from snippbot_agent.protocol.frames import Message, message

FIGURES = (
    "cpu_percent",
    "memory_percent",
    "memory_available_bytes",
    "swap_percent",
    "disk_percent",
    "load_1m",
    "net_received_bytes_per_s",
    "net_sent_bytes_per_s",
    "disk_read_bytes_per_s",
    "disk_written_bytes_per_s",
    "temperature_c",
    "battery_percent",
    "uptime_s",
    "running_jobs",
    "latency_ms",
    "gpu_percent",
    "gpu_memory_percent",
    "gpu_temperature_c",
    "gpu_power_w",
)
"""Built in. Any other figure is a tracked one."""

SHORTEST_INTERVAL_S = 0.1
LONGEST_INTERVAL_S = 86400
BEATS_PER_MESSAGE = 250
TRACKED_AT_ONCE = 32
TRACKED_IN_HISTORY = 128  # names for each device, until `prune` frees them
# The hub acknowledges a beat before it writes it. One that still answers this much later has written it.
SETTLED_AFTER_S = 5.0

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,63}")


def can_be_tracked(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name.lower() not in ("time", "device", *FIGURES)


Time = Annotated[float, Meta(ge=-1e12, le=1e12)]


@message("query_metrics")
class QueryMetrics(Message):
    """Replies with an Arrow stream, oldest row first: `time`, `device` and figures, as `packing` has them.

    Its metadata has `figures`, a JSON list of all that were asked for; one with no value at all has no column.
    """

    target: str | None = None  # None is every device, and no error when there is none
    since: Time | None = None
    until: Time | None = None  # exclusive
    every: Annotated[float, Meta(ge=0.001, le=1e9)] | None = None  # seconds to average over
    columns: list[str] | None = None
    spans: dict[str, tuple[Time, Time]] = {}  # by device id: a narrower `since` and `until`
