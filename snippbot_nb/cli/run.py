"""`snippbot-nb run`."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import click

from snippbot_agent.protocol.errors import InvalidInput, NotFound, SnippbotError, suggest
from snippbot_agent.protocol.limits import REQUEST_BYTES
from snippbot_agent.protocol.schema import CommandSpec
from snippbot_nb.cli.printing import json_option, print_json
from snippbot_nb.cli.watching import Watch, save_option, standing_for_a_job
from snippbot_nb.client.device import Fleet
from snippbot_nb.client.hub import Hub, connect
from snippbot_nb.client.submission import cancel_quietly
from snippbot_nb.magics import flags

_AFTER_DASHES = "snippbot.after_dashes"


class _KeepingDashes(click.Command):
    """Click would drop `--`, and what follows it would pass for the command's flags."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_AFTER_DASHES] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


@click.command(cls=_KeepingDashes, add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[COMMAND] [ITS FLAGS] [-- PROGRAM...]")
@click.option("--on", "target", metavar="TARGET", help='A name, "pi-*", tag:lab, all or "a,b". Default: the only one.')
@click.option("--from", "body_file", type=click.File(encoding="utf-8-sig"), help="Read the script from a file, or -.")
@click.option("--var", "variables", metavar="NAME", multiple=True, help="Pass on this environment variable.")
@click.option("--timeout", metavar="DURATION", help="Such as 90s or 2h, or none. Default: 5m; none with --bg.")
@click.option("--label", help="A name to find the job by.")
@click.option("--queue-for", metavar="DURATION", help="Wait this long for a device that is offline.")
@click.option("--batch", type=click.IntRange(1), help="Run on this many devices at a time.")
@click.option("--max-failures", type=click.IntRange(0), help="Start no more batches once more have failed.")
@click.option("--bg", is_flag=True, help="Start it and print its id.")
@save_option
@json_option
@click.option("-h", "--help", "wants_help", is_flag=True, help="Show this, or a COMMAND's own flags.")
@click.pass_context
def run(
    context: click.Context,
    /,
    words: tuple[str, ...],
    target: str | None,
    body_file: TextIO | None,
    variables: tuple[str, ...],
    bg: bool,
    save_in: Path | None,
    as_json: bool,
    wants_help: bool,
    **options: Any,
) -> None:
    """Run a command on devices, and exit with its code.

    \b
      snippbot-nb run --on pi-1 'uname -a'
      snippbot-nb run --on tag:lab -- df -h /
      snippbot-nb run get_system_info --on all --json

    Ctrl-C cancels the job. A timeout exits with 124, and a job that has no exit code with 255.
    """
    after_dashes = context.meta[_AFTER_DASHES]
    if not words and (wants_help or not (after_dashes or body_file)):
        click.echo(context.get_help())
        context.exit(0 if wants_help else 2)
    named = bool(words) and words[0].isidentifier()
    with standing_for_a_job(), connect() as hub:
        fleet = hub.fleet(target or "all") if target or wants_help else _only_device(hub)
        spec = _contract(fleet, words[0] if named else "shell")
        if wants_help:
            return click.echo(flags.describe_command(spec))
        own_flags = [flag for option in context.command.params for flag in option.opts if flag.startswith("--")]
        args = flags.arguments(spec, words[named:], _body(after_dashes, body_file), own_flags)
        _add_local_values(args, spec, variables)
        options = {name: value for name, value in options.items() if value is not None}
        if options.get("timeout", "").strip().lower() == "none":
            options["timeout"] = None
        if bg:
            return _start(fleet, spec.name, args, options, as_json=as_json)
        watch = Watch(as_json=as_json, save_in=save_in)
        try:
            results = fleet.run(spec.name, args=args, check=False, progress=watch, **options)
        except KeyboardInterrupt:  # which has cancelled the jobs
            watch.finish(watch.jobs)
            raise
        except BrokenPipeError:  # as with `| head`
            cancel_quietly([job for job in watch.jobs if job.feed.record])
            raise
        raise SystemExit(watch.finish([result.job for result in results.values()]))


def _only_device(hub: Hub) -> Fleet:
    if not (records := hub.device_records()):
        raise NotFound("No device is paired yet. `snippbot-nb pair` invites one.")
    if len(records) > 1:
        raise InvalidInput(f"Say where, with --on. {suggest('', [record.name for record in records])}")
    return Fleet(hub, records)


def _contract(fleet: Fleet, name: str) -> CommandSpec:
    if not (commands := fleet.commands):
        raise NotFound(f"{fleet.names[0]} has never been online. Run `snippbot-device start` on it.")
    if not (spec := commands.get(name) or commands.get(name.lower())):
        raise NotFound(f"There is no command {name!r}. {suggest(name, commands)} To run a program: -- {name}")
    return spec


def _body(after_dashes: Sequence[str], file: TextIO | None) -> str | None:
    if file and after_dashes:
        raise InvalidInput("Give the script either with --from or after --.")
    if not file:
        # One word is a script. Several are a program and its arguments, which stay as they were quoted here.
        return shlex.join(after_dashes) if len(after_dashes) > 1 else next(iter(after_dashes), None)
    try:
        return file.read()
    except UnicodeDecodeError:
        raise InvalidInput(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from None


def _add_local_values(args: dict[str, Any], spec: CommandSpec, variables: Sequence[str]) -> None:
    """The two ways to send a secret that keep it out of this process's arguments."""
    for name in variables:
        if name not in os.environ:
            raise InvalidInput(f"--var takes the name of an exported variable, and {name.partition('=')[0]} is none.")
        args.setdefault("env", {})[name] = os.environ[name]
    for name, value in args.items():
        if value == "-" and any(each.format == "binary" for each in spec.parameters.properties[name].choices()):
            args[name] = sys.stdin.buffer.read(REQUEST_BYTES + 1)


def _start(fleet: Fleet, command: str, args: dict[str, Any], options: dict[str, Any], *, as_json: bool) -> None:
    if options.keys() & {"batch", "max_failures"}:
        raise InvalidInput("--batch and --max-failures need this program to stay and start each batch. Leave out --bg.")
    jobs = list(fleet.start(command, args=args, **options).values())
    for job in jobs:
        if as_json:
            print_json({"id": job.id, "device": job.device, "state": job.state})
        else:
            click.echo(job.id)
    outcomes = [job.record.outcome for job in jobs if job.record.outcome]
    if refused := [outcome.error for outcome in outcomes if outcome.status == "undelivered"]:
        raise SnippbotError(f"{len(refused)} of {len(jobs)} did not start. {refused[0]}")
