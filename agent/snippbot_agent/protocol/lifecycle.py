"""A job's states, and the one rule that decides its fate when its device logs in."""

from collections.abc import Container
from enum import Enum, auto
from typing import Annotated, Literal

from msgspec import Meta, Struct

State = Literal["pending", "in_progress", "completed"]
Status = Literal["success", "error", "timeout", "cancelled", "undelivered", "lost"]
# What an unfinished job waits for: its device to log in, a dropped link, a free slot, the hub's disk.
Waiting = Literal["device", "link", "slot", "disk"]

EXIT_CANNOT_START = -1
EXIT_TIMEOUT = -2

Size = Annotated[int, Meta(ge=0, le=2**53)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]


class Outcome(Struct, omit_defaults=True):
    """How a job ended."""

    status: Status
    exit_code: Annotated[int, Meta(ge=-(2**32), le=2**32)] | None = None
    duration: Seconds | None = None
    error: Annotated[str, Meta(max_length=8192)] = ""  # the cause, or a hint
    dropped_bytes: Size = 0  # output left out of the middle, past the limit
    offline: bool = False  # undelivered because the device was away


class JobRecord(Struct, omit_defaults=True):
    """One command on one device, as the hub knows it. Times are the hub's, in Unix seconds."""

    id: str
    device_id: str
    device: str
    command: str
    created_at: float
    user: str = ""
    label: str | None = None
    state: State = "pending"
    waiting: Waiting | None = None
    silent_since: float | None = None
    cancel_requested: bool = False
    started_at: float | None = None
    finished_at: float | None = None
    outcome: Outcome | None = None
    log_size: int = 0  # set on completion

    def claim(self, running_since: float | None) -> None:
        """The agent has the job; it runs, or waits for a slot."""
        if self.state != "completed":
            self.state = "in_progress"
            if self.started_at is None:
                self.started_at = running_since
            self.waiting = "slot" if self.started_at is None else None
            self.silent_since = None

    def complete(self, outcome: Outcome, log_size: int, now: float) -> None:
        """End the job. The first ending stands."""
        if self.state != "completed":
            self.state, self.outcome, self.log_size = "completed", outcome, log_size
            self.waiting = self.silent_since = None
            if self.started_at is None and outcome.duration is not None:
                self.started_at = now - outcome.duration
            ran_until = None if self.started_at is None else self.started_at + (outcome.duration or 0)
            self.finished_at = now if ran_until is None or outcome.duration is None else min(now, ran_until)


class Fate(Enum):
    RESUME = auto()
    RESEND = auto()
    LOST = auto()
    CANCELLED = auto()
    UNDELIVERED = auto()


def fate_at_login(
    job: JobRecord, *, sent_to_run: str, run: str, agent_has: Container[str], deadline: float, now: float
) -> Fate:
    """What becomes of a job that was committed to one run of an agent, now that `run` has logged in."""
    if job.id in agent_has:
        return Fate.RESUME
    # Only the run that was sent the job can vouch that it never arrived.
    if run != sent_to_run or job.state != "pending":
        return Fate.LOST
    if job.cancel_requested:
        return Fate.CANCELLED
    return Fate.RESEND if now < deadline else Fate.UNDELIVERED
