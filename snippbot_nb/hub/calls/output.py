"""Jobs and their output, for callers that ask rather than follow."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Awaitable
from functools import partial
from pathlib import Path

from snippbot_agent.protocol import log
from snippbot_agent.protocol.errors import LinkClosed, NotFound
from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.limits import KIB, MIB
from snippbot_agent.protocol.studio import AwaitJob, FleetRow, FleetView, JobView, ReadLog, ViewFleet, ViewJob
from snippbot_agent.support.studio.results import plain_text, view_of
from snippbot_agent.support.wire import Outbox, Wire
from snippbot_nb.hub.jobs.live import LiveJob, Watcher
from snippbot_nb.hub.jobs.log_file import log_path
from snippbot_nb.hub.service import Context, serves

_BLOCK_BYTES = 4 * MIB
_FLEET_ROWS = 50
_PREVIEW_BYTES = 64 * KIB
_STAGE = "coalesce(status, state)"
_SENT_WITH = "request = (SELECT request FROM jobs WHERE id = :id)"


@serves(AwaitJob, needs="read")
async def await_job(call: AwaitJob, context: Context) -> JobRecord:
    return (await _job(call.job_id, context, call.wait)).record


@serves(ReadLog, needs="read")
async def read_log(call: ReadLog, context: Context) -> bytes:
    return await _block(await _job(call.job_id, context), call.offset)


@serves(ViewJob, needs="read")
async def view_job(call: ViewJob, context: Context) -> JobView:
    job = await _job(call.job_id, context, call.wait)
    return await view_of(job.record, partial(_block, job), call.offset, job.log.size)


@serves(ViewFleet, needs="read")
async def view_fleet(call: ViewFleet, context: Context) -> FleetView:
    view = await context.hub.db.read(partial(_read_fleet, call, context.hub.home.output))
    if not view.counts:
        raise _unknown(call.job_id)
    return view


def _block(job: LiveJob, offset: int) -> Awaitable[bytes]:
    return job.log.read(offset, _BLOCK_BYTES)


def _unknown(job_id: str) -> NotFound:
    return NotFound(f"No job has the id {job_id!r}. It was never taken, or has been pruned from the history.")


async def _job(job_id: str, context: Context, wait_s: float = 0) -> LiveJob:
    if not (found := await context.hub.jobs.find([job_id])):
        raise _unknown(job_id)
    job = found[0]
    if wait_s and job.record.state != "completed":
        watcher = Watcher(Outbox(bell := _Bell()))
        watcher.follow(job, None)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    while not job.record.outcome:
                        await bell.rung.wait()
                        bell.rung.clear()
        finally:
            watcher.unfollow([job_id])
    job.record.device = job.device.name
    return job


class _Bell(Wire):
    """A wire that only notes that news of a job has come."""

    transport = "push"

    def __init__(self) -> None:
        self.rung = asyncio.Event()

    async def write(self, frame: bytes) -> None:
        self.rung.set()

    async def receive(self) -> bytes:
        raise LinkClosed

    def abort(self) -> None:
        pass


def _read_fleet(call: ViewFleet, output_folder: Path, db: sqlite3.Connection) -> FleetView:
    values = {"id": call.job_id, "only": call.only, "most": _FLEET_ROWS}
    with db:
        db.execute("BEGIN")  # so that the rows are as new as the counts
        counts = dict(db.execute(f"SELECT {_STAGE}, count(*) FROM jobs WHERE {_SENT_WITH} GROUP BY 1", values))
        rows = db.execute(
            f"""SELECT id, (SELECT name FROM devices WHERE id = device_id), {_STAGE}, exit_code, duration, error,
            number, log_size, log
            FROM jobs WHERE number IN (
                SELECT number FROM jobs WHERE {_SENT_WITH} AND coalesce({_STAGE} = :only, 1)
                ORDER BY coalesce(status, 'success') = 'success', number LIMIT :most
            ) ORDER BY coalesce(status, 'success') = 'success', number""",
            values,
        ).fetchall()
    listed = []
    for job_id, name, stage, exit_code, duration, error, number, log_size, short in rows:
        line = error or _last_line(short or _small_log(log_path(output_folder, number), log_size))
        listed.append(FleetRow(job_id, name, stage, exit_code, duration, line[:200]))
    return FleetView(counts, listed)


def _small_log(path: str, size: int) -> bytes:
    """A log can be parsed only from its start, so a long one is read when its row is opened."""
    with contextlib.suppress(OSError):
        return Path(path).read_bytes() if 0 < size <= _PREVIEW_BYTES else b""
    return b""


def _last_line(whole_log: bytes) -> str:
    streams = (log.Channel.STDOUT, log.Channel.STDERR)
    output = b"".join(piece.data for piece in log.pieces([whole_log]) if piece.channel in streams)
    return plain_text(output.strip().rpartition(b"\n")[2])
