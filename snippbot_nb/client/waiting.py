"""Waiting for jobs in the caller's thread, where an interrupt lands and where printing reaches the right cell."""

import contextlib
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import some_of
from snippbot_nb.client.errors import HubUnavailable, WaitTimedOut
from snippbot_nb.client.feed import Feed

if TYPE_CHECKING:
    from snippbot_nb.client.job import Job

Progress = Callable[[Sequence["Job"]], None]
"""Called in the waiting thread, at most ten times a second."""

TICK_S = 0.1
_NOTICE_AFTER_S = 2
WAITING_FOR = {
    "device": "waiting for the device to come online",
    "link": "waiting for the device's link to come back",
    "slot": "waiting for a free slot on the device (max_concurrent_tasks)",
    "disk": "paused, because the hub's disk is full",
    "hub": "waiting for the hub to come back",
}


class WaitNotice:
    """The default progress: says on stderr, once, what a held-up job is waiting for."""

    def __init__(self) -> None:
        self._ticks = Counter[str]()

    def __call__(self, jobs: Sequence["Job"]) -> None:
        held_up: dict[str, list[str]] = {}
        for job in jobs:
            if reason := job.waiting:
                held_up.setdefault(reason, []).append(job.device)
        self._ticks = Counter({reason: self._ticks[reason] + 1 for reason in held_up})
        for why, names in held_up.items():
            if self._ticks[why] == round(_NOTICE_AFTER_S / TICK_S):
                print(f"{some_of(names, 3)}: {WAITING_FOR[why]}", file=sys.stderr, flush=True)


def changes(
    jobs: Sequence["Job"],
    settled: Callable[[Feed], bool],
    progress: Progress | None = None,
    timeout_s: float | None = None,
    *,
    every_change: bool = False,
) -> Iterator[None]:
    """Yields on each tick, or each change, until every job is `settled` or its device has been silent too long."""
    events: SimpleQueue[Feed] = SimpleQueue()

    def listen(feed: Feed) -> None:
        if (every_change and events.empty()) or settled(feed):
            events.put(feed)

    for job in jobs:
        job.feed.listeners.append(listen)
    try:
        unsettled = {job.feed: job for job in jobs if not settled(job.feed)}
        progress = progress or WaitNotice()
        deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
        next_tick = min(time.monotonic() + TICK_S, deadline)
        while unsettled:
            yield
            with contextlib.suppress(Empty):
                first = events.get(timeout=max(0, next_tick - time.monotonic()))
                for feed in filter(settled, [first, *(events.get() for _ in range(events.qsize()))]):
                    unsettled.pop(feed, None)
            if unsettled and time.monotonic() >= next_tick:
                if time.monotonic() >= deadline:
                    raise WaitTimedOut(f"After {timeout_s:g} s the job is still going. Wait again, or cancel it.")
                require_hub(jobs)
                if all(job.is_silent for job in unsettled.values()):
                    return
                progress(jobs)
                next_tick = min(time.monotonic() + TICK_S, deadline)
    finally:
        for job in jobs:
            job.feed.listeners.remove(listen)


def wait_until(
    jobs: Sequence["Job"],
    settled: Callable[[Feed], bool],
    progress: Progress | None = None,
    timeout_s: float | None = None,
) -> None:
    for _ in changes(jobs, settled, progress, timeout_s):
        pass
    for job in jobs:
        if job.feed.failure:
            raise job.feed.failure


def require_hub(jobs: Sequence["Job"]) -> None:
    from snippbot_nb.client.job import FleetJobs

    if problem := jobs[0].hub.connection.problem(limits.DELIVERY_S):
        if isinstance(problem, HubUnavailable):
            problem = HubUnavailable(f"{problem} A job that was sent goes on; hub.job({jobs[0].id!r}) finds it later.")
            problem.job = jobs[0] if len(jobs) == 1 else FleetJobs(jobs)
        raise problem


def is_done(feed: Feed) -> bool:
    return feed.done
