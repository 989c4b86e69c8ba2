"""Reading and pruning the history of jobs."""

import asyncio
import contextlib
import os
import sqlite3
from functools import partial
from pathlib import Path

import msgspec

from snippbot_agent.protocol.calls import History, Prune, Pruned
from snippbot_nb.hub.database import AMONG, as_json
from snippbot_nb.hub.jobs.log_file import log_path
from snippbot_nb.hub.service import Context, serves

_COLUMNS = {
    "id": "jobs.id",
    "device": "devices.name",
    "command": "command",
    "state": "state",
    "status": "status",
    "exit_code": "exit_code",
    "created_at": "created_at",
    "duration": "duration",
    "label": "label",
    "user": "user",
    "summary": """substr(coalesce(
        json_extract(args, '$.script'), json_extract(args, '$.code'), json_extract(args, '$.path'), nullif(args, '{}')
    ), 1, 200)""",
}
_PRUNE_BATCH = 2000


@serves(History, needs="read")
async def history(call: History, context: Context) -> dict[str, object]:
    """A HistoryPage. SQLite writes its JSON, which leaves Python's lock to the event loop."""
    hub = context.hub
    device_ids = call.target and as_json([device.id for device in hub.devices.select(call.target, past=True)])
    filters = {
        f"device_id {AMONG}": device_ids,
        "created_at >= ?": call.since,
        "label = ?": call.label,
        "jobs.number < ?": call.before,
    }
    filters = {condition: value for condition, value in filters.items() if value is not None}
    query = f"""
        SELECT count(*), min(number), {", ".join(f"json_group_array({name})" for name in _COLUMNS)} FROM (
            SELECT jobs.number, {", ".join(f"{source} AS {name}" for name, source in _COLUMNS.items())}
            FROM jobs JOIN requests ON requests.number = request CROSS JOIN devices ON devices.id = device_id
            WHERE {" AND ".join(filters) or 1} ORDER BY jobs.number DESC LIMIT ?)"""
    await hub.jobs.settled()
    count, oldest, *columns = await hub.db.read(
        lambda db: db.execute(query, [*filters.values(), call.limit]).fetchone()
    )
    return {
        "columns": {name: msgspec.Raw(column) for name, column in zip(_COLUMNS, columns, strict=True)},
        "next": oldest if count == call.limit else None,
    }


@serves(Prune, needs="write")
async def prune(call: Prune, context: Context) -> Pruned:
    hub, pruned, after = context.hub, Pruned(0, 0), 0
    await hub.jobs.settled()
    while rows := await hub.db.read(partial(_prunable, call.before, after)):
        # Files first: that works on a full disk, and a new job may reuse a deleted row's number.
        await asyncio.to_thread(
            _delete_logs, hub.home.output, [number for number, _, size, short in rows if size and not short]
        )
        await hub.db.transact(partial(_delete_rows, [row[0] for row in rows], [row[1] for row in rows]))
        pruned.jobs += len(rows)
        pruned.output_bytes += sum(row[2] for row in rows)
        after = rows[-1][0]
    await hub.metrics.prune(call.before)
    await hub.db.give_back_space()
    await hub.disk.check()
    return pruned


def _prunable(before: float, after: int, db: sqlite3.Connection) -> list[tuple[int, int, int, bool]]:
    return db.execute(
        "SELECT number, request, log_size, log NOTNULL FROM jobs WHERE number > ? AND finished_at < ? "
        "ORDER BY number LIMIT ?",
        (after, before, _PRUNE_BATCH),
    ).fetchall()


def _delete_logs(output_folder: Path, numbers: list[int]) -> None:
    for number in numbers:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(log_path(output_folder, number))


def _delete_rows(jobs: list[int], requests: list[int], db: sqlite3.Connection) -> None:
    db.execute(f"DELETE FROM jobs WHERE number {AMONG}", [as_json(jobs)])
    db.execute(
        f"DELETE FROM requests WHERE number {AMONG} "
        "AND NOT EXISTS (SELECT 1 FROM jobs WHERE request = requests.number)",
        [as_json(requests)],
    )
