"""The agent's state for one job, from its arrival until the hub has stored it."""

import asyncio
from collections.abc import Callable
from functools import cached_property

from snippbot_agent.jobs.job_log import JobLog
from snippbot_agent.protocol.lifecycle import EXIT_CANNOT_START, Outcome
from snippbot_agent.protocol.limits import KIB, OUTPUT_WINDOW_BYTES
from snippbot_agent.protocol.log import Channel
from snippbot_agent.support.pipe import Pipe


def disk_failure(error: Exception) -> Outcome:
    return Outcome(
        "error",
        EXIT_CANNOT_START,
        error=f"The device cannot write to its spool: {error}. Free some of its disk.",
    )


class Job:
    def __init__(self, job_id: str, log: JobLog, changed: Callable[["Job"], None]) -> None:
        self.id = job_id
        self.log = log
        self.outcome: Outcome | None = None
        self.task: asyncio.Task[Outcome] | None = None
        self.stopped_as: Outcome | None = None
        self.started: float | None = None  # on the agent's clock
        self.pipe: Pipe | None = None
        self.on_clear: list[Callable[[], object]] = []
        self.sent: int | None = None  # how much of the log the hub has; None when it is not listening
        self.announced: bool | None = None  # whether the hub was last told that it runs, or that it waits
        self.unwanted = False  # the hub has no use for its result
        self.stderr_tail = b""
        self._changed = changed

    @cached_property
    def inputs(self) -> asyncio.Queue[bytes]:
        return asyncio.Queue(maxsize=1000)

    @property
    def congested(self) -> bool:
        return self.sent is not None and self.log.size - self.sent > OUTPUT_WINDOW_BYTES

    def append(self, channel: Channel, data: bytes | memoryview) -> None:
        if self.outcome is None:
            if channel is Channel.STDERR:
                self.stderr_tail = (self.stderr_tail + data[-KIB:])[-KIB:]
            try:
                self.log.append(channel, data)
            except OSError as error:
                self.stop(disk_failure(error))
            self._changed(self)

    def stop(self, outcome: Outcome) -> None:
        """End the job as `outcome`. The first reason stands, and its clean-up is never interrupted."""
        if self.task and not self.stopped_as and not self.outcome:
            self.stopped_as = outcome
            self.task.cancel()

    def wake_producers(self) -> None:
        while self.on_clear and not self.congested:
            self.on_clear.pop()()
