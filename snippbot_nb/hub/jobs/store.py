"""Jobs on the hub's disk."""

import contextlib
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from snippbot_agent.protocol.lifecycle import JobRecord, Outcome
from snippbot_agent.support.files import private_folder, write_private
from snippbot_agent.support.threads import in_thread, spawn
from snippbot_nb.home import HubHome
from snippbot_nb.hub.database import AMONG, Database, as_json
from snippbot_nb.hub.devices import Devices
from snippbot_nb.hub.disk import Disk
from snippbot_nb.hub.jobs.live import LiveJob, Request
from snippbot_nb.hub.jobs.log_file import LogFile, log_path

_JOB_COLUMNS = """jobs.number, id, request, device_id, run_id, state, cancel_requested, started_at, finished_at,
    status, exit_code, duration, error, dropped_bytes, offline, log_size, log"""


class JobStore:
    def __init__(self, home: HubHome, db: Database, disk: Disk, devices: Devices) -> None:
        self._output = private_folder(home.output)
        self._secrets = private_folder(home.secrets)
        self._db = db
        self._disk = disk
        self._devices = devices

    async def insert(
        self, request: Request, jobs: Sequence[tuple[str, str, str | None]], *, sync: bool
    ) -> dict[str, int]:
        """Commit (id, device id, run id) rows, skipping ids that are already there. Returns the new ones' numbers."""
        secrets = {name: request.args[name] for name in request.withheld}
        public = as_json({name: value for name, value in request.args.items() if name not in secrets})

        def insert(db: sqlite3.Connection) -> dict[str, int]:
            request.number = (
                db.execute(
                    "INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (
                        *(request.command, request.user, request.label, request.created_at, request.deadline),
                        *(request.timeout_ms, request.pipe_window, as_json(request.withheld), public),
                    ),
                ).lastrowid
                or 0
            )
            numbers = {}
            for job in jobs:
                added = db.execute(
                    "INSERT OR IGNORE INTO jobs (id, device_id, run_id, request, state) VALUES (?, ?, ?, ?, 'pending')",
                    (*job, request.number),
                )
                if added.rowcount:
                    numbers[job[0]] = added.lastrowid or 0
            if not numbers:
                db.execute("DELETE FROM requests WHERE number = ?", (request.number,))
            elif secrets:  # in a file of their own, since SQLite keeps traces of what it deletes
                write_private(self._secrets_of(request), msgspec.json.encode(secrets), sync=sync)
            return numbers

        return await self._db.transact(insert)

    def new_log(self, number: int, size: int = 0, short: bytes = b"") -> LogFile:
        return LogFile(log_path(self._output, number), self._disk, size, short)

    def drop_arguments(self, request: Request) -> None:
        request.args = {}
        if request.withheld:
            spawn(in_thread(lambda: self._secrets_of(request).unlink(missing_ok=True)))

    def save(self, job: LiveJob) -> None:
        record, outcome = job.record, job.record.outcome
        self._db.write(
            """UPDATE jobs SET run_id = ?, state = ?, cancel_requested = ?, started_at = ?, finished_at = ?, status = ?,
            exit_code = ?, duration = ?, error = ?, dropped_bytes = ?, offline = ?, log_size = ?, log = ?
            WHERE number = ?""",
            *(job.run_id, record.state, record.cancel_requested, record.started_at, record.finished_at),
            *(msgspec.structs.astuple(outcome) if outcome else [None] * 6),
            *(record.log_size, job.log.short or None, job.number),
        )

    async def find(self, condition: str, *values: Any, with_args: bool = False) -> list[LiveJob]:
        """The stored jobs that meet an SQL condition, oldest first."""
        return await self._db.read(lambda db: self._load(db, condition, values, with_args))

    async def unfinished(self) -> list[LiveJob]:
        """For the hub's start. Their secrets are read back, and any others deleted."""
        jobs = await self.find("state != 'completed'", with_args=True)
        needed = {self._secrets_of(job.request): job.request for job in jobs if job.record.state == "pending"}
        for file in self._secrets.iterdir():
            if file in needed:
                with contextlib.suppress(msgspec.DecodeError):  # cut short by a power failure
                    needed[file].args |= msgspec.json.decode(file.read_bytes())
            else:
                file.unlink()
        return jobs

    def _secrets_of(self, request: Request) -> Path:
        return self._secrets / str(request.number)

    def _load(self, db: sqlite3.Connection, condition: str, values: Sequence[Any], with_args: bool) -> list[LiveJob]:
        rows = db.execute(f"SELECT {_JOB_COLUMNS} FROM jobs WHERE {condition} ORDER BY number", values).fetchall()
        requests = {
            number: Request(*shared, msgspec.json.decode(args), msgspec.json.decode(withheld), number)  # type: ignore[call-arg]
            for number, withheld, args, *shared in db.execute(
                f"""SELECT number, withheld, iif(?, args, '{{}}'), command, user, label, created_at, deadline,
                timeout_ms, pipe_window FROM requests WHERE number {AMONG}""",
                (with_args, as_json(list({row[2] for row in rows}))),
            )
        }
        return [self._job_from(row, requests[row[2]]) for row in rows if row[2] in requests]

    def _job_from(self, row: Sequence[Any], request: Request) -> LiveJob:
        number, job_id, _, device_id, run_id, state, cancel_requested, started_at, finished_at, *rest = row
        status, exit_code, duration, error, dropped_bytes, offline, log_size, short = rest
        device = self._devices.by_id[device_id]
        record = JobRecord(
            *(
                job_id,
                device_id,
                device.name,
                request.command,
                request.created_at,
                request.user,
                request.label,
                state,
            ),
            cancel_requested=bool(cancel_requested),
            started_at=started_at,
            finished_at=finished_at,
            outcome=status and Outcome(status, exit_code, duration, error, dropped_bytes, bool(offline)),
            log_size=log_size,
        )
        if state != "completed":
            with contextlib.suppress(FileNotFoundError):
                log_size = os.path.getsize(log_path(self._output, number))
        job = LiveJob(number, record, request, device, self.new_log(number, log_size, short or b""))
        job.run_id = run_id
        return job
