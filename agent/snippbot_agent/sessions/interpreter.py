"""A process that runs cell after cell, and how a cell is stopped without it."""

import asyncio
import contextlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from snippbot_agent.jobs.context import Exit
from snippbot_agent.jobs.process import report_survivors, start_process
from snippbot_agent.jobs.tree import JOB_VARIABLE, SESSION_VARIABLE, end_cell, end_tree
from snippbot_agent.protocol.limits import KILL_AFTER_S
from snippbot_agent.sessions.cell import Cell, Streams, streams_for
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import finish_within, spawn

_SIGNAL_EVERY_S = 0.1
_STOP_WITHIN_S = KILL_AFTER_S + 2
_LEAVE_WITHIN_S = 1
_NEVER_BLOCKS_BYTES = 512  # what even the smallest pipe holds


class Interpreter(ABC):
    children_grace_s: ClassVar[float] = 0
    """How long an interrupted cell has to end its own child processes."""

    def __init__(self, id: str, argv: Sequence[str], *, cwd: str, env: Mapping[str, str], stderr: int) -> None:
        self.id = id
        self.exit_code: int | None = None
        self.fate = ""  # why it ended, once it has or is about to
        self.has_started_a_cell = False
        self._started = False
        self._ending: Exit | None = None
        self._children: set[int] = set()  # forks that earlier cells left running
        self._changed = asyncio.Event()
        self._writing: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        (read_end, self._requests), (said, write_end) = os.pipe(), os.pipe()
        self._reader = system.PipeReader(said, self._on_output)
        try:
            self.process = start_process(
                argv,
                stdin=read_end,
                stdout=write_end,
                stderr=stderr,
                cwd=cwd,
                env={**env, JOB_VARIABLE: id, SESSION_VARIABLE: id},
            )
        except BaseException:
            os.close(self._requests)
            raise
        finally:
            os.close(read_end)
            os.close(write_end)
        self._born = time.monotonic()
        self.exited = spawn(self._watch())

    @abstractmethod
    def _submit(self, cell: Cell, streams: Streams) -> None:
        """Send the cell. The answers must lead to `_on_started`, then `_on_ended`."""

    @abstractmethod
    def _on_output(self, data: memoryview) -> None:
        """What the process writes outside any cell."""

    @abstractmethod
    def _interrupt(self) -> None:
        """Ask it to abandon its cell. Called again and again, and from any thread."""

    async def _recover(self) -> None:  # noqa: B027
        """Make sure that no interrupt is left over for the next cell."""

    def _nudge(self) -> None:
        self._interrupt()

    async def _wind_up(self, ending: Exit) -> Exit:
        """Runs after a cell has ended, while its streams are still read."""
        return ending

    async def run(self, cell: Cell) -> Exit:
        """If the process ends meanwhile, this gives its exit code and `fate` is set."""
        self._started, self._ending = False, None
        age_s, older = time.monotonic() - self._born, self._children
        async with streams_for(cell) as streams:
            self._submit(cell, streams)
            try:
                while not self._is_idle():
                    await self._next_change()
                if not self._ending:  # it may have answered just before it exited
                    for reader in streams.readers:
                        await reader.finish()
                return await self._wind_up(self._ending or Exit(self.exit_code or 0))
            except asyncio.CancelledError:
                try:
                    await finish_within(_STOP_WITHIN_S, self._stop_cell(streams, age_s, older))
                except TimeoutError:
                    fate = f"a cell did not stop within {_STOP_WITHIN_S:g} s of its cancel or timeout"
                    await self.close(fate, at_once=True)
                raise

    async def close(self, fate: str, *, at_once: bool = False) -> None:
        """End the process, and all that its cells left running."""
        self.fate = self.fate or fate
        self._closing = self._closing or spawn(self._close(at_once))
        await asyncio.shield(self._closing)

    async def hang_up(self) -> None:
        """With no more requests to come, the process exits in its own time."""
        if self._writing and self._writing.cancel():
            await asyncio.wait([self._writing])
        if self._requests >= 0:
            os.close(self._requests)
            self._requests = -1

    def _send(self, request: bytes) -> None:
        if self._requests < 0:
            return
        if len(request) <= _NEVER_BLOCKS_BYTES and (not self._writing or self._writing.done()):
            with contextlib.suppress(OSError):  # it has exited, which `_watch` reports
                os.write(self._requests, request)
        else:
            self._writing = spawn(self._write(request, after=self._writing))

    async def _write(self, request: bytes, after: asyncio.Task[None] | None) -> None:
        if after:
            await after
        await system.write_all(self._requests, request)

    def _on_started(self) -> None:
        self._started = self.has_started_a_cell = True
        self._changed.set()

    def _on_ended(self, ending: Exit) -> None:
        self._ending = self._ending or ending
        self._changed.set()

    def _is_idle(self) -> bool:
        return self._ending is not None or self.exit_code is not None

    async def _next_change(self, within_s: float | None = None) -> None:
        self._changed.clear()
        if within_s is None:
            await self._changed.wait()
        else:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(within_s):
                    await self._changed.wait()

    def _signal(self, number: int) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(OSError):
                os.kill(self.process.pid, number)

    def _interrupt_cell(self) -> None:
        if self._started and not self._is_idle():
            self._interrupt()

    async def _stop_cell(self, streams: Streams, age_s: float, older: set[int]) -> None:
        async def end_children() -> None:
            # The interrupt goes first, or a cell would take its child's death as the cue for its next line.
            job, leader = streams.job, self.process.pid
            survivors = await end_cell(job.id, self.id, leader, age_s=age_s, older=older, first=self._interrupt_cell)
            report_survivors(job, survivors)

        while not self._started and not self._is_idle():
            await self._next_change()
        ending: asyncio.Task[None] | None = None
        patient_until = time.monotonic() + self.children_grace_s
        while not self._is_idle():
            self._nudge()
            streams.let_some_through()
            if time.monotonic() >= patient_until and (not ending or ending.done()):
                ending = spawn(end_children())
            await self._next_change(_SIGNAL_EVERY_S)
        # From here on the session is safe, so a child that is slow to end must not run out its time.
        await self._recover()
        streams.stack.push_async_callback(end_children)
        if ending:
            streams.stack.push_async_callback(asyncio.wait, [ending])

    async def _watch(self) -> None:
        code = await system.wait_for_exit(self.process)
        await self._reader.finish()
        self.exit_code = system.exit_code_of(code)
        killed = "it was killed, perhaps for lack of memory" if code == -9 else f"it died of signal {-code}"
        self.fate = self.fate or (killed if code < 0 else f"it exited with {code}")
        self._changed.set()

    async def _close(self, at_once: bool) -> None:
        await self.hang_up()
        if at_once:
            self.process.kill()
        else:
            self._interrupt_cell()
            await asyncio.wait([self.exited], timeout=_LEAVE_WITHIN_S)
        await end_tree(self.id, self.process.pid)
        await asyncio.wait([self.exited], timeout=_LEAVE_WITHIN_S)
