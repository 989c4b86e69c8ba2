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
@click.option("--port", type=click.IntRange(1, 65535), default=DEFAULT_PORT, show_default=True)
@click.option("--code", prompt="Pairing code", help="The code from hub.pair().")
@click.option("--name", help="This device's name. Default: its host name.")
@click.argument("rest_of_code", nargs=-1, metavar="")
@click.pass_obj
def pair(
    options: Options,
    hosts: tuple[str, ...],
    port: int,
    code: str,
    name: str | None,
    rest_of_code: tuple[str, ...],
) -> None:
    """Pair this device with a hub."""
    config = load_config(options.paths.config)
    if options.paths.daemon.is_running():
        raise InvalidInput("The agent is running. Run `snippbot-device stop`, then pair again.")
    if not hosts:
        raise InvalidInput("Say where the hub is, with --host. hub.pair() shows the whole line to paste.")
    if name is not None:
        config.device_name = checked_name(name)
    addresses = pairing.addresses_from(hosts, port)
    identity = asyncio.run(pairing.pair(options.paths, config, "".join([code, *rest_of_code]), addresses))
    click.echo(f"Paired as {identity.name}. Next: snippbot-device start")
