"""`snippbot-device panel`."""

import asyncio
import contextlib
import shutil
import threading
from pathlib import Path

import click

from snippbot_agent.cli import Options
from snippbot_agent.config import load_config
from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.runner import Runner
from snippbot_agent.jobs.spool import Spool
from snippbot_agent.panel.bench import Bench
from snippbot_agent.panel.server import PanelServer, link_from_running
from snippbot_agent.registry import Registry
from snippbot_agent.support.daemon import Daemon
from snippbot_agent.support.files import private_folder
from snippbot_agent.support.studio.guard import offer_link
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import in_thread, spawn

_CONTACT = "contact"


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Its port on 127.0.0.1. Default: a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.pass_obj
def panel(options: Options, port: int, no_browser: bool) -> None:
    """Try commands on this machine from a web page, with no hub. If the panel is running, print a new link."""
    paths = options.paths
    config = load_config(paths.config)
    # A spool of its own: a running agent holds the other, and would send these jobs to its hub.
    folder = private_folder(paths.folder) / f"{paths.spool.name}-panel"
    daemon = Daemon("panel", folder)
    redirect_file = None if no_browser else folder / "open.html"
    if daemon.is_running():
        offer_link(link_from_running(folder / _CONTACT), redirect_file)
        return
    with daemon.claimed():
        (folder / _CONTACT).unlink(missing_ok=True)
        try:
            with contextlib.closing(Spool(folder)) as spool:
                asyncio.run(_serve(DeviceContext(config, paths, spool), port, folder, daemon, redirect_file))
        finally:
            shutil.rmtree(folder, ignore_errors=True)


async def _serve(device: DeviceContext, port: int, folder: Path, daemon: Daemon, redirect_file: Path | None) -> None:
    registry = Registry(device.config)
    for problem in registry.problems:
        click.echo(problem, err=True)
    runner, stopping = Runner(device, registry), asyncio.Event()
    await runner.recover()  # after a panel that was killed
    runner.forget(list(runner.jobs))
    system.on_stop_request(stopping.set, daemon.lock_file)
    with PanelServer(port, Bench(device, registry, runner)) as server:
        server.save_contact(folder / _CONTACT)
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        click.echo("The panel is running. Ctrl-C stops it, and its jobs.", err=True)
        spawn(in_thread(lambda: offer_link(server.new_link(), redirect_file)))
        await stopping.wait()
        await runner.stop_all()
        await asyncio.to_thread(server.shutdown)
    await device.close()
