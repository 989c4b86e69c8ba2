"""Running a device's command from a magic."""

import getpass
import json
import os
from collections.abc import Mapping, Sequence
from datetime import date, time
from functools import partial
from numbers import Number
from typing import Any
from uuid import uuid4

from IPython.core.error import StdinNotImplementedError

from snippbot_agent.protocol.errors import InvalidInput, NotFound, suggest
from snippbot_agent.protocol.schema import CommandSpec, to_wire
from snippbot_nb.client import Device, Fleet
from snippbot_nb.client.reprs import Work, jobs_in
from snippbot_nb.client.reprs.screen import clean
from snippbot_nb.magics import flags, options
from snippbot_nb.magics.context import Context, variable_names
from snippbot_nb.magics.following import check, follow, follow_in_background
from snippbot_nb.magics.words import Word, look_up


def send(
    context: Context,
    command: str,
    words: Sequence[Word],
    body: str | None,
    variables: Mapping[str, Any],
    verbs: Sequence[str] = (),
) -> Work | None:
    given, rest = take_options(words, options.JOB)
    try:
        target, specs = context.find(given.get("on", "all" if given.get("help") else None))
    except InvalidInput:
        if "on" not in given:  # a mistyped command or --on is the more useful thing to hear of
            target, specs = context.find("all")
            flags.arguments(_spec(command, specs, verbs, target), rest, body, flags.flag_names(options.JOB))
        raise
    spec = _spec(command, specs, verbs, target)
    if given.get("help"):
        print(help_for(spec))
        return None
    _require_fitting(given, spec)
    args = flags.arguments(spec, rest, body, flags.flag_names(options.job_flags(spec)))
    args |= _from_python(given, args, variables)
    settings = job_settings(given)
    if given.get("bg"):
        if len(target.records) > 1:  # only a label finds all of a fleet's jobs again
            settings.setdefault("label", f"bg-{uuid4().hex[:6]}")
        started = target.start(spec.name, args=args, **settings)
        context.keep(given.get("out"), started)
        follow_in_background(context, jobs_in(started), given, pty=args.get("pty") is True)
        return started
    if isinstance(target, Fleet):
        settings |= {name: given.get(name) for name in ("batch", "max_failures")}
    run = partial(target.run, spec.name, args=args, check=False, **settings)
    outcome = follow(context, lambda view: run(progress=view), given, fleet=isinstance(target, Fleet))
    for name in args.get("pull", ()):  # only what was asked for, whatever else a device sent
        if name in outcome.values:
            context.keep(name, outcome.values[name])
    return check(outcome, given)


def take_options(words: Sequence[Word], fields: flags.Fields) -> tuple[dict[str, Any], list[Word]]:
    given, rest = flags.take(words, fields)
    if "out" in given and len(variable_names(given["out"], "--out")) != 1:
        raise InvalidInput("--out takes one name.")
    if "on" in given and given["on"] is None:  # it must not fall through to the default target
        raise InvalidInput("The variable given to --on is None. Give it a name, a list, a Device or a Fleet.")
    return given, rest


def job_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    settings = {name: given[name] for name in ("timeout", "label", "queue_for") if name in given}
    if str(settings.get("timeout")).strip().lower() == "none" and "timeout" in settings:
        settings["timeout"] = None
    if settings.get("label") is not None:
        settings["label"] = str(settings["label"])
    return settings


def help_for(spec: CommandSpec) -> str:
    own = flags.describe_command(spec, options.command_flags(spec))
    for name, field in spec.parameters.properties.items():
        if name in options.JOB and name not in options.FILLS:
            own += f"\n\nIts own {name} is given as --arg {name}=VALUE. {clean(field.description, colour=False)}"
    return f"{own}\n\nFor any job:\n{flags.describe_flags(options.job_flags(spec))}"


def _spec(command: str, specs: Mapping[str, CommandSpec], verbs: Sequence[str], target: Device | Fleet) -> CommandSpec:
    who = target.name if isinstance(target, Device) else "The fleet"
    if not specs:
        raise NotFound(f"{who} has never connected, so its commands are not known. Run `snippbot-device start` on it.")
    spec = specs.get(command) or specs.get(command.lower().replace("-", "_"))
    if not spec:
        offered = [name for name, each in specs.items() if not each.piped]
        raise NotFound(
            f"{who} has no command {command!r}. {suggest(command, [*offered, *verbs], most=6)} "
            "`%remote commands` lists them, and `%remote shell -- PROGRAM` runs any program."
        )
    if spec.piped:
        raise InvalidInput(f"{spec.name} streams its data, so it is called through its method on a device.")
    return spec


def _require_fitting(given: Mapping[str, Any], spec: CommandSpec) -> None:
    for name in given.keys() - options.job_flags(spec).keys():
        commands = ["python"] if name in ("push", "pull") else ["shell", "python"]
        if spec.name in commands:
            raise InvalidInput(f"This device's {spec.name} cannot take --{name}. It needs our own agent, up to date.")
        raise InvalidInput(f"{spec.name} has no use for --{name}, which is for {' and '.join(commands)}.")
    if given.get("bg") and given.keys() & {"batch", "max_failures"}:
        raise InvalidInput("A rolling change is steered by its cell, so it cannot go with --bg. Drop one of the two.")
    if given.get("bg") and "pull" in given and "out" not in given:
        raise InvalidInput("With --bg, the values come later. Add --out job, and get them with job.wait().values.")


def _from_python(given: Mapping[str, Any], args: Mapping[str, Any], variables: Mapping[str, Any]) -> dict[str, Any]:
    named = {option: variable_names(given.get(option), f"--{option}") for option in options.FILLS}
    filled: dict[str, Any] = {
        "env": {name: _as_text(name, look_up(name, variables)) for name in named["var"]},
        "push": {name: look_up(name, variables) for name in named["push"]},
        "pull": named["pull"],
        "secrets": {name: _ask(name) for name in named["ask"]},  # last, once all else is known to be right
    }
    if filled["env"]:
        filled["env"] = {**args.get("env", {}), **filled["env"]}
    return {name: value for name, value in filled.items() if value}


def _as_text(name: str, value: object) -> str:
    if type(value).__module__ == "numpy":
        value = to_wire(value, name)
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(to_wire(value, name), ensure_ascii=False)
    if isinstance(value, str | os.PathLike):
        return str(to_wire(value, name))
    if isinstance(value, Number | date | time):
        return str(value)
    raise InvalidInput(
        f"--var {name} is {'None' if value is None else f'a {type(value).__name__}'}, which a variable cannot hold. "
        "Pass text, a number, a list or a dict; or use --stdin $name, or `%%remote python --push`."
    )


def _ask(name: str) -> str:
    try:
        return getpass.getpass(f"{name}: ")
    except (StdinNotImplementedError, EOFError):
        raise InvalidInput(f"There is nobody here to ask for {name}. Call the library with secrets= instead.") from None
