"""What the agent keeps on disk until the hub has stored it, and the little that it remembers for good.

Commits are not synced. They survive the agent's death; after a power cut the hub reports a missing job as lost.
"""

import contextlib
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from snippbot_agent.protocol.errors import SnippbotError, VersionMismatch
from snippbot_agent.protocol.lifecycle import Outcome
from snippbot_agent.protocol.names import is_id
from snippbot_agent.support.files import private_folder

FORMAT_VERSION = 1
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE jobs (id TEXT PRIMARY KEY, pid INTEGER, spawned_at REAL, outcome BLOB, log BLOB) WITHOUT ROWID;
CREATE TABLE beats (id INTEGER PRIMARY KEY, run_id TEXT, clock REAL, time REAL, figures BLOB);
CREATE TABLE memory (key TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
T = TypeVar("T")


class SpooledJob(NamedTuple):
    id: str
    pid: int | None
    spawned_at: float | None
    outcome: Outcome | None
    short_log: bytes


class Spool:
    def __init__(self, folder: Path) -> None:
        self.logs = private_folder(private_folder(folder) / "logs")
        self.scratch = private_folder(folder / "scratch")
        file = folder / "spool.db"
        file.touch(mode=0o600)
        try:
            self.db = sqlite3.connect(file, isolation_level=None)
            self.db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self.db.execute("PRAGMA cache_size = -512")
            (version,) = self.db.execute("PRAGMA user_version").fetchone()
            if not version:
                self.db.executescript(_SCHEMA)
            self.db.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.Error as error:
            raise SnippbotError(
                f"Cannot open {file}: {error}. Free some disk space or, if it is damaged, move {folder} away."
            ) from None
        if version > FORMAT_VERSION:
            raise VersionMismatch(f"{folder} was written by a newer agent. Install that version again.")

    def jobs(self) -> list[SpooledJob]:
        """Every job that has left a trace. To start quickly, a job gets its row only once it has a process."""
        recorded = [
            SpooledJob(id, pid, spawned_at, msgspec.json.decode(outcome or b"null", type=Outcome | None), log or b"")
            for id, pid, spawned_at, outcome, log in self.db.execute("SELECT * FROM jobs").fetchall()
        ]
        named = {file.name.partition(".")[0] for folder in (self.logs, self.scratch) for file in folder.iterdir()}
        unrecorded = filter(is_id, named - {job.id for job in recorded})
        return recorded + [SpooledJob(id, None, None, None, b"") for id in unrecorded]

    def note_process(self, job_id: str, pid: int, spawned_at: float) -> None:
        self.write("REPLACE INTO jobs (pid, spawned_at, id) VALUES (?, ?, ?)", pid, spawned_at, job_id)

    def finish_job(self, job_id: str, outcome: Outcome, short_log: bytes) -> None:
        self.write(
            "REPLACE INTO jobs (outcome, log, id) VALUES (?, ?, ?)",
            msgspec.json.encode(outcome),
            short_log,
            job_id,
        )

    def forget_jobs(self, job_ids: list[str]) -> None:
        ids = msgspec.json.encode(job_ids).decode()
        self.write("DELETE FROM jobs WHERE id IN (SELECT value FROM json_each(?))", ids)

    def remember(self, key: str, value: object) -> None:
        """Keep a setting across restarts. Raises sqlite3.OperationalError on a full disk."""
        self.db.execute("INSERT OR REPLACE INTO memory VALUES (?, ?)", (key, msgspec.json.encode(value)))

    def recall(self, key: str, kind: type[T], default: T) -> T:
        row = self.db.execute("SELECT value FROM memory WHERE key = ?", (key,)).fetchone()
        return msgspec.json.decode(row[0], type=kind) if row else default

    def write(self, statement: str, *values: Any) -> None:
        """A write that the agent can do without: on a full disk it goes on from memory."""
        with contextlib.suppress(sqlite3.OperationalError):
            self.db.execute(statement, values)

    def close(self) -> None:
        self.db.close()
