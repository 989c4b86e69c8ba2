"""`snippbot-device capabilities`."""

from itertools import groupby

import click

from snippbot_agent.cli import Options
from snippbot_agent.config import load_config
from snippbot_agent.registry import Registry


@click.command()
@click.pass_obj
def capabilities(options: Options) -> None:
    """List what this machine can do, and how to add the rest."""
    registry = Registry(load_config(options.paths.config))
    specs = sorted(registry.specs(), key=lambda spec: (spec.capability, spec.unavailable))
    for (capability, unavailable), group in groupby(specs, lambda spec: (spec.capability, spec.unavailable)):
        click.echo(f"{'no' if unavailable else 'yes':<5}{capability:<22}{', '.join(spec.name for spec in group)}")
        if unavailable:
            click.echo(f"{'':<5}{unavailable}")
    for problem in registry.problems:
        click.echo(problem)
