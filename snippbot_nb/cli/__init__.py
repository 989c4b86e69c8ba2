"""The `snippbot-nb` command."""

import click

from snippbot_agent import __version__
from snippbot_agent.support.command_line import Program


@click.group(cls=Program, modules={name: f"snippbot_nb.cli.{name}" for name in ("demo", "hub", "token")})
@click.version_option(__version__)
def main() -> None:
    """Work on devices behind NAT, from a notebook or from here."""
