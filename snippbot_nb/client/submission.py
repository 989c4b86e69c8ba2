"""Sending a command to devices."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.calls import DeviceRecord, Submit
from snippbot_agent.protocol.errors import (
    CommandUnavailable,
    InvalidInput,
    LimitExceeded,
    NotFound,
    SnippbotError,
)
from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.names import new_id
from snippbot_agent.protocol.schema import size_of, to_wire
from snippbot_agent.support.pipe import Pipe
from snippbot_nb.client import values, waiting
from snippbot_nb.client.errors import HubUnavailable
from snippbot_nb.client.feed import Feed, OutputStore
from snippbot_nb.client.job import Job, cancel_all, wait_for_output
from snippbot_nb.client.times import Duration, seconds

if TYPE_CHECKING:
    from snippbot_nb.client.hub import Hub

REFUSALS = (CommandUnavailable, InvalidInput, LimitExceeded, NotFound)
"""What the hub raises when it has certainly taken none of a submission's jobs."""

_decode_records = msgspec.json.Decoder(list[JobRecord]).decode
_SMALLEST_PIPE_WINDOW = 256 * limits.KIB


@dataclass
class Order:
    """A command with its arguments and job options, checked, and ready to go to any devices."""

    command: str
    args: dict[str, Any]
    timeout_ms: int | None
    label: str | None
    queue_for_s: float | None
    upload: memoryview  # pushed values that follow on each job's pipe

    @classmethod
    def of(
        cls,
        command: str,
        args: Mapping[str, Any] | None,
        keywords: Mapping[str, Any],
        timeout: Duration | None,
        label: str | None,
        queue_for: Duration | None,
    ) -> "Order":
        if twice := sorted(keywords.keys() & (args or {}).keys()):
            raise InvalidInput(f"{twice[0]} is given both in args and as a keyword. Keep one.")
        # None means "the default", so that callers can pass their own optional arguments straight on.
        given = {**(args or {}), **{name: value for name, value in keywords.items() if value is not None}}
        upload = values.pack_arguments(command, given)
        wire_args = to_wire(given, command)
        if size_of(wire_args) > limits.REQUEST_BYTES:
            raise LimitExceeded(limits.REQUEST_TOO_LARGE)
        timeout_ms = None if timeout is None else max(1, round(seconds(timeout, "timeout") * 1000))
        return cls(
            command,
            wire_args,
            timeout_ms,
            None if label is None else str(label).strip(),
            None if queue_for is None else seconds(queue_for, "queue_for"),
            upload,
        )


@contextlib.contextmanager
def submitted(
    hub: "Hub", devices: Sequence[DeviceRecord], order: Order, *, with_log: bool, pipe: bool = False
) -> Iterator[list[Job]]:
    """Send `order` and give its jobs at once. An interrupt inside the block cancels them."""
    if pipe := pipe or bool(order.upload):
        hub.connection.require_open()
    connection, store, now = hub.connection, OutputStore(), hub.connection.hub_time()
    window = (
        max(_SMALLEST_PIPE_WINDOW, min(limits.PIPE_WINDOW_BYTES, 2 * limits.PIPE_WINDOW_BYTES // len(devices))) * pipe
    )
    jobs = []
    for device in devices:
        feed = Feed(new_id(), store, wants_log=with_log)
        feed.pipe = Pipe(feed.id, connection.outbox, window, on_device=False) if pipe else None
        jobs.append(Job(hub, feed, JobRecord(feed.id, device.id, device.name, order.command, now, label=order.label)))
    ids = {job.id: device.id for job, device in zip(jobs, devices, strict=True)}
    call = Submit(
        order.command,
        order.args,
        ids,
        now,
        order.timeout_ms,
        order.label,
        order.queue_for_s,
        with_log,
        window,
    )
    feeds = [job.feed for job in jobs]
    reply = None
    try:
        # Once it may have been sent, only the hub can tell what became of it, which is worth a longer wait.
        reply = connection.start_call(call, feeds, limits.DELIVERY_S if connection.outbox else limits.LOGIN_S)
        reply.add_done_callback(partial(_accepted, jobs))
        if order.upload:
            values.start_uploads(feeds, order.upload)
        yield jobs
    except KeyboardInterrupt:
        if reply:
            reply.cancel()
        cancel_quietly(jobs)
        raise


def cancel_quietly(jobs: Sequence[Job]) -> None:
    """For an interrupt, which must stay the exception that the user sees."""
    try:
        cancel_all(jobs)
    except SnippbotError as error:
        print(error, file=sys.stderr)


def start(hub: "Hub", devices: Sequence[DeviceRecord], order: Order, *, pipe: bool = False) -> list[Job]:
    """Returns once each job is on its way, queued as asked, or known to be undeliverable."""

    def decided(feed: Feed) -> bool:
        record = feed.record
        if order.upload and feed.pipe and not (record and record.waiting):
            return False  # the caller may exit next
        return bool(feed.failure or (record and (order.queue_for_s or record.waiting != "device")))

    with submitted(hub, devices, order, with_log=pipe, pipe=pipe) as jobs:
        waiting.wait_until(jobs, decided)
    return jobs


def run(hub: "Hub", devices: Sequence[DeviceRecord], order: Order, progress: waiting.Progress | None) -> list[Job]:
    with submitted(hub, devices, order, with_log=True) as jobs:
        wait_for_output(jobs, progress)
    return jobs


def _accepted(jobs: list[Job], reply: Future[bytes]) -> None:
    if reply.cancelled():
        return
    if isinstance(error := reply.exception(), Exception):
        if isinstance(error, HubUnavailable):
            error = HubUnavailable(f"{error} If the job got through, hub.job({jobs[0].id!r}) will find it.")
        for job in jobs:
            job.feed.fail(error)
        return
    feeds = {job.id: job.feed for job in jobs}
    for record in _decode_records(reply.result()):
        # An update that came first is newer. An ending comes as an update too, once it is safely stored.
        if not feeds[record.id].record and record.state != "completed":
            feeds[record.id].update(record)
