"""Where some jobs stand, with identical outputs folded together. Every view draws one of these."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from snippbot_agent.protocol.errors import some_of
from snippbot_agent.protocol.lifecycle import EXIT_CANNOT_START
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.protocol.log import Channel
from snippbot_nb.client.job import Cursor, Job
from snippbot_nb.client.reprs.screen import Line, Screen, clean
from snippbot_nb.client.result import Result
from snippbot_nb.client.waiting import WAITING_FOR

Tone = Literal["good", "bad", "held", "busy", "idle"]
TEXT_CHANNELS = (Channel.STDOUT, Channel.STDERR)
_MOST_UNFOLDED = 12  # running devices drift in and out of step, so a few are not folded until they end
_LEAST_LINES = 3
_URGENCY = ("bad", "held", "busy", "good", "idle")


class Room(NamedTuple):
    """How much a view shows, over all devices."""

    lines: int
    characters: int
    blocks: int


LIVE = Room(lines=36, characters=12_000, blocks=24)
FINAL = Room(lines=1000, characters=200_000, blocks=60)


class Stage(NamedTuple):
    tone: Tone
    words: str
    note: str = ""


@dataclass
class Block:
    """The output of one job, or of several that printed the same and ended alike."""

    jobs: list[Job]
    stage: Stage
    lines: list[Line]
    earlier_lines: int

    @property
    def who(self) -> str:
        return some_of([job.device for job in self.jobs])

    @property
    def status(self) -> str:
        return " · ".join(filter(None, [self.stage.words, _time_taken(self.jobs)]))

    @property
    def omission(self) -> str:
        count = self.earlier_lines
        return f"… {count:,} earlier line{'s' * (count > 1)}, kept in the result" if count else ""


class Board:
    def __init__(self, jobs: Sequence[Job] = ()) -> None:
        self.jobs: list[Job] = []
        self._transcripts: dict[str, _Transcript] = {}
        self.update(jobs)

    def update(self, jobs: Sequence[Job]) -> None:
        """Take in what has arrived. A rolling change swaps its jobs as it goes."""
        self.jobs = list(jobs)
        height = max(50, min(FINAL.lines, 20 * FINAL.lines // max(1, len(jobs))))
        for job in jobs:
            if job.id not in self._transcripts:
                self._transcripts[job.id] = _Transcript(job, height, compared=len(jobs) > 1)
            self._transcripts[job.id].read()

    @property
    def done(self) -> bool:
        return all(self._transcripts[job.id].ended for job in self.jobs)

    def results(self) -> list[Result]:
        return [result for job in self.jobs if (result := self._transcripts[job.id].result) is not None]

    def tones(self) -> Counter[Tone]:
        return Counter(self._transcripts[job.id].stage.tone for job in self.jobs)

    def headline(self) -> str:
        tones, count = self.tones(), len(self.jobs)
        if self.done:
            progress = f"{tones['good']} of {count} succeeded" if tones["good"] < count else "all succeeded"
        else:
            progress = f"{sum(self._transcripts[job.id].ended for job in self.jobs)} of {count} done"
        parts = [f"{self.jobs[0].record.command} on {count} devices", progress]
        return " · ".join(parts + [f"{tones['bad']} failed"] * (tones["bad"] > 0))

    def blocks(self, room: Room) -> tuple[list[Block], int]:
        """The blocks that fit, in the fleet's order, and how many devices are left out."""
        groups: dict[Hashable, list[_Transcript]] = defaultdict(list)
        for job in self.jobs:
            transcript = self._transcripts[job.id]
            alone = transcript.stage.tone == "busy" and len(self.jobs) <= _MOST_UNFOLDED
            groups[job.id if alone else (transcript.stage, transcript.fingerprint())].append(transcript)
        shown = _choose(list(groups.values()), room.blocks)
        printing = max(1, sum(len(group[0].screen) > 0 for group in shown))
        blocks = []
        for first, *others in shown:
            height = max(_LEAST_LINES, room.lines // printing)
            lines = first.screen.tail(height, room.characters // printing, ended=first.ended)
            jobs = [each.job for each in (first, *others)]
            blocks.append(Block(jobs, first.stage, lines, len(first.screen) - len(lines)))
        return blocks, len(self.jobs) - sum(map(len, shown))


class _Transcript:
    def __init__(self, job: Job, height: int, *, compared: bool) -> None:
        self.job = job
        self.screen = Screen(height)
        self.ended = False
        self.result: Result | None = None
        self._cursor = Cursor(job)
        self._digests = {channel.value: hashlib.sha256() for channel in TEXT_CHANNELS if compared}

    def read(self) -> None:
        if self.ended:
            return
        ended = self.job.feed.done  # looked at first, so that no output can slip in behind it
        for channel, data in _batches(self._cursor):
            self.screen.write(channel, data)
            if self._digests:
                self._digests[channel].update(data)
        self.ended, self.stage = ended, stage_of(self.job)
        if ended and self.job.record.outcome:
            self.result = Result(self.job)

    def fingerprint(self) -> Hashable:
        return tuple(digest.digest() for digest in self._digests.values())


def _choose(groups: list[list[_Transcript]], most: int) -> list[list[_Transcript]]:
    """The largest few of each tone, so that failures cannot hide the rest; then failures before all else."""
    seen, ranks = Counter[Tone](), {}
    for number in sorted(range(len(groups)), key=lambda number: -len(groups[number])):
        tone = groups[number][0].stage.tone
        seen[tone] += 1
        ranks[number] = (seen[tone] > max(1, most // 10), _URGENCY.index(tone))
    return [groups[number] for number in sorted(sorted(ranks, key=ranks.__getitem__)[:most])]


def stage_of(job: Job) -> Stage:
    record, outcome = job.record, job.record.outcome
    if job.feed.failure:
        return Stage("bad", "unknown", clean(str(job.feed.failure), colour=False))
    if outcome:
        note = clean(outcome.error, colour=False)
        if outcome.dropped_bytes:
            note = f"{note} {outcome.dropped_bytes:,} bytes from the middle are missing: past the limit.".strip()
        if outcome.status == "success":
            return Stage("good", "exit 0", note)
        if outcome.status == "error":
            return Stage(
                "bad", "failed" if outcome.exit_code == EXIT_CANNOT_START else f"exit {outcome.exit_code}", note
            )
        words = "timed out" if outcome.status == "timeout" else outcome.status
        return Stage("held" if outcome.status == "cancelled" else "bad", words, note)
    if job.waiting:
        return Stage("held", WAITING_FOR[job.waiting] + ", to cancel" * record.cancel_requested)
    if record.cancel_requested:
        return Stage("held", "cancelling")
    return Stage("busy", "running") if job.feed.record else Stage("idle", "not started")


def format_duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _time_taken(jobs: Sequence[Job]) -> str:
    """By the slowest. Whole seconds while it runs, so that a quiet job redraws only once a second."""
    records = [job.record for job in jobs]
    if durations := [each.outcome.duration for each in records if each.outcome and each.outcome.duration is not None]:
        return format_duration(max(durations))
    starts = [each.started_at for each in records if each.started_at and not each.outcome]
    elapsed = int(jobs[0].hub.connection.hub_time() - min(starts)) if starts else 0
    return format_duration(elapsed).replace(".0 s", " s") if elapsed > 0 else ""


def _batches(cursor: Cursor) -> Iterator[tuple[int, bytes]]:
    """New text in large runs, since a screen's work is for each write rather than each byte."""
    channel, run = 0, bytearray()
    for piece in cursor.pieces():
        if piece.channel in TEXT_CHANNELS:
            if run and (piece.channel != channel or len(run) > 2 * MIB):
                yield channel, bytes(run)
                run.clear()
            channel = piece.channel
            run += piece.data
    if run:
        yield channel, bytes(run)
