"""The `snippbot-device` command."""

from dataclasses import dataclass

import click

from snippbot_agent import __version__
from snippbot_agent.paths import DEFAULT_CONFIG, AgentPaths
from snippbot_agent.support.command_line import Program


@dataclass
class Options:
    paths: AgentPaths
    verbose: bool


@click.group(
    cls=Program,
    modules={
        "pair": "snippbot_agent.cli.pairing",
        "start": "snippbot_agent.cli.running",
        "stop": "snippbot_agent.cli.running",
        "status": "snippbot_agent.cli.running",
        "capabilities": "snippbot_agent.cli.listing",
    },
)
@click.option("--config", default=DEFAULT_CONFIG, show_default=True, help="The config file. State lives beside it.")
@click.option("-v", "--verbose", is_flag=True, help="Log each job.")
@click.version_option(__version__)
@click.pass_context
def main(context: click.Context, config: str, verbose: bool) -> None:
    """Let a snippbot-nb hub run commands on this machine."""
    context.obj = Options(AgentPaths(config), verbose)
