"""Beats in columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

END_MS = 1 << 42  # in the year 2109
Integers = NDArray[np.int64]
Column = NDArray[np.float64]
TIME = pa.timestamp("ms", "UTC")


class Rows(NamedTuple):
    devices: Integers
    times_ms: Integers
    figures: dict[str, Column]  # NaN for no value; a figure that has none at all may be left out

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.devices)

    @property
    def cells(self) -> int:
        return self.count * (2 + len(self.figures))

    def keys(self) -> Integers:
        """What identifies each beat. They sort by device, then time."""
        return self.devices * END_MS + self.times_ms

    def take(self, which: NDArray[Any]) -> "Rows":
        if which.dtype == bool:
            if which.all():
                return self
            which = np.flatnonzero(which)
        figures = {name: column.take(which) for name, column in self.figures.items()}
        return Rows(self.devices.take(which), self.times_ms.take(which), figures)

    def without(self, other: "Rows") -> "Rows":
        """Those that are not in `other`, which is in key order."""
        if not self.count or not other.count or self.times_ms.min() > other.times_ms.max():
            return self
        mine, theirs = self.keys(), other.keys()
        return self.take(theirs.take(np.searchsorted(theirs, mine), mode="clip") != mine)


def concatenate(parts: Sequence[Rows], *, missing: float = np.nan) -> Rows:
    """One column at a time moves out of `parts`, so that memory does not double."""
    figures = {
        name: np.concatenate(
            [part.figures.pop(name) if name in part.figures else np.full(part.count, missing) for part in parts]
        )
        for name in dict.fromkeys([name for part in parts for name in part.figures])
    }
    devices, times_ms = [part.devices for part in parts], [part.times_ms for part in parts]
    return Rows(np.concatenate(devices), np.concatenate(times_ms), figures)


# pyarrow's own conversions would import pandas into the hub.


def as_numpy(column: pa.ChunkedArray, kind: type[np.number[Any]]) -> NDArray[Any]:
    """Nulls become NaN."""
    pieces = [np.empty(0, kind)]
    for chunk in filter(len, column.chunks):
        present, data = chunk.buffers()
        span = slice(chunk.offset, chunk.offset + len(chunk))
        pieces.append(np.frombuffer(data, kind, span.stop)[span])
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(present, np.uint8), bitorder="little")
            pieces[-1] = np.where(bits[span], pieces[-1], np.nan)
    return pieces[1] if len(pieces) == 2 else np.concatenate(pieces)


def as_arrow(values: NDArray[Any], kind: pa.DataType) -> pa.Array:
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
