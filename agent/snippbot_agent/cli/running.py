"""`snippbot-device start`, `stop`, `restart` and `status`."""

import contextlib
import sys
import time

import click
import psutil

from snippbot_agent import __version__
from snippbot_agent.cli import Options
from snippbot_agent.config import Config, load_config
from snippbot_agent.launch import RestartRequest, start_arguments
from snippbot_agent.link.status import LinkStatus
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol.errors import InvalidInput, LinkClosed, PermissionDenied, SnippbotError
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.support.daemon import AlreadyRunning
from snippbot_agent.support.system import system

_FIRST_LOGIN_PATIENCE_S = 3
_START_PATIENCE_S = 60


@click.command()
@click.option("-f", "--foreground", is_flag=True, help="Stay in the foreground and show the log.")
@click.option("--as-service", is_flag=True, hidden=True)
@click.pass_obj
def start(options: Options, foreground: bool, as_service: bool) -> None:
    """Start the agent."""
    paths = options.paths
    config = paired_config(paths)
    if foreground:
        from snippbot_agent.agent import run_agent

        try:
            run_agent(paths, config, verbose=options.verbose)
        except (PermissionDenied, AlreadyRunning):
            if not as_service:  # a service manager would try again, over and over
                raise
    elif paths.daemon.is_running():
        click.echo(f"The agent is already running (pid {paths.daemon.pid()}). {_describe_link(paths)}")
    else:
        system.remove(paths.status)
        from snippbot_agent.service import installed_service

        if service := installed_service(paths):
            service.start()
        else:
            paths.daemon.launch(start_arguments(paths, verbose=options.verbose), ready=paths.status.exists)
        click.echo(f"The agent has started. {await_link(paths)}\nIts log is {paths.log}")


@click.command()
@click.option("--force", is_flag=True, help="Stop it even from one of its own jobs.")
@click.pass_obj
def stop(options: Options, force: bool) -> None:
    """Stop the agent, and the jobs that it is running."""
    if not force:
        refuse_from_a_job(options.paths)
    click.echo("The agent has stopped." if options.paths.daemon.stop() else "The agent is not running.")


@click.command()
@click.option("--force", is_flag=True, help="From a job: restart even if the config does not reach the hub.")
@click.pass_context
def restart(context: click.Context, force: bool) -> None:
    """Restart the agent, to apply its config. It also works when sent as a job.

    Running jobs get ten seconds to finish.
    """
    from snippbot_agent.link.routes import login_routes

    paths = context.obj.paths
    config = paired_config(paths)
    login_routes(config, [])  # a config that could not start must not end the agent that runs
    if not (pid := paths.daemon.pid()):
        context.invoke(start)
        return
    from_a_job = _runs_under_agent(paths)
    if from_a_job and not force:
        _require_hub(config, paths)
    request = RestartRequest(paths)
    request.make(pid)
    system.request_stop(pid, paths.daemon.lock_file)
    deadline = time.monotonic() + _START_PATIENCE_S
    while request.is_for(pid):
        if time.monotonic() > deadline:
            raise SnippbotError("The agent does not answer. Run `snippbot-device stop`, then `start`.")
        time.sleep(0.02)
    click.echo("The agent is restarting." if from_a_job else f"The agent has restarted. {await_link(paths)}")


@click.command()
@click.pass_obj
def status(options: Options) -> None:
    """Show the connection and resource use. Exits with 3 if the agent is not running."""
    paths = options.paths
    config, link, pid = paired_config(paths), LinkStatus.load(paths), paths.daemon.pid()
    rows = {"Device": f"{(link and link.name) or config.device_name} ({config.device_id})"}
    if pid:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            use = f"{process.memory_info().rss / MIB:.0f} MiB, {process.cpu_percent(0.1):.0f}% of a core"
            rows["Agent"] = f"{__version__}, running (pid {pid}), using {use}"
        rows["Hub"] = _describe_link(paths)
    else:
        rows["Agent"] = f"{__version__}, not running. Start it with `snippbot-device start`."
        if link and link.problem:
            rows["Last"] = link.problem
    from snippbot_agent.service import installed_service

    if service := installed_service(paths):
        rows["Service"] = str(service.file)
    elif sys.platform != "win32":
        rows["Service"] = "none, so it stops at a reboot. See `snippbot-device service install`."
    disk = psutil.disk_usage(str(paths.folder)).percent
    rows["Machine"] = f"memory {psutil.virtual_memory().percent:.0f}% used, disk {disk:.0f}% used"
    rows |= {"Config": str(paths.config), "Log": str(paths.log)}
    for label, text in rows.items():
        click.echo(f"{label + ':':<9}{text}")
    sys.exit(0 if pid else 3)


def paired_config(paths: AgentPaths) -> Config:
    config = load_config(paths.config)
    if config.paired:
        return config
    if config.is_stock:
        cause = f"{paths.config} is a stock Snippbot agent's. Its settings are kept, but this agent must be paired."
    else:
        cause = f"This device is not paired with a snippbot-nb hub (see {paths.config})."
    raise InvalidInput(
        f"{cause} Run hub.pair() in a notebook, then paste the `snippbot-device pair` line that it shows."
    )


def await_link(paths: AgentPaths) -> str:
    """Wait until an agent that is starting has tried the hub, and say how that went."""
    deadline = time.monotonic() + _START_PATIENCE_S
    while not paths.status.exists():
        if time.monotonic() > deadline:
            raise SnippbotError("The agent did not start. `snippbot-device start -f` shows why.")
        time.sleep(0.02)
    deadline = time.monotonic() + _FIRST_LOGIN_PATIENCE_S
    while LinkStatus.load(paths) == LinkStatus() and time.monotonic() < deadline:
        time.sleep(0.01)
    if (link := LinkStatus.load(paths)) and link.revoked:
        raise PermissionDenied(link.problem)
    return _describe_link(paths)


def refuse_from_a_job(paths: AgentPaths) -> None:
    if _runs_under_agent(paths):
        raise InvalidInput(
            "This would stop the agent that is running it, so nothing after it would run and the device would stay "
            "offline. `snippbot-device restart` works from a job. To stop it anyway, add --force."
        )


def _runs_under_agent(paths: AgentPaths) -> bool:
    return paths.daemon.pid() in [parent.pid for parent in psutil.Process().parents()]


def _require_hub(config: Config, paths: AgentPaths) -> None:
    import asyncio

    from snippbot_agent.link.routes import login_routes, reach

    # The agent also tries the addresses that the hub gave it, and may be connected by one of those.
    in_use = [link.hub] if (link := LinkStatus.load(paths)) and link.hub else []

    async def greet() -> None:
        (await reach(login_routes(config, in_use), config.transport))[1].abort()

    try:
        asyncio.run(greet())
    except LinkClosed as error:
        raise LinkClosed(f"Not restarted, since the device would be cut off. {error} --force overrides this.") from None


def _describe_link(paths: AgentPaths) -> str:
    link = LinkStatus.load(paths) or LinkStatus()
    if link.transport:
        return f"Connected to {link.hub} as {link.name}, by {link.transport}."
    return f"Not connected yet; it keeps trying. {link.problem}".strip()
