"""Jobs and their output, for callers that ask rather than follow."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Awaitable
from functools import partial

from snippbot_agent.protocol import log
from snippbot_agent.protocol.errors import LinkClosed, NotFound
from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.protocol.studio import AwaitJob, FleetRow, FleetView, JobView, ReadLog, ViewFleet, ViewJob
from snippbot_agent.support.studio.results import view_of
from snippbot_agent.support.wire import Outbox
from snippbot_nb.hub.jobs.live import LiveJob, Watcher
from snippbot_nb.hub.service import Context, serves

_FLEET_ROWS = 50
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
    view = await context.hub.db.read(partial(_read_fleet, call))
    if not view.counts:
        raise _unknown(call.job_id)
    return view


def _block(job: LiveJob, offset: int) -> Awaitable[bytes]:
    return job.log.read(offset, MIB)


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


class _Bell:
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


def _read_fleet(call: ViewFleet, db: sqlite3.Connection) -> FleetView:
    values = {"id": call.job_id, "only": call.only, "most": _FLEET_ROWS}
    with db:
        db.execute("BEGIN")  # so that the rows are as new as the counts
        counts = dict(db.execute(f"SELECT {_STAGE}, count(*) FROM jobs WHERE {_SENT_WITH} GROUP BY 1", values))
        rows = db.execute(
            f"""SELECT id, (SELECT name FROM devices WHERE id = device_id), {_STAGE}, exit_code, duration, error, log
            FROM jobs WHERE number IN (
                SELECT number FROM jobs WHERE {_SENT_WITH} AND coalesce({_STAGE} = :only, 1)
                ORDER BY coalesce(status, 'success') = 'success', number LIMIT :most
            ) ORDER BY coalesce(status, 'success') = 'success', number""",
            values,
        ).fetchall()
    return FleetView(
        counts,
        [
            FleetRow(job_id, name, stage, code, duration, (error or _last_line(short or b""))[:200])
            for job_id, name, stage, code, duration, error, short in rows
        ],
    )


def _last_line(short_log: bytes) -> str:
    streams = (log.Channel.STDOUT, log.Channel.STDERR)
    output = b"".join(piece.data for piece in log.pieces([short_log]) if piece.channel in streams)
    return b"".join(output.strip().splitlines()[-1:]).decode(errors="replace")
