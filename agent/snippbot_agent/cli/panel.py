"""`snippbot-device panel`."""

import asyncio
import contextlib
import os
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
from snippbot_agent.panel.server import PanelServer
from snippbot_agent.registry import Registry
from snippbot_agent.support.daemon import Daemon
from snippbot_agent.support.files import private_folder
from snippbot_agent.support.studio.guard import TICKET_S, open_in_browser
from snippbot_agent.support.system import system


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Its port on 127.0.0.1. Default: a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.pass_obj
def panel(options: Options, port: int, no_browser: bool) -> None:
    """Try commands on this machine from a web page, with no hub."""
    paths = options.paths
    config = load_config(paths.config)
    # A spool of its own: a running agent holds the other, and would send these jobs to its hub.
    folder = private_folder(paths.folder) / f"{paths.spool.name}-panel"
    daemon = Daemon("panel", folder)
    with daemon.claimed():
        with contextlib.closing(Spool(folder)) as spool:
            redirect_file = None if no_browser else folder / "open.html"
            asyncio.run(_serve(DeviceContext(config, paths, spool), port, daemon.lock_file, redirect_file))
        shutil.rmtree(folder, ignore_errors=True)


async def _serve(device: DeviceContext, port: int, lock_file: Path, redirect_file: Path | None) -> None:
    registry = Registry(device.config)
    for problem in registry.problems:
        click.echo(problem, err=True)
    runner, stopping = Runner(device, registry), asyncio.Event()
    await runner.recover()  # after a panel that was killed
    runner.forget(list(runner.jobs))
    system.on_stop_request(stopping.set, lock_file)
    with PanelServer(port, Bench(device, registry, runner)) as server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        threading.Thread(target=_offer_links, args=[server, redirect_file], daemon=True).start()
        await stopping.wait()
        await runner.stop_all()
        await asyncio.to_thread(server.shutdown)
    await device.close()


def _offer_links(server: PanelServer, redirect_file: Path | None) -> None:
    click.echo(
        f"The panel is at this link, which works once, within {TICKET_S // 60} minutes. "
        "Enter prints another; Ctrl-C stops the panel and its jobs.",
        err=True,
    )
    click.echo(server.new_link())
    if redirect_file:
        open_in_browser(server.new_link(), redirect_file)
    with contextlib.suppress(OSError):
        while typed := os.read(0, 1024):  # not sys.stdin, whose lock a waiting thread would hold at exit
            if b"\n" in typed:
                click.echo(server.new_link())
