"""Checking a submission, and turning it into jobs."""

import time
from typing import TYPE_CHECKING

from snippbot_agent.protocol import limits, schema
from snippbot_agent.protocol.calls import Submit
from snippbot_agent.protocol.errors import (
    CommandUnavailable,
    InvalidInput,
    LimitExceeded,
    NotFound,
    SnippbotError,
    suggest,
)
from snippbot_agent.protocol.lifecycle import EXIT_CANNOT_START, JobRecord, Outcome
from snippbot_agent.support.system import system
from snippbot_nb.hub.agents.stock_commands import timeout_refusal
from snippbot_nb.hub.catalog import Catalog
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.jobs.board import LARGE_REQUEST_BYTES, offline_outcome
from snippbot_nb.hub.jobs.live import LiveJob, Request
from snippbot_nb.hub.service import Context

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core

_ALWAYS_SECRET = ("env", "stdin")
_NEVER_SECRET = ("script", "code")
_SENT_AT_ONCE_BYTES = 32 * limits.MIB


async def take(call: Submit, context: Context) -> list[LiveJob]:
    """The submission's jobs: new ones, and those that the hub already had under these ids."""
    hub, jobs = context.hub, dict[str, LiveJob]()
    try:
        jobs = await _create(call, context)
    except SnippbotError:
        # A repeat of a submission that was taken must not be refused because things have changed since.
        if len(await hub.jobs.find(call.jobs)) < len(call.jobs):
            raise
    for job in await hub.jobs.find([job_id for job_id in call.jobs if job_id not in jobs]):
        if (job.device.id, job.request.command) != (call.jobs[job.record.id], call.command):
            raise InvalidInput(f"The id {job.record.id} belongs to another job. Use a new id for each job.")
        jobs[job.record.id] = job
        if context.watcher:
            context.watcher.follow(job, 0 if call.with_log else None).send_update()
    return [jobs[job_id] for job_id in call.jobs if job_id in jobs]


async def _create(call: Submit, context: Context) -> dict[str, LiveJob]:
    hub = context.hub
    hub.disk.require_room()
    if (size := schema.size_of(call.args)) > limits.REQUEST_BYTES:
        raise LimitExceeded(limits.REQUEST_TOO_LARGE)
    devices = {job_id: hub.devices.by_id.get(id) or hub.devices.get(id) for job_id, id in call.jobs.items()}
    refusals = _refusals(call, devices)
    now = time.time()
    request = Request(
        command=call.command,
        user=context.caller.name,
        label=call.label,
        created_at=now,
        deadline=min(call.sent_at, now) + (call.queue_for or limits.DELIVERY_S),
        timeout_ms=call.timeout_ms,
        pipe_window=call.pipe_window,
        args=call.args,
        withheld=_secret_arguments(call, {device.catalog for device in devices.values()}),
        pending_jobs=1,  # so that its arguments stay until every job has been looked at
    )
    at_once = size <= LARGE_REQUEST_BYTES or size * len(devices) <= _SENT_AT_ONCE_BYTES
    runs = {
        job_id: device.link.run_id
        if at_once and device.link and not device.has_backlog and job_id not in refusals
        else None
        for job_id, device in devices.items()
    }
    rows = [(job_id, device.id, runs[job_id]) for job_id, device in devices.items()]
    numbers = await hub.jobs.store.insert(request, rows, sync=bool(call.queue_for))

    jobs = {}
    for job_id, number in numbers.items():
        device = devices[job_id]
        record = JobRecord(job_id, device.id, device.name, call.command, now, request.user, call.label)
        job = jobs[job_id] = LiveJob(number, record, request, device, hub.jobs.store.new_log(number))
        job.run_id = runs[job_id]
        hub.jobs.add(job)
        if context.watcher:
            context.watcher.follow(job, 0 if call.with_log else None)
            if call.pipe_window:
                hub.jobs.pipes.open(job, context.watcher)
        _dispatch(hub, job, call, refusals.get(job_id))
    request.pending_jobs -= 1
    if numbers and not request.pending_jobs:
        hub.jobs.store.drop_arguments(request)
    if call.queue_for and any(job.held for job in jobs.values()):
        await hub.db.sync()
    return jobs


def _dispatch(hub: "Core", job: LiveJob, call: Submit, refusal: SnippbotError | None) -> None:
    board, device = hub.jobs, job.device
    if time.time() - call.sent_at > system.clock():  # it was first sent before this machine started
        # An earlier copy may have been sent on, and its record lost in a power cut.
        return board.end(job, Outcome("lost", error="The hub's machine restarted while the job was being sent."))
    if device.revoked:
        return board.end(job, Outcome("undelivered", error="The device was revoked."))
    if refusal:
        return board.end(job, Outcome("error", EXIT_CANNOT_START, error=str(refusal)))
    if device.link and device.link.run_id == job.run_id and not device.has_backlog:
        return board.send(job, device.link)
    if job.run_id:  # the link changed during the commit
        job.run_id = None
        board.store.save(job)
    wait_until = job.request.deadline if call.queue_for or device.link else device.expected_until
    if device.details.blocked or (wait_until <= time.time() and not device.link):
        return board.end(job, offline_outcome(device))
    return board.hold(job, wait_until)


def _refusals(call: Submit, devices: dict[str, Device]) -> dict[str, SnippbotError]:
    """Why some devices cannot take the job. If none can, that is the caller's mistake, and is raised."""
    verdicts: dict[Catalog | None, SnippbotError | None] = {None: None}
    refusals: dict[str, SnippbotError] = {}
    for job_id, device in devices.items():
        if device.catalog not in verdicts:
            assert device.catalog
            verdicts[device.catalog] = _verdict(
                call, device.catalog, device.name if len(devices) == 1 else "The device"
            )
        if len(device.jobs) >= limits.WAITING_JOBS:
            refusals[job_id] = LimitExceeded(
                f"{device.name} has {limits.WAITING_JOBS:,} unfinished jobs, which is the limit. Wait, or cancel some."
            )
        elif verdict := verdicts[device.catalog]:
            stock = " It is a stock Snippbot agent; the snippbot-nb agent can do more."
            refusals[job_id] = type(verdict)(f"{verdict}{stock}") if device.details.stock else verdict
        elif device.details.stock and (too_long := timeout_refusal(call.command, call.timeout_ms)):
            refusals[job_id] = too_long
    if len(refusals) == len(devices):
        raise next(iter(refusals.values()))
    return refusals


def _verdict(call: Submit, catalog: Catalog, who: str) -> SnippbotError | None:
    spec = catalog.commands.get(call.command)
    if not spec:
        return NotFound(f"{who} has no command {call.command!r}. {suggest(call.command, catalog.commands)}")
    if spec.unavailable:
        return CommandUnavailable(f"{who} cannot run {call.command}. {spec.unavailable}")
    try:
        schema.validate(spec.parameters, call.args, call.command)
    except InvalidInput as error:
        return error
    return None


def _secret_arguments(call: Submit, catalogs: set[Catalog | None]) -> list[str]:
    specs = [catalog.commands[call.command] for catalog in catalogs if catalog and call.command in catalog.commands]
    marked = {name for spec in specs for name, field in spec.parameters.properties.items() if field.write_only}
    if not specs:  # no device has logged in yet, to say which they are
        marked = call.args.keys() - _NEVER_SECRET
    return [name for name, value in call.args.items() if value and (name in marked or name in _ALWAYS_SECRET)]
