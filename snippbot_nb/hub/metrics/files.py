"""Reading and writing beats. All of it blocks.

A Parquet file is in order of `device`, the number that metrics.db gives it, and `time`; the rest are packed figures.
"""

import contextlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.protocol.packing import pack, unpack
from snippbot_agent.support.system import system
from snippbot_nb.hub.database import sync_file
from snippbot_nb.hub.metrics.archive import File, files_between
from snippbot_nb.hub.metrics.rows import END_MS, TIME, Column, Integers, Rows, as_arrow, as_numpy, concatenate

_ROW_GROUP = 32_768  # the least that a query for one device reads of a file


def read_unsealed(db: sqlite3.Connection, condition: str, figures: Sequence[str]) -> Rows:
    """The beats in SQLite that meet `condition`, once each and in key order."""
    listed, lines = db.execute(
        f"SELECT group_concat(device * {END_MS} + time_ms), CAST(group_concat(figures, char(10)) AS BLOB) "
        f"FROM beats WHERE {condition}"
    ).fetchone()
    keys, order = np.unique(np.fromstring(listed or "", np.int64, sep=","), return_index=True)
    columns: dict[str, Column] = {}
    if lines and figures:
        schema = pa.schema([(name, pa.float64()) for name in figures])
        options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        table = pyarrow.json.read_json(pa.BufferReader(lines), parse_options=options)
        present = [name for name in figures if table[name].null_count < len(table)]
        columns = {name: as_numpy(table[name])[order] for name in present}
    return Rows(keys // END_MS, keys % END_MS, columns)


def read_file(path: Path, figures: Sequence[str] | None = None, devices: Integers | None = None) -> Rows:
    """`devices`, in order, narrows what is read; the beats of others may still be among it."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            stored = file.schema_arrow.names[2:]
            names = stored if figures is None else [name for name in figures if name in stored]
            groups = [
                number
                for number in range(file.num_row_groups)
                if devices is None or _holds_any(file.metadata.row_group(number), devices)
            ]
            if not groups:
                return Rows(np.empty(0, np.int64), np.empty(0, np.int64), {})
            table = file.read_row_groups(groups, ["device", "time", *names])
    except FileNotFoundError:
        raise
    except (pa.ArrowInvalid, OSError) as error:
        raise SnippbotError(
            f"The hub cannot read {path}: {error}. Restore it from a backup, or delete it to go on without it."
        ) from None
    columns = {name: as_numpy(table[name]) for name in names}
    return Rows(as_numpy(table["device"]), as_numpy(table["time"]), columns)


def seal(db: sqlite3.Connection, path: Path, condition: str, figures: Sequence[str]) -> File | None:
    rows = read_unsealed(db, condition, figures)
    if rows.count:
        for file in files_between(db, int(rows.times_ms.min()), int(rows.times_ms.max()) + 1):
            with contextlib.suppress(FileNotFoundError, SnippbotError):  # one damaged file must not stop all sealing
                rows = rows.without(read_file(path.with_name(file.name), [], rows.devices))
    return _write(path, rows, 0)


def merge(path: Path, files: Sequence[File], level: int, since_ms: int) -> File | None:
    paths = [each for file in files if (each := path.with_name(file.name)).exists()]  # the owner may delete one
    if not paths:
        return None
    rows = concatenate(list(map(read_file, paths)))
    pa.default_memory_pool().release_unused()
    order = np.argsort(rows.keys(), kind="stable")
    rows = rows.take(order[rows.times_ms[order] >= since_ms])
    return _write(path, rows, level)


def _holds_any(group: pq.RowGroupMetaData, devices: Integers) -> bool:
    span = group.column(0).statistics
    return bool(np.searchsorted(devices, span.min) < np.searchsorted(devices, span.max, side="right"))


def _write(path: Path, rows: Rows, level: int) -> File | None:
    if not rows.count:
        return None
    arrays = {"device": as_arrow(rows.devices), "time": as_arrow(rows.times_ms, TIME)}
    arrays |= {name: as_arrow(pack(unpack(column))) for name, column in rows.figures.items()}
    schema = pa.schema([pa.field(name, array.type, nullable=False) for name, array in arrays.items()])
    wide = [name for name in rows.figures if arrays[name].type != pa.int16()]  # too varied for a dictionary
    pq.write_table(
        pa.Table.from_arrays(list(arrays.values()), schema=schema),
        path,
        row_group_size=_ROW_GROUP,
        compression="lz4",
        use_dictionary=["device", *(name for name in rows.figures if name not in wide)],
        column_encoding={"time": "DELTA_BINARY_PACKED", **dict.fromkeys(wide, "BYTE_STREAM_SPLIT")},
        write_statistics=["device", "time"],
        write_page_checksum=True,
    )
    sync_file(path)
    system.sync_folder(path.parent)
    return File(path.name, level, int(rows.times_ms.min()), int(rows.times_ms.max()), rows.cells)
