"""`snippbot-device pair`."""

import asyncio

import click

from snippbot_agent.cli import Options
from snippbot_agent.config import load_config
from snippbot_agent.link import pairing
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.limits import DEFAULT_PORT
from snippbot_agent.protocol.names import checked_name


@click.command()
@click.option("--host", "hosts", multiple=True, help="The hub's address. Several, with commas, are all tried.")
@click.option("--port", type=click.IntRange(1, 65535), help=f"The hub's port. Default: {DEFAULT_PORT}.")
@click.option("--url", help="A tunnel or proxy in front of the hub, in place of --host.")
@click.option("--insecure", is_flag=True, help="Allow a ws:// URL, which is not encrypted.")
@click.option("--code", envvar="SNIPPBOT_CODE", help="The code from hub.pair(). Default: SNIPPBOT_CODE, or a prompt.")
@click.option("--name", help="This device's name. Default: its host name.")
@click.argument("rest_of_code", nargs=-1, metavar="")
@click.pass_obj
def pair(
    options: Options,
    hosts: tuple[str, ...],
    port: int | None,
    url: str | None,
    insecure: bool,
    code: str | None,
    name: str | None,
    rest_of_code: tuple[str, ...],
) -> None:
    """Pair this device with a hub.

    With neither --host nor --url, it uses the address in the config.
    """
    config = load_config(options.paths.config)
    if options.paths.daemon.is_running():
        raise InvalidInput("The agent is running. Run `snippbot-device stop`, then pair again.")
    if url and (hosts or port):
        raise InvalidInput("Give either --url, or --host and --port.")
    if url:
        config.daemon_url, config.insecure = url.strip(), insecure
    elif not hosts and (port or not config.daemon_url):
        hosts, port = (config.daemon_host,), port or config.daemon_ws_port
    addresses = pairing.addresses_from(hosts, port or DEFAULT_PORT)
    if hosts and not addresses:
        raise InvalidInput("Say where the hub is, with --host or --url. hub.pair() shows the whole line to paste.")
    if name is not None:
        config.device_name = checked_name(name)
    typed_code = "".join([code or "", *rest_of_code]) or click.prompt("Pairing code")
    identity = asyncio.run(pairing.pair(options.paths, config, typed_code, addresses))
    click.echo(f"Paired as {identity.name}. `snippbot-device start` brings it online.")
    if config.capabilities is not None:
        click.echo("Its config limits what it may do. `snippbot-device capabilities` shows how.")
