"""What the agent remembers of each session, so that it can tell of one that did not outlive it."""

import contextlib
import sqlite3
from typing import Literal

from msgspec import Struct

from snippbot_agent.jobs.spool import Spool
from snippbot_agent.jobs.tree import end_stray_sessions

Kind = Literal["shell", "python"]
RESTARTED = "the agent restarted"
_KEY = "sessions"


class Record(Struct, omit_defaults=True):
    kind: Kind
    interpreter: str = ""
    id: str = ""  # empty until its first cell, and again after a reset
    pid: int | None = None  # while anything of it may be running
    fate: str = ""  # why it ended


def load(spool: Spool) -> dict[str, Record]:
    return spool.recall(_KEY, dict[str, Record], {})


def save(spool: Spool, records: dict[str, Record]) -> None:
    """Raises sqlite3.OperationalError on a full disk."""
    spool.remember(_KEY, records)


def save_if_possible(spool: Spool, records: dict[str, Record]) -> None:
    """For an ending: if it is not saved, the next run still finds the session ended."""
    with contextlib.suppress(sqlite3.OperationalError):
        save(spool, records)


async def end_left_over_sessions(spool: Spool) -> None:
    records = load(spool)
    if left_over := [record for record in records.values() if record.pid]:
        await end_stray_sessions({record.id: record.pid or 0 for record in left_over})
        for record in left_over:
            record.pid, record.fate = None, record.fate or RESTARTED
        save_if_possible(spool, records)
