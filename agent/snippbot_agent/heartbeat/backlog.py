"""Heartbeats on disk, until the hub has them.

A beat's time is the hub's, worked out from the clock that counts from boot. Those taken before a run's first login
have none yet, and get it then.
"""

import contextlib
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from snippbot_agent.heartbeat.figures import Figures
from snippbot_agent.jobs.spool import Spool
from snippbot_agent.protocol.messages import Beat
from snippbot_agent.protocol.metrics import BEATS_PER_MESSAGE
from snippbot_agent.support.system import system

KEPT_BEATS = 40_320  # a week's worth at the default interval; at a short one, a day's worth is kept
_KEY = "beat_clocks"


class Taken(NamedTuple):
    clock: float  # since boot
    time: float | None
    figures: Figures


class _Clocks(msgspec.Struct):
    last_login: float = 0  # on the hub's clock
    booted_at: dict[str, float] = {}  # on the device's own, for each boot that has undated beats


class Backlog:
    def __init__(self, spool: Spool, boot: str) -> None:
        self._spool = spool
        self._boot = boot
        self._clocks = spool.recall(_KEY, _Clocks, _Clocks())
        self._started = system.clock()

    def add(self, beat: Taken, interval_s: float) -> None:
        if beat.time is None and abs(self._clocks.booted_at.get(self._boot, 1e12) - _booted_at()) > 0.5:
            self._clocks.booted_at[self._boot] = _booted_at()  # after a jump, the newer is the better
            self._save()
        row = (self._boot, beat.clock, beat.time, msgspec.json.encode(beat.figures))
        self._spool.write("INSERT INTO beats (run_id, clock, time, figures) VALUES (?, ?, ?, ?)", *row)
        most = max(KEPT_BEATS, round(1.05 * 86400 / interval_s))
        self._spool.write("DELETE FROM beats WHERE id <= (SELECT max(id) FROM beats) - ?", most)

    def date(self, hub_time_at_boot: float) -> None:
        """Give a time to the beats that have none, and drop those whose time cannot be known."""
        dating = "UPDATE beats SET time = clock + ? WHERE time ISNULL AND run_id = ?"
        self._spool.write(dating, hub_time_at_boot, self._boot)
        # For an earlier boot there is only the device's own clock, less its present error. A clock that starts anew
        # at each boot puts the beats before the last login or after this run's start, and is not believed.
        for boot, booted_at in self._clocks.booted_at.items():
            start = booted_at + hub_time_at_boot - _booted_at()
            span = "SELECT min(clock) + ?1, max(clock) + ?1 FROM beats WHERE time ISNULL AND run_id = ?2"
            first, last = self._spool.db.execute(span, (start, boot)).fetchone()
            if first is not None and self._clocks.last_login <= first and last <= hub_time_at_boot + self._started:
                self._spool.write(dating, start, boot)
        self._spool.write("DELETE FROM beats WHERE time ISNULL")
        self._clocks = _Clocks(hub_time_at_boot + system.clock())
        self._save()

    def after(self, row: int) -> tuple[list[Beat], int]:
        """A message's worth of the beats after `row`, and the last one's row."""
        query = "SELECT id, time, figures FROM beats WHERE id > ? AND time > 0 ORDER BY id LIMIT ?"
        rows = self._spool.db.execute(query, (row, BEATS_PER_MESSAGE)).fetchall()
        return [Beat(at, msgspec.json.decode(figures)) for _, at, figures in rows], rows[-1][0] if rows else row

    def forget(self, through_row: int) -> bool:
        """Returns whether it is empty now, and so numbers its rows from the start again."""
        self._spool.write("DELETE FROM beats WHERE id <= ?", through_row)
        return not self._spool.db.execute("SELECT 1 FROM beats LIMIT 1").fetchone()

    def _save(self) -> None:
        with contextlib.suppress(sqlite3.OperationalError):
            self._spool.remember(_KEY, self._clocks)


def boot_id(run_id: str) -> str:
    """Names the clock that counts from boot. Where the system gives no name, each run counts as a boot."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return run_id


def _booted_at() -> float:
    return time.time() - system.clock()
