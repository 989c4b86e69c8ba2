"""The agent's process, from start to stop."""

import asyncio
import contextlib
import logging
import os
import sys

from snippbot_agent import __version__
from snippbot_agent.config import Config
from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.runner import Runner
from snippbot_agent.jobs.spool import Spool
from snippbot_agent.launch import PROGRAM, RestartRequest
from snippbot_agent.link.status import LinkStatus
from snippbot_agent.link.uplink import Uplink
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol.errors import PermissionDenied, SnippbotError
from snippbot_agent.protocol.messages import Goodbye
from snippbot_agent.registry import Registry
from snippbot_agent.support.files import start_logging
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import spawn
from snippbot_agent.update.trial import become
from snippbot_agent.update.updater import Updater

log = logging.getLogger("snippbot")
_FINISH_BEFORE_RESTART_S = 10


def run_agent(paths: AgentPaths, config: Config, *, verbose: bool) -> None:
    """Run until stopped or revoked. To restart, it becomes a new program in the same process."""
    with paths.daemon.claimed():
        start_logging(paths.log, to_stdout=True, verbose=verbose)
        with contextlib.closing(Spool(paths.spool)) as spool:
            try:
                next_program = asyncio.run(_serve(DeviceContext(config, paths, spool)))
            except SnippbotError:
                raise
            except Exception:  # in the background, nobody sees stderr
                log.exception("The agent crashed.")
                raise
    if next_program:
        become([*next_program, *sys.argv[1:]])


async def _serve(device: DeviceContext) -> tuple[str, ...] | None:
    log.info("Agent %s started.", __version__)
    registry = Registry(device.config)
    for problem in registry.problems:
        log.warning("%s", problem)
    device.report(plugin_problems=registry.problems[:20])
    runner = Runner(device, registry)
    uplink = Uplink(device, runner, registry)
    updater = Updater(device, runner, uplink)
    stop_request, restart_request = asyncio.Event(), RestartRequest(device.paths)
    restart_request.remove()
    system.on_stop_request(stop_request.set, device.paths.daemon.lock_file)
    LinkStatus().save(device.paths)
    await runner.recover()

    while True:
        link, update = asyncio.create_task(uplink.run()), asyncio.create_task(updater.next_program())
        await asyncio.wait([link, update, spawn(stop_request.wait())], return_when=asyncio.FIRST_COMPLETED)
        update.cancel()
        if link.done() or (stop_request.is_set() and not restart_request.is_for(os.getpid())):
            await _stop(device, runner, link)
            return None
        next_program = PROGRAM if stop_request.is_set() else update.result()
        stop_request.clear()
        # The link goes first, so that the hub keeps new jobs for the next run, which also delivers the last results.
        await _leave(device, link, Goodbye(restarting=True))
        if next_program is PROGRAM or updater.is_idle():
            break
        updater.call_off()  # a job was already on its way, and an update must not cut it short

    system.remove(device.paths.status)
    restart_request.remove()
    deadline = device.clock() + _FINISH_BEFORE_RESTART_S
    while runner.unfinished and device.clock() < deadline and not stop_request.is_set():
        await asyncio.sleep(0.02)
    await runner.stop_all()
    await device.close()
    log.info("Agent stopped." if stop_request.is_set() else "Agent restarting.")
    return None if stop_request.is_set() else next_program


async def _stop(device: DeviceContext, runner: Runner, link: asyncio.Task[None]) -> None:
    await runner.stop_all()
    await device.close()
    if link.done():
        link.result()
        raise PermissionDenied("The hub has revoked this device. To use it again, pair it again.")
    await _leave(device, link, Goodbye())
    log.info("Agent stopped.")


async def _leave(device: DeviceContext, link: asyncio.Task[None], goodbye: Goodbye) -> None:
    if outbox := device.outbox:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await outbox.room()
                outbox.send(goodbye)
                while device.outbox is outbox:  # the hub hangs up once it has read everything
                    await asyncio.sleep(0.005)
    link.cancel()
    await asyncio.wait([link], timeout=2)
