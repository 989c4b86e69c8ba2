"""`snippbot-nb studio`."""

import re

import click

from snippbot_agent.protocol.studio import OpenStudio, StudioTicket
from snippbot_agent.support.studio.guard import offer_link
from snippbot_nb.client.endpoint import OwnHub
from snippbot_nb.client.hub import connect
from snippbot_nb.home import HubHome


@click.command()
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def studio(no_browser: bool) -> None:
    """Open the hub's web page: devices, pairing, commands and history."""
    with connect() as hub:
        granted, endpoint = hub.connection.call(OpenStudio(), StudioTicket), hub.connection.endpoint
    site = f"http://{granted.local}" if isinstance(endpoint, OwnHub) else _site_of(endpoint.url)
    offer_link(f"{site}/studio/#{granted.ticket}", None if no_browser else HubHome().folder / "studio.html")


def _site_of(hub_url: str) -> str:
    url = hub_url.strip().partition("?")[0].rstrip("/")
    return re.sub(r"^ws", "http", url) if "://" in url else f"https://{url}"
