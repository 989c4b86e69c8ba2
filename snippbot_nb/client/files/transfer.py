"""Running `put` or `get` on some devices, and trying again where a link drops."""

import asyncio
import contextlib
import sys
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.calls import Cancel, DeviceRecord
from snippbot_agent.protocol.errors import PipeBroken, SnippbotError
from snippbot_agent.protocol.lifecycle import EXIT_CANNOT_START, Outcome
from snippbot_agent.support.transfer.disk import printable
from snippbot_agent.support.transfer.line import EXIT_INTERRUPTED, Line
from snippbot_agent.support.transfer.messages import Summary
from snippbot_agent.support.wire import Outbox
from snippbot_nb.client import submission
from snippbot_nb.client.files.directions import Direction
from snippbot_nb.client.files.progress import ProgressBar
from snippbot_nb.client.job import Job, wait_for_output
from snippbot_nb.client.result import Result
from snippbot_nb.client.submission import Order
from snippbot_nb.client.waiting import WaitNotice

if TYPE_CHECKING:
    from snippbot_nb.client.hub import Hub

DEVICES_AT_ONCE = 32  # each has a thread and an open file here
FRUITLESS_ATTEMPTS = 4


def cancel_if_orphaned(job: Job, outbox: Outbox | None) -> bool:
    """Cancel a job whose pipe went with our own link to the hub. If it was sent again, it would wait for ever."""
    if outbox and not outbox.closed:
        return False
    job.hub.connection.start_call(Cancel([job.id]), patience_s=limits.DELIVERY_S)
    return True


@dataclass
class _Copy:
    """One device's part in a transfer, over all its attempts."""

    device: DeviceRecord
    line: Line | None = None
    most_bytes: int = 0
    fruitless: int = 0


class _Attempt:
    def __init__(self, copy: _Copy, job: Job, direction: Direction, arguments: dict[str, Any]) -> None:
        self.copy, self.job = copy, job
        self.line = copy.line = direction.line_type(job.pipe, job.hub.connection.loop)
        self.summary: Summary | None = None
        self.finished = False
        self.problem: Exception | None = None
        self._outbox = job.hub.connection.outbox
        self._lost_hub = False
        work = self._work(partial(direction.work, self.line, copy.device.name, arguments))
        self._working: Future[None] = asyncio.run_coroutine_threadsafe(work, job.hub.connection.loop)

    async def _work(self, work: "partial[Summary | None]") -> None:
        try:
            self.summary, self.finished = await self.line.run(work), True
        except PipeBroken:
            pass
        except Exception as error:
            self.problem = error
            self.line.stop()

    def watch(self) -> None:
        if not self._lost_hub and self.job.feed.record:
            self._lost_hub = cancel_if_orphaned(self.job, self._outbox)

    def join(self) -> None:
        """Wait until this end has let go of its files."""
        with contextlib.suppress(TimeoutError):
            self._working.result(limits.KILL_AFTER_S)

    def should_repeat(self) -> bool:
        outcome = self.job.record.outcome
        if self.problem or not outcome:
            return False
        cut_short = outcome.exit_code == EXIT_INTERRUPTED or outcome.status == "lost"
        if not cut_short and not (self._lost_hub and outcome.status == "cancelled"):
            return False
        copy, done = self.copy, self.line.done_bytes
        copy.fruitless = 0 if done > copy.most_bytes else copy.fruitless + 1
        copy.most_bytes = max(done, copy.most_bytes)
        return copy.fruitless < FRUITLESS_ATTEMPTS

    def result(self) -> Result:
        """The job's result, corrected by what this end knows: a device's word does not make a copy complete."""
        if self.problem and not isinstance(self.problem, SnippbotError):
            raise self.problem
        outcome = self.job.record.outcome
        complaint = str(self.problem or "") or (self.summary.complaint() if self.summary else "")
        if outcome and outcome.status == "success" and not self.finished:
            complaint = complaint or "The device ended the job before the copy was complete."
        if complaint:
            failure = Outcome("error", EXIT_CANNOT_START, outcome.duration if outcome else None, complaint)
            self.job.feed.record = msgspec.structs.replace(self.job.record, state="completed", outcome=failure)
        result = Result(self.job)
        if result.status is None:
            result.error = f"{result.device} went silent during the copy. When it is back, the same call resumes."
        if self.summary:
            result.data = self.summary.as_data()
        return result


class Transfer:
    def __init__(
        self, hub: "Hub", devices: Sequence[DeviceRecord], direction: Direction, order: Order, *, progress_bar: bool
    ) -> None:
        self._hub = hub
        self._direction = direction
        self._order = order
        self._copies = [_Copy(device) for device in devices]
        self._results: dict[str, Result] = {}
        self._attempts: list[_Attempt] = []
        self._bar = ProgressBar(direction.title, wanted=progress_bar)
        self._notice = WaitNotice()

    def run(self) -> list[Result]:
        waiting = deque(self._copies)
        with contextlib.closing(self._bar):
            while waiting:
                wave = [waiting.popleft() for _ in range(min(len(waiting), DEVICES_AT_ONCE))]
                for attempt in self._run_wave(wave):
                    if attempt.should_repeat():
                        waiting.append(attempt.copy)
                    else:
                        result = self._results[attempt.copy.device.id] = attempt.result()
                        if result.ok:
                            attempt.line.done_bytes = self._direction.total_bytes or attempt.line.total_bytes
            self._show()
        results = [self._results[copy.device.id] for copy in self._copies]
        _tell_left_out(results)
        return results

    def _run_wave(self, wave: list[_Copy]) -> list[_Attempt]:
        arguments = self._direction.arguments([copy.device.name for copy in wave])
        order = replace(self._order, args=arguments)
        if all(copy.line for copy in wave):  # they were there a moment ago
            order.queue_for_s = max(order.queue_for_s or 0, limits.DELIVERY_S)
        self._attempts = []
        try:
            devices = [copy.device for copy in wave]
            with submission.submitted(self._hub, devices, order, with_log=True, pipe=True) as jobs:
                for copy, job in zip(wave, jobs, strict=True):
                    self._attempts.append(_Attempt(copy, job, self._direction, arguments))
                wait_for_output(jobs, self._tick)
        except submission.REFUSALS as refusal:
            if len(wave) == len(self._copies):
                raise
            for attempt in self._attempts:  # the other devices' results must not be lost
                attempt.problem = refusal
        finally:
            for attempt in self._attempts:
                attempt.line.stop()
            for attempt in self._attempts:
                attempt.join()
        return self._attempts

    def _tick(self, jobs: Sequence[Job]) -> None:
        for attempt in self._attempts:
            attempt.watch()
        self._show()
        self._notice(jobs)

    def _show(self) -> None:
        lines = [copy.line for copy in self._copies if copy.line]
        total = self._direction.total_bytes * len(self._copies) or sum(line.total_bytes for line in lines)
        self._bar.show(sum(line.done_bytes for line in lines), total)


def _tell_left_out(results: Sequence[Result]) -> None:
    notes = {
        printable(str(note)[:1000]): None
        for result in results
        if result.ok and isinstance(result.data, dict) and isinstance(left_out := result.data.get("left_out"), list)
        for note in left_out
    }
    if notes:
        more = ", and more: see the result's data" if len(notes) > 5 else ""
        print(f"Left out: {', '.join(list(notes)[:5])}{more}.", file=sys.stderr)
