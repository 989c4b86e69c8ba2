"""What the hub knows of each device that sends heartbeats, and the caps that keep one from harming the rest."""

import logging
import sqlite3

from snippbot_agent.protocol.metrics import (
    FIGURES,
    SHORTEST_INTERVAL_S,
    TRACKED_AT_ONCE,
    TRACKED_IN_HISTORY,
    can_be_tracked,
)
from snippbot_nb.hub.database import Database
from snippbot_nb.hub.devices import Device

BEATS_PER_SECOND = 2 / SHORTEST_INTERVAL_S
LIVE_BURST = 100
BACKLOG_BURST = 1_000_000  # more than a day's worth at the shortest interval
_BUILT_IN = frozenset(FIGURES)
_NOTE_USE_EVERY_S = 600
Figures = dict[str, float | None]


class Allowance:
    """A token bucket."""

    __slots__ = ("_burst_s", "_spent_until")

    def __init__(self, burst: int) -> None:
        self._burst_s = burst / BEATS_PER_SECOND
        self._spent_until = 0.0

    def spend(self, beats: int, clock: float) -> bool:
        spent_until = max(self._spent_until, clock) + beats / BEATS_PER_SECOND
        if spent_until > clock + self._burst_s:
            return False
        self._spent_until = spent_until
        return True


class Source:
    __slots__ = ("backlog", "live", "number", "tracked", "warned")

    def __init__(self, number: int) -> None:
        self.number = number
        self.tracked: dict[str, float] = {}  # each name, and a time that no use of it is after
        self.live, self.backlog = Allowance(LIVE_BURST), Allowance(BACKLOG_BURST)
        self.warned = False


class Sources:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.by_id: dict[str, Source] = {}

    async def load(self) -> None:
        devices, tracked = await self._db.read(_read_all)
        self.by_id = {device_id: Source(number) for number, device_id in devices}
        by_number = {source.number: source for source in self.by_id.values()}
        for number, name, unused_after in tracked:
            by_number[number].tracked[name] = unused_after

    def of(self, device: Device) -> Source:
        if not (source := self.by_id.get(device.id)):
            source = self.by_id[device.id] = Source(len(self.by_id))
            self._db.write("INSERT INTO devices VALUES (?, ?)", source.number, device.id)
        return source

    def all_figures(self) -> list[str]:
        return [*FIGURES, *sorted({name for source in self.by_id.values() for name in source.tracked})]

    def within_caps(self, device: Device, figures: Figures, at: float) -> Figures:
        """`figures` without those that have a bad name, or are one too many."""
        if figures.keys() <= _BUILT_IN:
            return figures
        source = self.of(device)
        kept = {name: figures[name] for name in FIGURES if name in figures}
        offered = [name for name in figures if name not in _BUILT_IN][:TRACKED_AT_ONCE]
        kept |= {name: figures[name] for name in offered if self._note_use(source, name, at)}
        if len(kept) < len(figures) and not source.warned:
            source.warned = True
            logging.getLogger("snippbot").warning(
                "Some figures of %s are dropped: a bad name, more than %d at once, or more than %d in its history.",
                *(device.name, TRACKED_AT_ONCE, TRACKED_IN_HISTORY),
            )
        return kept

    def forget_unused(self, before: float) -> None:
        for source in self.by_id.values():
            source.tracked = {name: until for name, until in source.tracked.items() if until >= before}
        self._db.write("DELETE FROM tracked WHERE unused_after < ?", before)

    def _note_use(self, source: Source, name: str, at: float) -> bool:
        if name not in source.tracked and not (len(source.tracked) < TRACKED_IN_HISTORY and can_be_tracked(name)):
            return False
        if source.tracked.get(name, 0) < at:
            source.tracked[name] = until = at + _NOTE_USE_EVERY_S
            self._db.write("INSERT OR REPLACE INTO tracked VALUES (?, ?, ?)", source.number, name, until)
        return True


def _read_all(db: sqlite3.Connection) -> tuple[list[tuple[int, str]], list[tuple[int, str, float]]]:
    return db.execute("SELECT * FROM devices").fetchall(), db.execute("SELECT * FROM tracked").fetchall()
