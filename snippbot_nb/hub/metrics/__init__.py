"""Heartbeats, stored and queried.

They gather in SQLite, and are sealed into Parquet files. The modules that need numpy and pyarrow are imported on
first use, and off the event loop.
"""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from snippbot_agent.protocol.errors import NotFound, suggest
from snippbot_agent.protocol.messages import Heartbeat
from snippbot_agent.protocol.metrics import BEATS_PER_MESSAGE, FIGURES, TRACKED_AT_ONCE, QueryMetrics, can_be_tracked
from snippbot_agent.support.files import private_folder
from snippbot_nb.hub.database import Database, as_json
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.disk import Disk
from snippbot_nb.hub.metrics.archive import Archive
from snippbot_nb.hub.metrics.sources import Figures, Sources
from snippbot_nb.hub.metrics.tables import MIGRATIONS

_GATHER_S = 0.25
_CLOCK_SLACK_S = 2.0
# One statement for many beats, so that the writer's thread does not contend for Python's lock at each.
_INSERT = """INSERT INTO beats (device, time_ms, figures)
    SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]') FROM json_each(?)"""


class Metrics:
    def __init__(self, folder: Path, disk: Disk) -> None:
        self._folder = private_folder(folder)
        self._disk = disk
        self._db = Database(folder / "metrics.db", MIGRATIONS)
        self._sources = Sources(self._db)
        self._archive = Archive(folder, self._db, self._sources)
        self._gathered: list[tuple[int, int, Figures]] = []
        self._queries = asyncio.Semaphore(3)  # one of the database's readers is left for sealing

    async def load(self) -> None:
        await self._sources.load()
        await self._archive.load()

    def record(self, device: Device, heartbeat: Heartbeat) -> bool:
        """Returns whether it was taken. If not, the agent keeps its beats, and offers them again later."""
        source, now, beats = self._sources.of(device), time.time(), heartbeat.beats
        allowance = source.backlog if heartbeat.backlog else source.live
        if len(beats) > BEATS_PER_MESSAGE or (heartbeat.backlog and (self._archive.behind or self._disk.low)):
            return False
        if not allowance.spend(len(beats), time.monotonic()):
            return False
        for beat in beats:
            at = beat.time
            if not 0 < at < now + _CLOCK_SLACK_S:
                if heartbeat.backlog:
                    continue
                at = now
            figures = self._sources.within_caps(device, beat.figures, at)
            if not heartbeat.backlog:
                device.figures = figures
            if self._disk.low:
                return False
            if not self._gathered:
                asyncio.get_running_loop().call_later(_GATHER_S, self._write)
            self._gathered.append((source.number, int(at * 1000), figures))
        return True

    async def query(self, devices: Sequence[Device], call: QueryMetrics) -> memoryview:
        """The reply to `call`, for these devices."""
        sources = [(device, self._sources.of(device)) for device in devices]
        tracked = {name for device, source in sources for name in (*source.tracked, *_said_to_track(device))}
        known = [*FIGURES, *sorted(tracked)]
        for name in set(call.columns or ()) - {"time", "device", *known}:
            raise NotFound(f"These devices have no figure named {name!r}. {suggest(name, known)}")
        wanted = known if call.columns is None else [name for name in dict.fromkeys(call.columns) if name in known]
        chosen = [(source.number, device.name, call.spans.get(device.id)) for device, source in sources]
        self._write()
        async with self._queries:
            return await self._db.read(partial(_answer, self._folder, chosen, wanted, call))

    async def prune(self, before: float) -> None:
        self._write()
        await self._archive.prune(int(min(before, time.time() + _CLOCK_SLACK_S) * 1000))
        self._sources.forget_unused(before)
        await self._db.give_back_space()

    async def close(self) -> None:
        self._write()
        self._archive.close()
        await self._db.close()

    def _write(self) -> None:
        if self._gathered:
            self._db.write(_INSERT, as_json(self._gathered))
            self._archive.added(len(self._gathered))
            self._gathered = []


def _said_to_track(device: Device) -> list[str]:
    """So that a figure has a column as soon as it is tracked."""
    names = device.details.facts.get("tracked")
    return (
        [n for n in names[:TRACKED_AT_ONCE] if isinstance(n, str) and can_be_tracked(n)] if type(names) is list else []
    )


def _answer(folder: Path, chosen: Any, figures: list[str], call: QueryMetrics, db: sqlite3.Connection) -> memoryview:
    from snippbot_nb.hub.metrics.query import answer

    return answer(db, folder, chosen, figures, call)
