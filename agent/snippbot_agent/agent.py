"""The agent's process, from start to stop."""

import asyncio
import contextlib
import logging

from snippbot_agent import __version__
from snippbot_agent.config import Config
from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.runner import Runner
from snippbot_agent.jobs.spool import Spool
from snippbot_agent.link.status import LinkStatus
from snippbot_agent.link.uplink import Uplink
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol.errors import PermissionDenied
from snippbot_agent.protocol.messages import Goodbye
from snippbot_agent.registry import Registry
from snippbot_agent.support.files import start_logging
from snippbot_agent.support.system import system

log = logging.getLogger("snippbot")


def run_agent(paths: AgentPaths, config: Config, *, verbose: bool) -> None:
    """Run until stopped or revoked."""
    with paths.daemon.claimed():
        start_logging(paths.log, to_stdout=True, verbose=verbose)
        with contextlib.closing(Spool(paths.spool)) as spool:
            asyncio.run(_serve(DeviceContext(config, paths, spool)))


async def _serve(device: DeviceContext) -> None:
    log.info("Agent %s started.", __version__)
    registry = Registry(device.config)
    for problem in registry.problems:
        log.warning("%s", problem)
    runner = Runner(device, registry)
    uplink = Uplink(device, runner, registry)
    stopping = asyncio.Event()
    system.on_stop_request(stopping.set, device.paths.daemon.lock_file)
    LinkStatus().save(device.paths)
    await runner.recover()

    link = asyncio.create_task(uplink.run())
    link.add_done_callback(lambda _: stopping.set())
    await stopping.wait()
    await runner.stop_all()
    await device.close()
    if link.done():
        link.result()
        raise PermissionDenied("The hub has revoked this device. To use it again, pair it again.")
    await _say_goodbye(device)
    link.cancel()
    log.info("Agent stopped.")


async def _say_goodbye(device: DeviceContext) -> None:
    if outbox := device.outbox:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await outbox.room()
                outbox.send(Goodbye())
                while device.outbox:  # the hub hangs up once it has read everything
                    await asyncio.sleep(0.005)
