"""Beats in columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from snippbot_agent.protocol.packing import no_value, pack_as, unpack

END_MS = 1 << 42  # in the year 2109
Integers = NDArray[np.int64]
Column = NDArray[Any]  # perhaps packed
TIME = pa.timestamp("ms", "UTC")


class Rows(NamedTuple):
    devices: Integers
    times_ms: Integers
    figures: dict[str, Column]  # a figure that has no value at all may be left out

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


def concatenate(parts: Sequence[Rows]) -> Rows:
    """One column at a time moves out of `parts`, so that memory does not double."""
    figures = {
        name: _joined([part.figures.pop(name, None) for part in parts], [part.count for part in parts])
        for name in dict.fromkeys([name for part in parts for name in part.figures])
    }
    devices, times_ms = [part.devices for part in parts], [part.times_ms for part in parts]
    return Rows(np.concatenate(devices), np.concatenate(times_ms), figures)


def _joined(pieces: Sequence[Column | None], counts: Sequence[int]) -> Column:
    """In the type of the longest piece if the others fit that, and otherwise unpacked."""
    present = [piece for piece in pieces if piece is not None]
    kind = max(present, key=len).dtype
    fitting = [
        fitted
        for piece in present
        if (fitted := piece if piece.dtype == kind else pack_as(unpack(piece), kind)) is not None
    ]
    if len(fitting) < len(present):
        kind, fitting = np.dtype(np.float64), list(map(unpack, present))
    rest = iter(fitting)
    return np.concatenate(
        [
            np.full(n, no_value(kind), kind) if piece is None else next(rest)
            for piece, n in zip(pieces, counts, strict=True)
        ]
    )


# pyarrow's own conversions would import pandas into the hub.


def as_numpy(column: pa.ChunkedArray) -> NDArray[Any]:
    """Nulls become NaN, and times integers."""
    kind = np.dtype(f"{'float' if pa.types.is_floating(column.type) else 'int'}{column.type.bit_width}")
    pieces = [np.empty(0, kind)]
    for chunk in filter(len, column.chunks):
        present, data = chunk.buffers()
        span = slice(chunk.offset, chunk.offset + len(chunk))
        pieces.append(np.frombuffer(data, kind, span.stop)[span])
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(present, np.uint8), bitorder="little")
            pieces[-1] = np.where(bits[span], pieces[-1], np.nan)
    return pieces[1] if len(pieces) == 2 else np.concatenate(pieces)


def as_arrow(values: NDArray[Any], kind: pa.DataType | None = None) -> pa.Array:
    kind = kind or pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
