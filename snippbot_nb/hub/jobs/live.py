"""Jobs in the hub's memory, and the clients that follow them."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from snippbot_agent.protocol.calls import JobUpdate
from snippbot_agent.protocol.frames import Kind, encode_chunk
from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.limits import CHUNK_BYTES, MIB
from snippbot_agent.protocol.schema import size_of
from snippbot_agent.support.threads import spawn
from snippbot_agent.support.wire import Outbox
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.jobs.log_file import LogFile

_CLIENT_QUEUE_BYTES = 4 * MIB


@dataclass
class Request:
    """What the jobs of one submission share."""

    command: str
    user: str
    label: str | None
    created_at: float
    deadline: float  # by when a job must have reached its agent
    timeout_ms: int | None
    pipe_window: int
    args: dict[str, Any] = field(repr=False)  # with the secret ones, for as long as some job needs them
    withheld: list[str]
    number: int = 0
    pending_jobs: int = 0

    @cached_property
    def size(self) -> int:
        return size_of(self.args)


class LiveJob:
    def __init__(self, number: int, record: JobRecord, request: Request, device: Device, log: LogFile) -> None:
        self.number = number
        self.record = record
        self.request = request
        self.device = device
        self.log = log
        self.run_id: str | None = None
        self.held = False  # certainly never sent
        self.expiry: asyncio.TimerHandle | None = None
        self.followers: dict[Watcher, Follower] = {}
        self.pipe_owner: Watcher | None = None
        self.pipe_in_use = False

    def publish(self) -> None:
        for follower in list(self.followers.values()):
            follower.send_update()


class Watcher:
    """A client's socket, as jobs see it."""

    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self.following: dict[str, Follower] = {}
        self.pipes: dict[str, LiveJob] = {}
        self.catching_up = asyncio.Lock()  # one block in memory at a time, however many jobs it follows

    def follow(self, job: LiveJob, offset: int | None) -> "Follower":
        # Calls are served side by side, so a wish for changes alone may land after a later wish for output.
        if offset is None and (follower := self.following.get(job.record.id)):
            return follower
        self.unfollow([job.record.id])
        follower = Follower(self, job, offset)
        if not self.outbox.closed:
            self.following[job.record.id] = job.followers[self] = follower
        return follower

    def unfollow(self, job_ids: Iterable[str]) -> None:
        for job_id in job_ids:
            if follower := self.following.pop(job_id, None):
                follower.offset = None
                del follower.job.followers[self]


class Follower:
    """One client's place in one job's log. A slow client falls behind alone, and catches up from the file."""

    def __init__(self, watcher: Watcher, job: LiveJob, offset: int | None) -> None:
        self.job = job
        self.offset = offset  # None when it wants no output
        self._watcher = watcher
        self._behind = False

    def send_update(self) -> None:
        job, short = self.job, b""
        if self.offset == 0 and job.log.short:
            short, self.offset = job.log.short, job.log.size
        job.record.device = job.device.name
        self._watcher.outbox.send(JobUpdate(job.record, short))
        self._go_on()

    def on_output(self, offset: int, size: int, frame: bytes) -> None:
        outbox = self._watcher.outbox
        if offset == self.offset and not self._behind and outbox.queued_bytes < _CLIENT_QUEUE_BYTES:
            outbox.send_frame(frame, bulk=True)
            self.offset += size
        else:
            self._go_on()

    def _go_on(self) -> None:
        if self._behind:
            return
        if self.offset is not None and self.offset < self.job.log.size:
            self._behind = True
            spawn(self._catch_up())
        elif self.job.record.state == "completed" and self._watcher.following.get(self.job.record.id) is self:
            self._watcher.unfollow([self.job.record.id])

    async def _catch_up(self) -> None:
        outbox, record = self._watcher.outbox, self.job.record
        while (offset := self.offset) is not None and offset < self.job.log.size and not outbox.closed:
            async with self._watcher.catching_up:
                await outbox.room(_CLIENT_QUEUE_BYTES)
                data = await self.job.log.read(offset, 2 * CHUNK_BYTES)
            if self.offset != offset:
                continue
            if data:
                outbox.send_frame(encode_chunk(Kind.OUTPUT, record.id, offset, data), bulk=True)
                self.offset = offset + len(data)
            else:  # pruned, or deleted by hand: say that the rest is missing
                self.offset = None
                if record.outcome:
                    outcome = replace(record.outcome, dropped_bytes=record.log_size - offset)
                    outbox.send(JobUpdate(replace(record, outcome=outcome, log_size=offset)))
        self._behind = False
        if record.state == "completed" and not outbox.closed:
            self._go_on()
