"""The `snippbot-device` command."""

from dataclasses import dataclass

import click

from snippbot_agent import __version__
from snippbot_agent.paths import DEFAULT_CONFIG, AgentPaths
from snippbot_agent.support.command_line import Program

_MODULES = {
    "pair": "pairing",
    "configure": "configure",
    "start": "running",
    "stop": "running",
    "restart": "running",
    "status": "running",
    "capabilities": "listing",
    "service": "service",
    "panel": "panel",
}


@dataclass
class Options:
    paths: AgentPaths
    verbose: bool


@click.group(cls=Program, modules={name: f"snippbot_agent.cli.{module}" for name, module in _MODULES.items()})
@click.option("--config", default=DEFAULT_CONFIG, show_default=True, help="The config file. State lives beside it.")
@click.option("-v", "--verbose", is_flag=True, help="Log each job.")
@click.version_option(__version__)
@click.pass_context
def main(context: click.Context, config: str, verbose: bool) -> None:
    """Let a snippbot-nb hub run commands on this machine."""
    context.obj = Options(AgentPaths(config), verbose)
