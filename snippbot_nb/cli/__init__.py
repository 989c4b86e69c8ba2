"""The `snippbot-nb` command."""

import click

from snippbot_agent import __version__
from snippbot_agent.support.command_line import Program

_MODULES = {
    "demo": "demo",
    "pair": "devices",
    "devices": "devices",
    "run": "run",
    "attach": "jobs",
    "cancel": "jobs",
    "history": "jobs",
    "studio": "studio",
    "hub": "hub",
    "token": "token",
}


@click.group(cls=Program, modules={name: f"snippbot_nb.cli.{module}" for name, module in _MODULES.items()})
@click.version_option(__version__)
def main() -> None:
    """Work on devices behind NAT, from a notebook or from here.

    It uses your own hub, or the shared one in SNIPPBOT_NB_URL and SNIPPBOT_NB_TOKEN.
    """
