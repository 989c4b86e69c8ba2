"""`snippbot-nb hub start`, `stop` and `status`."""

import sys

import click
from msgspec.structs import asdict, replace

from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.support.files import private_folder
from snippbot_nb.cli.printing import json_option, local_time, print_json, utc_time
from snippbot_nb.home import HubHome


@click.group()
def hub() -> None:
    """Start, stop and inspect the hub. Its state is in SNIPPBOT_NB_HOME."""


@hub.command()
@click.option("-f", "--foreground", is_flag=True, help="Stay in the foreground and show the log.")
@click.option("--listen", metavar="HOST:PORT", envvar="SNIPPBOT_NB_LISTEN", help="TLS, for devices. Default: *:18781.")
@click.option("--local", metavar="HOST:PORT", envvar="SNIPPBOT_NB_LOCAL", help="Plain HTTP. Default: 127.0.0.1:18780.")
@click.option("--public-url", metavar="URL", help="A tunnel that leads to --local, for invitations; or none.")
@click.pass_context
def start(
    context: click.Context, foreground: bool, listen: str | None, local: str | None, public_url: str | None
) -> None:
    """Start the hub. It keeps these settings for later starts."""
    home = HubHome()
    typed = [
        name
        for name in ("listen", "local")
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    ]
    if (typed or public_url is not None) and home.daemon.is_running():
        raise InvalidInput("The hub is already running. To change its settings, run `snippbot-nb hub stop` first.")
    if public_url is not None:
        settings = replace(home.settings(), public_url=_checked_public_url(public_url))
        private_folder(home.folder)
        home.save(settings)
    if foreground:
        from snippbot_nb.hub.process import run_hub

        return run_hub(home, listen, local)
    from snippbot_nb.client.endpoint import OwnHub

    if not home.daemon.is_running():
        OwnHub(home).launch(*(f"--{name}={context.params[name]}" for name in typed))
    context.invoke(status)
    return None


@hub.command()
def stop() -> None:
    """Stop the hub. Jobs go on, and report when it is back."""
    click.echo("The hub has stopped." if HubHome().daemon.stop() else "The hub is not running.")


@hub.command()
@json_option
def status(as_json: bool) -> None:
    """Show the hub's listeners, devices and disk use. Exits with 3 if it is not running."""
    from snippbot_nb.client.endpoint import OwnHub
    from snippbot_nb.client.hub import Hub

    home = HubHome()
    if not home.daemon.is_running():
        click.echo("The hub is not running. `snippbot-nb hub start`, or snb.connect(), starts it.", err=as_json)
        sys.exit(3)
    with Hub(OwnHub(home)) as running:
        now = running.status()
    public_url = home.settings().public_url
    if as_json:
        return print_json(asdict(now) | {"started_at": utc_time(now.started_at), "public_url": public_url})
    used = ", ".join(f"{part} {_size(size)}" for part, size in now.disk_bytes.items())
    rows = {
        "Hub": f"{now.version}, pid {now.pid}, running since {local_time(now.started_at)}",
        "Listen": f"{now.listen} (TLS)" if now.listen else "closed until the first pairing",
        "Local": f"http://{now.local}",
        **({"Public": public_url} if public_url else {}),
        "Devices": f"{now.online} of {now.devices} online, {now.open_jobs} unfinished jobs",
        "Disk": f"{used}; {_size(now.free_bytes)} free" + ", which is too little to take jobs" * now.disk_low,
        "State": now.home,
    }
    return click.echo("\n".join(f"{label + ':':<9}{text}" for label, text in rows.items()))


def _checked_public_url(typed: str) -> str | None:
    from snippbot_agent.support.dial import is_loopback
    from snippbot_agent.support.gateway import hub_url

    if typed.strip().lower() in ("", "none"):
        return None
    url = hub_url(typed)
    if url.scheme == "ws" and not is_loopback(url.hostname or ""):
        raise InvalidInput("Devices fetch their agent from the public URL, so it must start with https://.")
    if url.query:
        raise InvalidInput("Every invitation shows the public URL, so leave out its query. Send secrets as headers.")
    return url._replace(scheme=url.scheme.replace("ws", "http"), netloc=url.netloc.lower()).geturl()


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
