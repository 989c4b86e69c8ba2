"""`snippbot-device capabilities`."""

from itertools import groupby

import click

from snippbot_agent.cli import Options
from snippbot_agent.config import load_config
from snippbot_agent.optional import missing_libraries, own_python
from snippbot_agent.registry import Registry


@click.command()
@click.pass_obj
def capabilities(options: Options) -> None:
    """List what this machine can do, and how to add the rest."""
    registry = Registry(load_config(options.paths.config))
    specs = sorted(registry.specs(), key=lambda spec: (spec.capability, spec.unavailable))
    width = max(len(spec.capability) for spec in specs)
    for (capability, unavailable), group in groupby(specs, lambda spec: (spec.capability, spec.unavailable)):
        verdict = click.style("no ", fg="yellow") if unavailable else click.style("yes", fg="green")
        click.echo(f"{verdict}  {capability:<{width}}  {', '.join(spec.name for spec in group)}")
        if unavailable:
            click.echo(f"     {unavailable}")
    if lacking := missing_libraries(pynvml="nvidia-ml-py"):
        click.echo(f"\nHeartbeats have no figures from NVIDIA GPUs. {lacking}")
    click.echo()
    for problem in registry.problems:
        click.secho(problem, fg="red")
    click.echo(f"Libraries and plugins go into the environment of {own_python()}")
