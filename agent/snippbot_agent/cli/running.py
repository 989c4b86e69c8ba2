"""`snippbot-device start`, `stop` and `status`."""

import contextlib
import sys
import time

import click
import psutil

from snippbot_agent.cli import Options
from snippbot_agent.config import Config, load_config
from snippbot_agent.link.status import LinkStatus
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.limits import MIB

_FIRST_LOGIN_PATIENCE_S = 3


@click.command()
@click.option("-f", "--foreground", is_flag=True, help="Stay in the foreground and show the log.")
@click.pass_obj
def start(options: Options, foreground: bool) -> None:
    """Start the agent."""
    paths = options.paths
    config = _paired_config(paths)
    if foreground:
        from snippbot_agent.agent import run_agent

        run_agent(paths, config, verbose=options.verbose)
    elif paths.daemon.is_running():
        click.echo(f"The agent is already running (pid {paths.daemon.pid()}). {_describe_link(paths)}")
    else:
        paths.status.unlink(missing_ok=True)
        command = [
            sys.executable,
            "-m",
            "snippbot_agent",
            "--config",
            str(paths.config),
            *["-v"] * options.verbose,
        ]
        paths.daemon.launch([*command, "start", "-f"], ready=paths.status.exists)
        deadline = time.monotonic() + _FIRST_LOGIN_PATIENCE_S
        while LinkStatus.load(paths) == LinkStatus() and time.monotonic() < deadline:
            time.sleep(0.02)
        click.echo(f"The agent has started. {_describe_link(paths)}\nIts log is {paths.log}")


@click.command()
@click.pass_obj
def stop(options: Options) -> None:
    """Stop the agent, and the jobs that it is running."""
    click.echo("The agent has stopped." if options.paths.daemon.stop() else "The agent is not running.")


@click.command()
@click.pass_obj
def status(options: Options) -> None:
    """Show the connection and resource use. Exits with 3 if the agent is not running."""
    paths = options.paths
    config, link, pid = _paired_config(paths), LinkStatus.load(paths), paths.daemon.pid()
    rows = {"Device": f"{(link and link.name) or config.device_name} ({config.device_id})"}
    if pid:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            use = f"{process.memory_info().rss / MIB:.0f} MiB, {process.cpu_percent(0.1):.0f}% of a core"
            rows["Agent"] = f"running (pid {pid}), using {use}"
        rows["Hub"] = _describe_link(paths)
    else:
        rows["Agent"] = "not running. Start it with `snippbot-device start`."
        if link and link.problem:
            rows["Last"] = link.problem
    disk = psutil.disk_usage(str(paths.folder)).percent
    rows["Machine"] = f"memory {psutil.virtual_memory().percent:.0f}% used, disk {disk:.0f}% used"
    rows |= {"Config": str(paths.config), "Log": str(paths.log)}
    for label, text in rows.items():
        click.echo(f"{label + ':':<9}{text}")
    sys.exit(0 if pid else 3)


def _paired_config(paths: AgentPaths) -> Config:
    config = load_config(paths.config)
    if not config.paired:
        raise InvalidInput(
            f"This device is not paired with a snippbot-nb hub (see {paths.config}). "
            "Run hub.pair() in a notebook, then paste the `snippbot-device pair` line that it shows."
        )
    return config


def _describe_link(paths: AgentPaths) -> str:
    link = LinkStatus.load(paths) or LinkStatus()
    if link.transport:
        return f"Connected to {link.hub} as {link.name}, by {link.transport}."
    return f"Not connected yet; it keeps trying. {link.problem}".strip()
