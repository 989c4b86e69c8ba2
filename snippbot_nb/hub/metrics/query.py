"""Filtering, averaging and ordering beats, for one query. All of it blocks."""

import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from snippbot_agent.protocol.errors import LimitExceeded
from snippbot_agent.protocol.metrics import QueryMetrics
from snippbot_agent.protocol.packing import unpack
from snippbot_nb.hub.metrics.archive import files_between
from snippbot_nb.hub.metrics.files import read_file, read_unsealed
from snippbot_nb.hub.metrics.rows import END_MS, TIME, Rows, as_arrow, concatenate

REPLY_CELLS = 128_000_000  # a gigabyte
Chosen = Sequence[tuple[int, str, tuple[float, float] | None]]  # each device's number, name and own span of time


def answer(db: sqlite3.Connection, folder: Path, chosen: Chosen, figures: list[str], call: QueryMetrics) -> memoryview:
    wanted = _Wanted(chosen, figures, call)
    while True:
        try:
            parts = wanted.parts(db, folder)
            rows = _averages(parts, round(call.every * 1000)) if call.every else _joined(parts)
            return _as_stream(rows, chosen, figures)
        except _Replaced:
            continue
        finally:
            pa.default_memory_pool().release_unused()


class _Replaced(Exception):
    """A file was merged into another while the query ran."""


class _Wanted:
    def __init__(self, chosen: Chosen, figures: list[str], call: QueryMetrics) -> None:
        self._figures = figures
        self._devices = np.array(sorted(number for number, _, _ in chosen), np.int64)
        self._since_ms = 0 if call.since is None else _milliseconds(call.since)
        self._until_ms = END_MS if call.until is None else _milliseconds(call.until)
        # By device number. The last entry, an empty span, stands for all higher numbers.
        self._starts, self._ends = np.zeros((2, self._devices.max(initial=0) + 2), np.int64)
        self._starts[self._devices], self._ends[self._devices] = self._since_ms, self._until_ms
        for number, _, span in chosen:
            if span:
                self._starts[number] = max(self._since_ms, _milliseconds(span[0]))
                self._ends[number] = min(self._until_ms, _milliseconds(span[1]))

    def parts(self, db: sqlite3.Connection, folder: Path) -> Iterator[Rows]:
        """Each beat once. Each part is in key order."""
        devices = ",".join(map(str, self._devices.tolist()))
        condition = f"time_ms >= {self._since_ms} AND time_ms < {self._until_ms} AND device IN ({devices})"
        with db:
            db.execute("BEGIN")  # one view of both, whatever is sealed meanwhile
            files = files_between(db, self._since_ms, self._until_ms)
            unsealed = read_unsealed(db, condition, self._figures)
        for file in files:
            try:
                sealed = self._narrowed(read_file(folder / file.name, self._figures, self._devices))
            except FileNotFoundError:
                if db.execute("SELECT count(*) FROM files WHERE name = ?", [file.name]).fetchone()[0]:
                    continue  # the owner deleted it
                raise _Replaced from None
            unsealed = unsealed.without(sealed)
            if sealed.count:
                yield sealed
        yield self._narrowed(unsealed)

    def _narrowed(self, rows: Rows) -> Rows:
        starts, ends = self._starts.take(rows.devices, mode="clip"), self._ends.take(rows.devices, mode="clip")
        return rows.take((starts <= rows.times_ms) & (rows.times_ms < ends))


def _milliseconds(time: float) -> int:
    return min(max(0, math.ceil(round(time * 1000, 2))), END_MS)


def _joined(parts: Iterable[Rows]) -> Rows:
    kept: list[Rows] = []
    count, figures = 0, set[str]()
    for part in parts:
        kept.append(part)
        count, figures = count + part.count, figures.union(part.figures)
        _require_room(count * (2 + len(figures)), REPLY_CELLS)
    return concatenate(kept)


def _averages(parts: Iterable[Rows], every_ms: int) -> Rows:
    """One part is in memory at a time, beside the sums so far."""
    kept: list[Rows] = []
    for part in parts:
        kept.append(_summed(_to_sum(part, every_ms)))
        # A period may span many files. Adding up whenever the sums have doubled keeps the work linear.
        if sum(each.count for each in kept) > 2 * kept[0].count:
            kept = [_added_up(kept)]
            # Each value has a count beside it, and as many again may follow.
            _require_room(kept[0].count * (2 + len(kept[0].figures) // 2), REPLY_CELLS // 4)
    sums = _added_up(kept)
    with np.errstate(all="ignore"):
        means = {name: total / sums.figures[f"#{name}"] for name, total in sums.figures.items() if name[0] != "#"}
    return sums._replace(figures=means)


def _require_room(values: int, most_values: int) -> None:
    if values > most_values:
        raise LimitExceeded(
            f"That is more than the {most_values:,} values that one query may return. "
            "Narrow it with since=, columns= or a target, or average it with a longer every=."
        )


def _added_up(parts: Sequence[Rows]) -> Rows:
    sums = concatenate(parts)
    for column in sums.figures.values():
        column[np.isnan(column)] = 0  # from parts that lack the figure
    return _summed(sums.take(np.argsort(sums.keys(), kind="stable")))


def _to_sum(rows: Rows, every_ms: int) -> Rows:
    """Times rounded down, and beside each figure a count of its values, as `#name`."""
    figures = {}
    for name, packed in rows.figures.items():
        column = unpack(packed)
        present = ~np.isnan(column)
        figures[name], figures[f"#{name}"] = np.where(present, column, 0), present.astype(np.float64)
    return Rows(rows.devices, rows.times_ms // every_ms * every_ms, figures)


def _summed(rows: Rows) -> Rows:
    starts = np.flatnonzero(np.diff(rows.keys(), prepend=-1))
    with np.errstate(all="ignore"):
        figures = {name: np.add.reduceat(column, starts) for name, column in rows.figures.items()}
    return Rows(rows.devices[starts], rows.times_ms[starts], figures)


def _as_stream(rows: Rows, chosen: Chosen, figures: list[str]) -> memoryview:
    numbers = [number for number, _, _ in chosen]
    places = np.zeros(max(numbers, default=0) + 1, np.int32)
    places[numbers] = np.arange(len(numbers))
    devices = places.take(rows.devices)
    order = np.argsort(rows.times_ms * len(numbers) + devices, kind="stable")
    arrays = {
        "time": as_arrow(rows.times_ms.take(order), TIME),
        "device": pa.DictionaryArray.from_arrays(as_arrow(devices.take(order)), _names(chosen)),
    }
    for name in figures:
        if name in rows.figures:
            arrays[name] = as_arrow(rows.figures.pop(name).take(order))
    metadata = {"figures": msgspec.json.encode(figures)}
    batch = pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays), metadata=metadata)
    # Measured first, since a buffer that grows is copied again and again.
    _write(batch, counter := pa.MockOutputStream())
    reply = np.empty(counter.size(), np.uint8)
    _write(batch, pa.FixedSizeBufferWriter(pa.py_buffer(reply)))
    return reply.data


def _write(batch: pa.RecordBatch, sink: pa.NativeFile) -> None:
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)


def _names(chosen: Chosen) -> pa.Array:
    names = [name.encode() for _, name, _ in chosen]
    offsets = np.cumsum([0, *map(len, names)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(names), pa.py_buffer(offsets), pa.py_buffer(b"".join(names)))
