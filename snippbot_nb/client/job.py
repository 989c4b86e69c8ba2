"""Jobs that are under way: on one device, and on a fleet."""

import asyncio
import codecs
import contextlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.calls import Cancel, SendInput
from snippbot_agent.protocol.errors import some_of
from snippbot_agent.protocol.lifecycle import JobRecord, State
from snippbot_agent.protocol.log import Channel, LogParser, Piece
from snippbot_agent.support.pipe import Pipe
from snippbot_nb.client import waiting
from snippbot_nb.client.by_device import ByDevice
from snippbot_nb.client.errors import DeviceOffline, HubUnavailable, WaitTimedOut
from snippbot_nb.client.feed import Feed
from snippbot_nb.client.result import FleetResults, Result
from snippbot_nb.client.shown import Shown
from snippbot_nb.client.times import Duration, seconds
from snippbot_nb.client.waiting import Progress

if TYPE_CHECKING:
    from snippbot_nb.client.hub import Hub

_CANCEL_PATIENCE_S = limits.KILL_AFTER_S + 4


class Output(str):
    """A piece of a job's output, as it arrived: not always a whole line."""

    device: str
    stream: Literal["stdout", "stderr"]


class Cursor:
    """One reader's place in a job's log."""

    def __init__(self, job: "Job") -> None:
        self._job = job
        self._offset = 0
        self._parser = LogParser()
        self._decoders = {
            channel.value: codecs.getincrementaldecoder("utf-8")("replace")
            for channel in (Channel.STDOUT, Channel.STDERR)
        }

    def pieces(self) -> Iterator[Piece]:
        """What has arrived since the last call, on every channel, as bytes."""
        for block in self._job.feed.blocks(self._offset):
            self._offset += len(block)
            yield from self._parser.feed(block)

    def text(self, *, final: bool = False) -> Iterator[Output]:
        """The same for stdout and stderr, as text. A character that was split in two waits for its other half."""
        endings = [Piece(channel, memoryview(b""), True) for channel in self._decoders if final]
        for pieces, last in ((self.pieces(), False), (endings, True)):
            for piece in pieces:
                if piece.channel in self._decoders and (text := self._decoders[piece.channel].decode(piece.data, last)):
                    output = Output(text)
                    output.device = self._job.device
                    output.stream = "stdout" if piece.channel == Channel.STDOUT else "stderr"
                    yield output


class Job(Shown):
    """One command on one device. It goes on whatever becomes of this object, this kernel or the hub."""

    def __init__(self, hub: "Hub", feed: Feed, provisional: JobRecord) -> None:
        self.hub = hub
        self.feed = feed
        self.id = feed.id
        self._provisional = provisional

    @property
    def record(self) -> JobRecord:
        return self.feed.record or self._provisional

    @property
    def device(self) -> str:
        return self.record.device

    @property
    def label(self) -> str | None:
        return self.record.label

    @property
    def state(self) -> State:
        """`pending`, `in_progress` or `completed`."""
        return self.record.state

    @property
    def waiting(self) -> str | None:
        """What holds it up, if anything: `device`, `link`, `slot`, `disk` or `hub`."""
        return self.record.waiting if self.hub.connection.outbox or self.feed.done else "hub"

    @property
    def is_silent(self) -> bool:
        """Whether its device has been out of touch for longer than a blocking call waits."""
        since = self.record.silent_since
        return (
            since is not None
            and self.hub.connection.hub_time() > max(since, self.record.created_at) + limits.DELIVERY_S
        )

    @property
    def pipe(self) -> Pipe:
        """For a job started with `pipe=True`. Use it on the background loop, through `client.loop.run`."""
        assert self.feed.pipe, "the job was started without a pipe"
        return self.feed.pipe

    def wait(self, timeout: Duration | None = None, *, check: bool = True, progress: Progress | None = None) -> Result:
        """Its Result. Neither `timeout` nor an interrupt stops the job; they only stop the waiting."""
        wait_for_output([self], progress, timeout)
        return self.result(check=check)

    def result(self, *, check: bool) -> Result:
        """The Result of a job that has been waited for."""
        outcome = self.record.outcome
        if not outcome or outcome.offline:
            raise DeviceOffline(outcome.error if outcome else self.silence_message(), self)
        return Result(self).check() if check else Result(self)

    def stream(self) -> Iterator[Output]:
        """Its output from the start, then live until it ends. Print each piece with `end=""`."""
        yield from _stream([self])
        self.result(check=False)

    def cancel(self) -> None:
        """Stop it, and wait until it has. If the device is away, raises DeviceOffline; it is told when it is back."""
        cancel_all([self])

    def send(self, data: str | bytes) -> None:
        """Type into a job that was started with `pty=True`. End a line with a newline."""
        self.hub.connection.call_raw(SendInput(self.id, data.encode() if isinstance(data, str) else data))

    def silence_message(self) -> str:
        return (
            f"{self.device} has been silent for over {limits.DELIVERY_S:g} s. The job may still be running; "
            f"hub.job({self.id!r}) or `%remote attach {self.id}` picks it up again."
        )

    def __await__(self) -> Generator[Any, None, Result]:
        yield from _wait_without_blocking([self]).__await__()
        return self.result(check=True)

    def __repr__(self) -> str:
        record = self.record
        stage = record.outcome.status if record.outcome else waiting.WAITING_FOR.get(self.waiting or "", record.state)
        return f"<Job {self.id}: {record.command} on {record.device}, {stage}>"


class FleetJobs(Shown, ByDevice[Job]):
    """Each device's Job, by name."""

    # By identity, unlike a Mapping: asyncio.gather hashes what it awaits.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, jobs: Iterable[Job]) -> None:
        super().__init__({job.device: job for job in jobs})

    @property
    def state(self) -> State:
        states = {job.state for job in self._entries.values()}
        return states.pop() if len(states) == 1 else "in_progress"

    def wait(
        self, timeout: Duration | None = None, *, check: bool = True, progress: Progress | None = None
    ) -> FleetResults:
        wait_for_output(list(self._entries.values()), progress, timeout)
        return self.results(check=check)

    def results(self, *, check: bool) -> FleetResults:
        """The results of jobs that have been waited for."""
        results = FleetResults(map(Result, self._entries.values()))
        return results.check() if check else results

    def stream(self) -> Iterator[Output]:
        """Every device's output as it arrives; each piece has a `.device`."""
        return _stream(list(self._entries.values()))

    def cancel(self) -> None:
        cancel_all(list(self._entries.values()))

    def __await__(self) -> Generator[Any, None, FleetResults]:
        yield from _wait_without_blocking(list(self._entries.values())).__await__()
        return self.results(check=True)

    def __repr__(self) -> str:
        return f"<FleetJobs: {sum(job.state == 'completed' for job in self.values())} of {len(self)} completed>"


def want_output(jobs: Sequence[Job]) -> None:
    """Start fetching these jobs' logs. Until someone asks, a started job's output stays on the hub."""
    if feeds := [job.feed for job in jobs if not job.feed.wants_log]:
        for feed in feeds:
            feed.wants_log = True
        jobs[0].hub.connection.follow(feeds)


def wait_for_output(jobs: Sequence[Job], progress: Progress | None, timeout: Duration | None = None) -> None:
    want_output(jobs)
    waiting.wait_until(jobs, waiting.is_done, progress, None if timeout is None else seconds(timeout, "timeout"))


def cancel_all(jobs: Sequence[Job]) -> None:
    if not (jobs := [job for job in jobs if job.state != "completed"]):
        return
    whole = jobs[0] if len(jobs) == 1 else FleetJobs(jobs)
    # It waits for the hub for as long as this process lives, even after we stop waiting for it.
    reply = jobs[0].hub.connection.start_call(Cancel([job.id for job in jobs]), patience_s=float("inf"))
    try:
        unreached = set(msgspec.json.decode(reply.result(_CANCEL_PATIENCE_S)))
    except TimeoutError:
        error = HubUnavailable(
            "The hub cannot be reached. The cancel will be sent when it is back, if Python still runs."
        )
        error.job = whole
        raise error from None
    reached = [job for job in jobs if job.device not in unreached and job.feed.record]
    with contextlib.suppress(WaitTimedOut):
        waiting.wait_until(reached, _has_ended, lambda _: None, _CANCEL_PATIENCE_S)
    if away := sorted(unreached | {job.device for job in reached if job.state != "completed"}):
        raise DeviceOffline(
            f"The cancel has not reached {some_of(away, 5)} yet. The hub will deliver it on reconnection.", whole
        )


def _has_ended(feed: Feed) -> bool:
    return bool(feed.failure or (feed.record and feed.record.state == "completed"))


def _stream(jobs: Sequence[Job]) -> Iterator[Output]:
    want_output(jobs)
    cursors = [Cursor(job) for job in jobs]
    for _ in waiting.changes(jobs, waiting.is_done, every_change=True):
        for cursor in cursors:
            yield from cursor.text()
    for job, cursor in zip(jobs, cursors, strict=True):
        yield from cursor.text(final=True)
        if job.feed.failure:
            raise job.feed.failure


async def _wait_without_blocking(jobs: Sequence[Job]) -> None:
    want_output(jobs)
    loop = asyncio.get_running_loop()
    for job in jobs:
        done = loop.create_future()

        def listen(feed: Feed, done: asyncio.Future[None] = done) -> None:
            if feed.done and not loop.is_closed():
                loop.call_soon_threadsafe(done.cancel)

        job.feed.listeners.append(listen)
        try:
            while not job.feed.done and not job.is_silent:
                # In slices, since a notebook's top-level await notices an interrupt only when its loop wakes.
                await asyncio.wait([done], timeout=waiting.TICK_S)
                waiting.require_hub(jobs)
        finally:
            job.feed.listeners.remove(listen)
        if job.feed.failure:
            raise job.feed.failure
