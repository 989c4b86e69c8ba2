"""The `snippbot-nb` command."""

import click

from snippbot_agent import __version__
from snippbot_agent.support.command_line import Program


@click.group(cls=Program, modules={"hub": "snippbot_nb.cli.hub", "demo": "snippbot_nb.cli.demo"})
@click.version_option(__version__)
def main() -> None:
    """Work on devices behind NAT, from a notebook or from here."""
