"""What a device and a fleet can do with any command. `features` builds the rest on these."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from snippbot_agent.protocol.calls import DeviceRecord, ListCommands, ListDevices
from snippbot_agent.protocol.errors import InvalidInput, NotFound
from snippbot_agent.protocol.lifecycle import JobRecord, Outcome
from snippbot_agent.protocol.limits import DEFAULT_TIMEOUT_S
from snippbot_agent.protocol.names import new_id
from snippbot_agent.protocol.schema import CommandSpec
from snippbot_nb.client import submission
from snippbot_nb.client.by_device import ByDevice
from snippbot_nb.client.feed import Feed, OutputStore
from snippbot_nb.client.job import FleetJobs, Job
from snippbot_nb.client.result import FleetResults, Result
from snippbot_nb.client.shown import Shown
from snippbot_nb.client.submission import Order
from snippbot_nb.client.times import Duration
from snippbot_nb.client.waiting import Progress

if TYPE_CHECKING:
    from snippbot_nb.client.device import Device
    from snippbot_nb.client.hub import Hub


class Default(Enum):
    TIMEOUT = "300 s, or none in a session"

    def __repr__(self) -> str:
        return f"<{self.value}>"


Timeout = Duration | Default | None


def _blocking_timeout(timeout: Timeout, *given: Mapping[str, Any] | None) -> Duration | None:
    if timeout is not Default.TIMEOUT:
        return timeout
    return None if any(args and args.get("session") for args in given) else DEFAULT_TIMEOUT_S


class Target(Shown):
    def __init__(self, hub: "Hub", records: Sequence[DeviceRecord]) -> None:
        self.hub = hub
        self.records = list(records)  # as last fetched

    @property
    def selector(self) -> str:
        """Exactly these devices, whatever they are renamed to."""
        return ",".join(record.id for record in self.records)

    @property
    def commands(self) -> dict[str, CommandSpec]:
        """The contracts on offer, by name. `.unavailable` says why one cannot run."""
        return {spec.name: spec for spec in self.hub.connection.call(ListCommands(self.selector), list[CommandSpec])}

    def refresh(self) -> list[DeviceRecord]:
        fresh = {each.id: each for each in self.hub.connection.call(ListDevices(self.selector), list[DeviceRecord])}
        self.records = [fresh[record.id] for record in self.records]
        return self.records


class DeviceBase(Target):
    @property
    def id(self) -> str:
        return self.records[0].id

    @property
    def name(self) -> str:
        return self.records[0].name

    def run(
        self,
        command: str,
        /,
        *,
        args: Mapping[str, Any] | None = None,
        timeout: Timeout = Default.TIMEOUT,
        label: str | None = None,
        queue_for: Duration | None = None,
        check: bool = True,
        progress: Progress | None = None,
        **arguments: Any,
    ) -> Result:
        """Run a command and wait for its Result. An interrupt cancels it.

        Its arguments go as keywords, or in `args`. `timeout` counts from its start; None is no limit.
        `queue_for` waits that long for an offline device. A failure raises CommandFailed unless `check` is False.
        """
        order = Order.of(command, args, arguments, _blocking_timeout(timeout, args, arguments), label, queue_for)
        return submission.run(self.hub, self.records, order, progress)[0].result(check=check)

    def start(
        self,
        command: str,
        /,
        *,
        args: Mapping[str, Any] | None = None,
        timeout: Duration | None = None,
        label: str | None = None,
        queue_for: Duration | None = None,
        pipe: bool = False,
        **arguments: Any,
    ) -> Job:
        """Start a command and return its Job. `hub.job(label)` finds it again, from any kernel."""
        order = Order.of(command, args, arguments, timeout, label, queue_for)
        (job,) = submission.start(self.hub, self.records, order, pipe=pipe)
        if job.record.outcome and job.record.outcome.offline:
            job.result(check=False)
        return job

    def shell(self, script: str, **options: Any) -> Result:
        """Run a script with bash. Takes `cwd`, `env`, `stdin`, `login`, `session`, `pty`, and the options of `run`."""
        return self.run("shell", script=script, **options)


class FleetBase(Target):
    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator["Device"]:
        return map(self._device, self.records)

    def __contains__(self, device: object) -> bool:
        return device in self.names if isinstance(device, str) else device in list(self)

    def __getitem__(self, name: str) -> "Device":
        return self._device(ByDevice({record.name: record for record in self.records})[name])

    @property
    def names(self) -> list[str]:
        return [record.name for record in self.records]

    def any(self) -> "Device":
        """The online device with the fewest unfinished jobs, and of those the one with the least CPU in use."""
        online = [record for record in self.refresh() if record.online]
        if not online:
            raise NotFound("No device in this fleet is online. See hub.devices().")
        random.shuffle(online)
        return self._device(min(online, key=lambda each: (each.open_jobs, each.figures.get("cpu_percent") or 0)))

    def run(
        self,
        command: str,
        /,
        *,
        args: Mapping[str, Any] | None = None,
        timeout: Timeout = Default.TIMEOUT,
        label: str | None = None,
        queue_for: Duration | None = None,
        check: bool = True,
        progress: Progress | None = None,
        batch: int | None = None,
        max_failures: int | None = None,
        **arguments: Any,
    ) -> FleetResults:
        """Like `Device.run`, on every device at once, or `batch` at a time.

        Once more than `max_failures` have failed no further batch starts, and the rest end as `undelivered`.
        Without `batch`, `max_failures` goes one device at a time.
        """
        order = Order.of(command, args, arguments, _blocking_timeout(timeout, args, arguments), label, queue_for)
        for name, value, least in (("batch", batch, 1), ("max_failures", max_failures, 0)):
            if value is not None and (type(value) is not int or value < least):
                raise InvalidInput(f"{name} must be a whole number, at least {least}.")
        size = batch or (len(self) if max_failures is None else 1)
        if size >= len(self):
            return FleetJobs(submission.run(self.hub, self.records, order, progress)).results(check=check)
        allowed = math.inf if max_failures is None else max_failures
        return FleetJobs(self._roll(order, size, allowed, progress)).results(check=check)

    def start(
        self,
        command: str,
        /,
        *,
        args: Mapping[str, Any] | None = None,
        timeout: Duration | None = None,
        label: str | None = None,
        queue_for: Duration | None = None,
        pipe: bool = False,
        **arguments: Any,
    ) -> FleetJobs:
        """Start a command on every device, and return the jobs by device name."""
        order = Order.of(command, args, arguments, timeout, label, queue_for)
        return FleetJobs(submission.start(self.hub, self.records, order, pipe=pipe))

    def shell(self, script: str, **options: Any) -> FleetResults:
        """Run a script with bash on every device. Takes what `Device.shell` takes, `batch` and `max_failures`."""
        return self.run("shell", script=script, **options)

    def _roll(self, order: Order, size: int, allowed_failures: float, progress: Progress | None) -> list[Job]:
        jobs = [self._unsent_job(record, order) for record in self.records]
        failures = 0
        for first in range(0, len(jobs), size):
            turn = slice(first, first + size)
            if failures > allowed_failures:
                _end_unsent(jobs[first:], Outcome("undelivered", error=f"Skipped, since {failures} had failed."))
                break

            def show_all(running: Sequence[Job], turn: slice = turn) -> None:
                jobs[turn] = running
                assert progress
                progress(jobs)

            try:
                jobs[turn] = submission.run(self.hub, self.records[turn], order, progress and show_all)
            except submission.REFUSALS as refusal:
                if not first and isinstance(refusal, InvalidInput):
                    raise
                jobs[turn] = [self._unsent_job(record, order) for record in self.records[turn]]
                _end_unsent(jobs[turn], Outcome("undelivered", error=str(refusal)))
            failures += sum(not job.record.outcome or job.record.outcome.status != "success" for job in jobs[turn])
        return jobs

    def _unsent_job(self, device: DeviceRecord, order: Order) -> Job:
        feed = Feed(new_id(), OutputStore(), wants_log=True)
        return Job(
            self.hub,
            feed,
            JobRecord(feed.id, device.id, device.name, order.command, self.hub.connection.hub_time()),
        )

    def _device(self, record: DeviceRecord) -> "Device":
        from snippbot_nb.client.device import Device

        return Device(self.hub, [record])


def _end_unsent(jobs: Sequence[Job], outcome: Outcome) -> None:
    for job in jobs:
        job.record.complete(outcome, 0, job.record.created_at)
        job.feed.update(job.record)
