"""SQLite, off the event loop.

One thread writes, in order, grouping what has gathered into one transaction. A commit survives the hub's death;
`sync` makes it survive a power cut too.
"""

import asyncio
import contextlib
import logging
import sqlite3
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import msgspec

from snippbot_agent.protocol.errors import LimitExceeded, SnippbotError, VersionMismatch
from snippbot_agent.support.system import system

AMONG = "IN (SELECT value FROM json_each(?))"
"""A condition on a list, passed through `as_json`, which may be longer than SQLite's limit on parameters."""

T = TypeVar("T")
_Statement = tuple[str, Sequence[Any]]
_Work = Callable[[sqlite3.Connection], Any]
_GATHER_S = 0.05
log = logging.getLogger("snippbot")


class Database:
    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        """`migrations[n]` is the script that takes the format from version n to n + 1."""
        self.path = path
        self._loop = asyncio.get_running_loop()
        self._gathered: list[_Statement] = []
        self._timer: asyncio.TimerHandle | None = None
        self._next_sync: asyncio.Task[None] | None = None
        self._sync_lock = asyncio.Lock()
        self._queue: SimpleQueue[tuple[list[_Statement], _Work | None, asyncio.Future[Any] | None] | None]
        self._queue = SimpleQueue()
        self._readers = ThreadPoolExecutor(4, "reader")
        self._reader = threading.local()
        self._writer = threading.Thread(target=self._write_all, args=[_open(path, migrations)], daemon=True)
        self._writer.start()

    def write(self, statement: str, *values: Any) -> None:
        """Commit this soon, before any later read or transaction. On a full disk it waits for room."""
        self._gathered.append((statement, values))
        self._timer = self._timer or self._loop.call_later(_GATHER_S, self._hand_over)

    def transact(self, work: Callable[[sqlite3.Connection], T]) -> asyncio.Future[T]:
        """Run `work` in a transaction on the writer's thread. If it raises, nothing of it is stored."""
        done: asyncio.Future[T] = self._loop.create_future()
        self._hand_over(work, done)
        return done

    async def commit(self) -> None:
        await self.transact(lambda db: None)

    async def sync(self) -> None:
        """Wait until all that was written so far is on the disk. Concurrent callers share one sync."""
        self._next_sync = self._next_sync or asyncio.create_task(self._sync())
        await asyncio.shield(self._next_sync)

    async def read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        """Run `query` on another thread; it sees all that was written so far."""
        with contextlib.suppress(LimitExceeded):
            await self.commit()
        return await self._loop.run_in_executor(self._readers, self._read, query)

    async def give_back_space(self) -> None:
        """Shrink the file after rows were deleted, in steps short enough to hold up no job."""

        def step(db: sqlite3.Connection) -> bool:
            db.executescript("PRAGMA incremental_vacuum(2000); PRAGMA wal_checkpoint(TRUNCATE);")
            return bool(db.execute("PRAGMA freelist_count").fetchone()[0])

        while await self.transact(step):
            pass

    async def close(self) -> None:
        with contextlib.suppress(LimitExceeded):
            await self.sync()
        self._readers.shutdown(wait=False, cancel_futures=True)
        self._queue.put(None)
        self._writer.join()

    async def _sync(self) -> None:
        async with self._sync_lock:
            self._next_sync = None
            await self.commit()
            try:
                await asyncio.to_thread(sync_file, Path(f"{self.path}-wal"))
            except OSError as error:
                raise _cannot_write(error) from None

    def _read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        if not hasattr(self._reader, "db"):
            self._reader.db = sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True, isolation_level=None)
        return query(self._reader.db)

    def _hand_over(self, work: _Work | None = None, done: asyncio.Future[Any] | None = None) -> None:
        if self._timer:
            self._timer.cancel()
        self._queue.put((self._gathered, work, done))
        self._gathered, self._timer = [], None

    def _write_all(self, db: sqlite3.Connection) -> None:
        unwritten: list[_Statement] = []
        while item := self._queue.get():
            statements, work, done = item
            unwritten += statements
            try:
                result, error = _transaction(db, unwritten, work), None
                unwritten = []
            except Exception as raised:
                full = isinstance(raised, sqlite3.OperationalError | OSError)
                result, error = None, _cannot_write(raised) if full else raised
            if done:
                self._loop.call_soon_threadsafe(_settle, done, result, error)
        db.close()


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def sync_file(path: Path) -> None:
    with open(path, "r+b", buffering=0) as file:
        system.sync(file.fileno())


def _transaction(db: sqlite3.Connection, statements: list[_Statement], work: _Work | None) -> Any:
    if not statements and not work:
        return None
    with db:
        db.execute("BEGIN")
        for statement, values in statements:
            try:
                db.execute(statement, values)
            except (sqlite3.IntegrityError, sqlite3.ProgrammingError, OverflowError, UnicodeError):
                log.exception("Dropped a write that can never succeed, so that it blocks no other")
        return work(db) if work else None


def _settle(done: asyncio.Future[Any], result: Any, error: Exception | None) -> None:
    if not done.cancelled():
        done.set_exception(error) if error else done.set_result(result)


def _cannot_write(error: Exception) -> LimitExceeded:
    return LimitExceeded(f"The hub cannot write to its disk: {error}. Free some space; nothing stored is damaged.")


def _open(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    try:
        db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise VersionMismatch(f"{path} was written by a newer snippbot-nb. Install that version again.")
        db.executescript(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "PRAGMA fullfsync = ON; PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432;"
        )
        for number, script in enumerate(migrations[version:], version + 1):
            db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
        db.execute("SELECT 1 FROM sqlite_master")  # opens the WAL file, which `sync` needs
    except sqlite3.Error as error:
        raise SnippbotError(f"Cannot open {path}: {error}. Free some disk space, or restore a backup.") from None
    return db
