"""What a dashboard shows: some figures of some devices, averaged over evenly spaced slots of time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from snippbot_agent.protocol.packing import unpack

_STEPS_S = (1, 2, 3, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400)
_MOST_SLOTS = 360
_COLOURS = (
    "#4269d0",
    "#ef8a17",
    "#3ca951",
    "#e45756",
    "#a463f2",
    "#17a9b8",
    "#e377c2",
    "#9c6b4e",
    "#b5a618",
    "#8a8f99",
)


class Label(NamedTuple):
    title: str
    unit: str


_LABELS = {
    "cpu_percent": Label("CPU", "%"),
    "memory_percent": Label("Memory", "%"),
    "memory_available_bytes": Label("Free memory", "B"),
    "swap_percent": Label("Swap", "%"),
    "disk_percent": Label("Disk space", "%"),
    "load_1m": Label("Load", ""),
    "net_received_bytes_per_s": Label("Network in", "B/s"),
    "net_sent_bytes_per_s": Label("Network out", "B/s"),
    "disk_read_bytes_per_s": Label("Disk reads", "B/s"),
    "disk_written_bytes_per_s": Label("Disk writes", "B/s"),
    "temperature_c": Label("Temperature", "°C"),
    "battery_percent": Label("Battery", "%"),
    "uptime_s": Label("Uptime", "s"),
    "running_jobs": Label("Jobs", ""),
    "latency_ms": Label("Latency", "ms"),
    "gpu_percent": Label("GPU", "%"),
    "gpu_memory_percent": Label("GPU memory", "%"),
    "gpu_temperature_c": Label("GPU temperature", "°C"),
    "gpu_power_w": Label("GPU power", "W"),
}


def label_of(figure: str) -> Label:
    return _LABELS.get(figure) or Label(figure, "")


def colour_of(place: int) -> str:
    """Each shows on both a light and a dark page."""
    return _COLOURS[place] if place < len(_COLOURS) else f"hsl({place * 137 % 360}, 55%, 52%)"


class Grid:
    def __init__(self, figures: Sequence[str], devices: Sequence[str], window_s: float, now: float) -> None:
        self.figures, self.devices, self.window_s = list(figures), list(devices), window_s
        self.step_s = next((step for step in _STEPS_S if window_s / step <= _MOST_SLOTS), window_s // _MOST_SLOTS)
        self.slots = int(window_s // self.step_s) + 1
        self.last_slot = int(now // self.step_s)  # counted from 1970
        self.values = np.full((len(figures), len(devices), self.slots), np.nan)

    @property
    def first_slot(self) -> int:
        return self.last_slot - self.slots + 1

    def move_to(self, now: float) -> None:
        last_slot = int(now // self.step_s)
        shift, self.last_slot = last_slot - self.last_slot, last_slot
        moved = np.full_like(self.values, np.nan)
        if 0 <= shift < self.slots:
            moved[..., : self.slots - shift] = self.values[..., shift:]
        self.values = moved

    def fill(self, reply: bytes) -> bytes:
        """Take in the reply to a query with `every=step_s`. Returns the points that are new or changed."""
        batch = pa.ipc.open_stream(reply).read_next_batch()
        places = {name: place for place, name in enumerate(self.devices)}
        named = np.array([places.get(name, -1) for name in batch["device"].dictionary.to_pylist()], int)
        devices = named[batch["device"].indices.to_numpy()]
        slots = batch["time"].cast(pa.int64()).to_numpy() // round(self.step_s * 1000) - self.first_slot
        inside = (devices >= 0) & (slots >= 0) & (slots < self.slots)
        before = self.values.copy()
        for plane, name in zip(self.values, self.figures, strict=True):
            if name in batch.schema.names:
                plane[devices[inside], slots[inside]] = unpack(batch[name].to_numpy())[inside]
        return self._points(self.values != before)

    def all_points(self) -> bytes:
        return self._points(True)

    def _points(self, among: "np.typing.ArrayLike") -> bytes:
        """As doubles: each value's index in `values`, then the value."""
        indices = np.flatnonzero(np.logical_and(among, np.isfinite(self.values)))
        return np.column_stack([indices, self.values.take(indices)]).astype("<f8").tobytes()
