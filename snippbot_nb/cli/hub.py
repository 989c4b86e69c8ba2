"""`snippbot-nb hub start`, `stop` and `status`."""

import sys
from datetime import datetime

import click

from snippbot_agent.protocol.errors import InvalidInput
from snippbot_nb.home import HubHome


@click.group()
def hub() -> None:
    """Start, stop and inspect the hub. Its state is in SNIPPBOT_NB_HOME."""


@hub.command()
@click.option("-f", "--foreground", is_flag=True, help="Stay in the foreground and show the log.")
@click.option("--listen", metavar="HOST:PORT", envvar="SNIPPBOT_NB_LISTEN", help="TLS, for devices. Default: *:18781.")
@click.option("--local", metavar="HOST:PORT", envvar="SNIPPBOT_NB_LOCAL", help="Plain HTTP. Default: 127.0.0.1:18780.")
@click.pass_context
def start(context: click.Context, foreground: bool, listen: str | None, local: str | None) -> None:
    """Start the hub. It keeps these settings for later starts."""
    home = HubHome()
    if foreground:
        from snippbot_nb.hub.process import run_hub

        return run_hub(home, listen, local)
    from snippbot_nb.client.endpoint import OwnHub

    typed = [
        name
        for name in ("listen", "local")
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    ]
    if home.daemon.is_running() and typed:
        raise InvalidInput("The hub is already running. To change its settings, run `snippbot-nb hub stop` first.")
    if not home.daemon.is_running():
        OwnHub(home).launch(*(f"--{name}={context.params[name]}" for name in typed))
    context.invoke(status)
    return None


@hub.command()
def stop() -> None:
    """Stop the hub. Jobs go on, and report when it is back."""
    click.echo("The hub has stopped." if HubHome().daemon.stop() else "The hub is not running.")


@hub.command()
def status() -> None:
    """Show the hub's listeners, devices and disk use. Exits with 3 if it is not running."""
    from snippbot_nb.client.endpoint import OwnHub
    from snippbot_nb.client.hub import Hub

    home = HubHome()
    if not home.daemon.is_running():
        click.echo("The hub is not running. `snippbot-nb hub start`, or snb.connect(), starts it.")
        sys.exit(3)
    with Hub(OwnHub(home)) as running:
        now = running.status()
    used = ", ".join(f"{part} {_size(size)}" for part, size in now.disk_bytes.items())
    rows = {
        "Hub": f"{now.version}, pid {now.pid}, running since {datetime.fromtimestamp(now.started_at):%Y-%m-%d %H:%M}",
        "Listen": f"{now.listen} (TLS)" if now.listen else "closed until the first pairing",
        "Local": f"http://{now.local}",
        "Devices": f"{now.online} of {now.devices} online, {now.open_jobs} unfinished jobs",
        "Disk": f"{used}; {_size(now.free_bytes)} free" + ", which is too little to take jobs" * now.disk_low,
        "State": now.home,
    }
    for label, text in rows.items():
        click.echo(f"{label + ':':<9}{text}")


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
