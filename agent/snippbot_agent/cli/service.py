"""`snippbot-device service install` and `uninstall`."""

import click
import psutil

from snippbot_agent.cli import Options
from snippbot_agent.cli.running import await_link, paired_config, refuse_from_a_job
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.service import installed_service, new_service


@click.group()
def service() -> None:
    """Start the agent at boot, with systemd or launchd."""


@service.command()
@click.option("--system/--user", "system_wide", default=None, help="Whose service it is. Default: root's is --system.")
@click.option("--print", "only_print", is_flag=True, help="Print the unit or plist, and change nothing.")
@click.pass_obj
def install(options: Options, system_wide: bool | None, only_print: bool) -> None:
    """Install the service and start it."""
    paths = options.paths
    paired_config(paths)
    wanted = new_service(paths, system_wide=system_wide)
    if only_print:
        return click.echo(wanted.definition(), nl=False)
    if (present := installed_service(paths)) and present.file != wanted.file:
        raise InvalidInput(f"{present.file} already runs this agent. Run `snippbot-device service uninstall` first.")
    click.echo(f"Installed {wanted.file}\nThe agent starts {wanted.install()}.")
    if (pid := paths.daemon.pid()) and psutil.Process(pid).children():
        return click.echo("It is busy now, so the service takes over at its next start.")
    paths.daemon.stop()
    paths.status.unlink(missing_ok=True)
    wanted.start()
    return click.echo(await_link(paths))


@service.command()
@click.option("--force", is_flag=True, help="Do it even from one of the agent's own jobs.")
@click.pass_obj
def uninstall(options: Options, force: bool) -> None:
    """Stop the service and remove it. The device stays paired."""
    if not (present := installed_service(options.paths)):
        return click.echo("There is no service for this config.")
    if not force:
        refuse_from_a_job(options.paths)
    present.uninstall()
    return click.echo(f"Removed {present.file}\n`snippbot-device start` runs the agent without it.")
