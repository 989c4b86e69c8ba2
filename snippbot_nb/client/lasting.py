"""A piped job that is started again whenever a link cuts it. It all runs on the background loop."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from snippbot_agent.protocol.calls import DeviceRecord, ListDevices
from snippbot_agent.protocol.errors import PipeBroken, SnippbotError
from snippbot_agent.support.dial import retry_delay
from snippbot_agent.support.pipe import Pipe
from snippbot_agent.support.threads import in_thread
from snippbot_nb.client.errors import CommandFailed, DeviceOffline, HubUnavailable
from snippbot_nb.client.feed import Feed
from snippbot_nb.client.job import Job
from snippbot_nb.client.targets import DeviceBase

_LONGEST_RETRY_S = 1
_OUTCOME_PATIENCE_S = 1


async def keep_piped(
    device: DeviceBase,
    command: str,
    arguments: Callable[[], dict[str, Any]],
    use: Callable[[Pipe], Awaitable[object]],
    on_away: Callable[[SnippbotError | None], object],
) -> NoReturn:
    """Start `command` and `use` its pipe, again and again, until cancelled. Raises if the job fails or is cancelled.

    `on_away` gets None when a pipe breaks, and then the reason each time that the device cannot be reached.
    """
    away: SnippbotError | None = None
    failures = 0
    while True:
        try:
            # Asking first keeps a job for each try out of history.
            if not away or await _is_online(device):
                job = await _start(device, command, arguments())
                away, failures = None, 0
                await _run(job, use, on_away)
        except (DeviceOffline, HubUnavailable) as error:
            if device.hub.connection.closed:
                raise
            away = error
        if away:
            on_away(away)
        await asyncio.sleep(min(retry_delay(failures), _LONGEST_RETRY_S))
        failures += 1


async def _is_online(device: DeviceBase) -> bool:
    (record,) = await device.hub.connection.acall(ListDevices(device.id), list[DeviceRecord])
    return record.online


async def _start(device: DeviceBase, command: str, arguments: dict[str, Any]) -> Job:
    starting = asyncio.ensure_future(in_thread(lambda: device.start(command, args=arguments, pipe=True)))
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        starting.add_done_callback(lambda _: None if starting.exception() else starting.result().pipe.close())
        raise


async def _run(job: Job, use: Callable[[Pipe], Awaitable[object]], on_away: Callable[[None], object]) -> None:
    settled = asyncio.Event()

    def notice(feed: Feed) -> None:
        if feed.done:
            job.pipe.break_off("The job ended.")
        if feed.done or job.waiting in ("link", "hub"):
            settled.set()

    job.feed.listeners.append(notice)
    notice(job.feed)
    try:
        await use(job.pipe)
    except PipeBroken:
        on_away(None)
    finally:
        job.pipe.close()
    settled.clear()
    notice(job.feed)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(settled.wait(), _OUTCOME_PATIENCE_S)
    if job.feed.done and job.record.outcome and job.record.outcome.status in ("error", "cancelled"):
        raise CommandFailed(job.result(check=False))
