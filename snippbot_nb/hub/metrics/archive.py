"""Moving beats from SQLite into Parquet files, merging small files, and pruning.

A file is written and synced under a name listed as litter. One transaction then lists it as a file and removes what
it replaces, so a crash at any point loses and repeats nothing.
"""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.protocol.names import new_id
from snippbot_agent.support.threads import spawn
from snippbot_nb.hub.database import Database
from snippbot_nb.hub.metrics.sources import Sources

SEAL_BEATS = 16_000
MERGE_FILES = 6
_BEHIND_BEATS = 8 * SEAL_BEATS
_FILE_CELLS = 16_000_000  # bounds the memory that one step takes
_RETRY_S = 60
log = logging.getLogger("snippbot")


class File(NamedTuple):
    name: str
    level: int
    first_ms: int
    last_ms: int
    cells: int


def files_between(db: sqlite3.Connection, since_ms: int, until_ms: int) -> list[File]:
    query = "SELECT * FROM files WHERE last_ms >= ? AND first_ms < ? ORDER BY first_ms"
    return [File(*row) for row in db.execute(query, (since_ms, until_ms))]


class Archive:
    def __init__(self, folder: Path, db: Database, sources: Sources) -> None:
        self._folder = folder
        self._db = db
        self._sources = sources
        self._unsealed = 0
        self._changing = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None

    @property
    def behind(self) -> bool:
        return self._unsealed > _BEHIND_BEATS

    async def load(self) -> None:
        await self._clear_litter()
        self.added(await self._db.read(lambda db: db.execute("SELECT count(*) FROM beats").fetchone()[0]))

    def added(self, beats: int) -> None:
        self._unsealed += beats
        if self._unsealed >= SEAL_BEATS and (not self._task or self._task.done()):
            self._task = spawn(self._catch_up())

    async def prune(self, before_ms: int) -> None:
        async with self._changing:
            old = await self._db.read(lambda db: files_between(db, 0, before_ms))
            # Whole files first, which makes room to rewrite the others.
            await self._replace([file for file in old if file.last_ms < before_ms], None)
            await self._db.give_back_space()
            for file in old:
                if file.last_ms >= before_ms:
                    await self._rewrite([file], file.level, before_ms)
            await self._replace([], None, f"time_ms < {before_ms}")

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _catch_up(self) -> None:
        while self._unsealed >= SEAL_BEATS:
            if not await self._tried(self._seal):
                return await asyncio.sleep(_RETRY_S)
            await self._tried(self._merge)
        return None

    async def _tried(self, step: Callable[[], Awaitable[None]]) -> bool:
        try:
            async with self._changing:
                await step()
        except (OSError, SnippbotError) as error:
            log.warning("Heartbeats cannot be compacted for now: %s", error)
            return False
        return True

    async def _merge(self) -> None:
        while files := await self._db.read(_worth_merging):
            await self._rewrite(files, files[0].level + 1)

    async def _seal(self) -> None:
        most = max(1, min(4 * SEAL_BEATS, _FILE_CELLS // len(self._sources.all_figures())))
        query = f"SELECT ifnull(max(id), 0) FROM (SELECT id FROM beats ORDER BY id LIMIT {most})"
        chosen = f"id <= {await self._db.read(lambda db: db.execute(query).fetchone()[0])}"
        figures = self._sources.all_figures()  # only now, so that it has every name that those beats use
        await self._replace([], await self._write(lambda db, path: _files().seal(db, path, chosen, figures)), chosen)

    async def _rewrite(self, files: Sequence[File], level: int, since_ms: int = 0) -> None:
        await self._replace(files, await self._write(lambda db, path: _files().merge(path, files, level, since_ms)))

    async def _write(self, write: Callable[[sqlite3.Connection, Path], File | None]) -> File | None:
        path = self._folder / f"{new_id()}.parquet"
        self._db.write("INSERT INTO litter VALUES (?)", path.name)
        await self._db.commit()
        try:
            return await self._db.read(lambda db: write(db, path))
        except Exception:
            await self._clear_litter()
            raise

    async def _replace(self, old: Sequence[File], new: File | None, beats: str = "0") -> None:
        """`new` takes the place of the `old` files, and of the beats that meet the SQL condition."""
        removed = await self._db.transact(partial(_swap, old, new, beats))
        self._unsealed -= removed
        await self._clear_litter()

    async def _clear_litter(self) -> None:
        names = await self._db.read(lambda db: [name for (name,) in db.execute("SELECT name FROM litter")])
        if names:
            await self._db.sync()  # or a power cut could bring back a list that names them
        for name in names:
            with contextlib.suppress(PermissionError):  # on Windows, while a query has it open
                await asyncio.to_thread((self._folder / name).unlink, missing_ok=True)
                self._db.write("DELETE FROM litter WHERE name = ?", name)


def _files() -> ModuleType:
    from snippbot_nb.hub.metrics import files

    return files


def _worth_merging(db: sqlite3.Connection) -> list[File]:
    for level in (0, 1):
        query = "SELECT * FROM files WHERE level = ? AND cells <= ? ORDER BY first_ms LIMIT ?"
        rows = db.execute(query, (level, _FILE_CELLS // MERGE_FILES, MERGE_FILES)).fetchall()
        if len(rows) == MERGE_FILES:
            return [File(*row) for row in rows]
    return []


def _swap(old: Sequence[File], new: File | None, beats: str, db: sqlite3.Connection) -> int:
    for file in old:
        db.execute("DELETE FROM files WHERE name = ?", [file.name])
        db.execute("INSERT INTO litter VALUES (?)", [file.name])
    if new:
        db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", new)
        db.execute("DELETE FROM litter WHERE name = ?", [new.name])
    return db.execute(f"DELETE FROM beats WHERE {beats}").rowcount
