"""The device's sessions, by name."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil

from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.context import Exit
from snippbot_agent.protocol.errors import CommandError, suggest
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.protocol.names import new_id
from snippbot_agent.sessions import records
from snippbot_agent.sessions.cell import Cell
from snippbot_agent.sessions.interpreter import Interpreter
from snippbot_agent.sessions.records import Record
from snippbot_agent.support.threads import spawn

MOST_SESSIONS = 32


def lane_of(name: str) -> str | None:
    return f"session {name.strip()}" if name.strip() else None


@dataclass
class _Running:
    interpreter: Interpreter
    last_used: float
    cells: int = 0
    job_id: str | None = None


class Roster:
    """A session that has ended refuses every cell until it is reset or closed, so that none runs in a fresh one."""

    def __init__(self, device: DeviceContext) -> None:
        self._device = device
        self._records = records.load(device.spool)
        self._running: dict[str, _Running] = {}

    @property
    def in_use(self) -> bool:
        return bool(self._running)

    def python_of(self, name: str) -> str:
        record = self._records.get(name)
        return record.interpreter if record and record.kind == "python" else ""

    async def run(self, name: str, wanted: Record, cell: Cell, start: Callable[[str], Interpreter]) -> Exit:
        """Run the cell in the named session. If there is none, `start(id)` makes one as `wanted` describes."""
        self._check(name, wanted)
        session = self._running.get(name) or self._start(name, wanted, start)
        interpreter, record = session.interpreter, self._records[name]
        session.job_id = cell.job.id
        session.cells += 1
        try:
            ending = await interpreter.run(cell)
        except asyncio.CancelledError:
            if interpreter.fate:
                cell.job.print(self._obituary(name, interpreter.fate), stderr=True)
            raise
        finally:
            session.job_id, session.last_used = None, self._device.clock()
            if not interpreter.has_started_a_cell:  # so there is nothing in it to miss
                await interpreter.close("")
                self._forget(name, record)
        if interpreter.fate:
            await interpreter.close("")
            ending.hint = self._obituary(name, interpreter.fate)
        return ending

    def rows(self) -> list[dict[str, Any]]:
        return [self._row(name, record) for name, record in sorted(self._records.items())]

    async def end(self, name: str, *, keep_interpreter: bool) -> None:
        """End it now, and free its name once the cells that were already waiting have been refused."""
        if name not in self._records and not keep_interpreter:
            raise CommandError(f"There is no session {name!r}. {suggest(name, self._records)}")
        fate = "it was reset" if keep_interpreter else "it was closed"
        closing = spawn(self._running[name].interpreter.close(fate)) if name in self._running else None
        async with self._device.lane(lane_of(name) or ""):
            if closing:
                await asyncio.shield(closing)
            if name in self._running:  # a waiting cell has started it since
                await self._running[name].interpreter.close(fate)
            if record := self._records.get(name):
                self._forget(name, record)
                if keep_interpreter and record.kind == "python":
                    self._records[name] = Record(record.kind, record.interpreter)
                    self._save()

    async def close(self) -> None:
        endings = [self._bury(name, each.interpreter, records.RESTARTED) for name, each in self._running.items()]
        await asyncio.gather(*endings)

    def _check(self, name: str, wanted: Record) -> None:
        record = self._records.get(name)
        if not record or not record.id:
            return
        if fate := self._fate(name):
            raise CommandError(f"This cell did not run. {self._obituary(name, fate)}")
        if record.kind != wanted.kind:
            raise CommandError(f"{name!r} is a {record.kind} session. Give the {wanted.kind} session another name.")
        if record.interpreter != wanted.interpreter:
            raise CommandError(
                f"The session {name!r} runs {record.interpreter}, not {wanted.interpreter}. "
                "Close it first, or use another name."
            )

    def _start(self, name: str, record: Record, start: Callable[[str], Interpreter]) -> _Running:
        if len(self._running) >= MOST_SESSIONS:
            raise CommandError(
                f"This device has {MOST_SESSIONS} open sessions, which is the limit. "
                "sessions() lists them, and close_session(name) ends one."
            )
        interpreter = start(new_id())
        record.id, record.pid = interpreter.id, interpreter.process.pid
        try:
            records.save(self._device.spool, {**self._records, name: record})
        except sqlite3.OperationalError as error:
            spawn(interpreter.close(""))
            raise CommandError(f"The device cannot record the session: {error}. Free some of its disk.") from None
        self._records[name] = record
        self._running[name] = _Running(interpreter, self._device.clock())
        interpreter.exited.add_done_callback(lambda task: task.cancelled() or spawn(self._bury(name, interpreter, "")))
        return self._running[name]

    async def _bury(self, name: str, interpreter: Interpreter, fate: str) -> None:
        await interpreter.close(fate)
        if (record := self._records.get(name)) and record.id == interpreter.id:
            record.pid, record.fate = None, interpreter.fate
            self._running.pop(name, None)
            self._save()

    def _forget(self, name: str, record: Record) -> None:
        if self._records.get(name) is record:
            del self._records[name]
            self._running.pop(name, None)
            self._save()

    def _save(self) -> None:
        records.save_if_possible(self._device.spool, self._records)

    def _fate(self, name: str) -> str:
        record = self._records[name]
        if name in self._running:
            return self._running[name].interpreter.fate
        return record.fate or (records.RESTARTED if record.id else "")

    def _obituary(self, name: str, fate: str) -> str:
        return (
            f"The session {name!r} has ended, and all that it held is gone: {fate}. To start afresh, "
            f"call reset_session({name!r}) on the device or run `%remote reset_session --on DEVICE --session {name}`."
        )

    def _row(self, name: str, record: Record) -> dict[str, Any]:
        fate = self._fate(name)
        session = None if fate else self._running.get(name)
        state = "ended" if fate else "fresh" if not session else "busy" if session.job_id else "idle"
        row: dict[str, Any] = {"name": name, "kind": record.kind, "state": state, "interpreter": record.interpreter}
        row |= dict.fromkeys(["cwd", "cells", "idle_seconds", "memory_mb", "pid", "job"]) | {"why_ended": fate}
        if session:
            idle_s = 0 if session.job_id else round(self._device.clock() - session.last_used, 1)
            row |= {"cells": session.cells, "idle_seconds": idle_s, "pid": record.pid, "job": session.job_id}
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(record.pid)
                row |= {"memory_mb": round(process.memory_info().rss / MIB, 1), "cwd": process.cwd()}
        return row
