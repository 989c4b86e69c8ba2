"""What `%remote` does by itself, as opposed to the commands that devices offer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from snippbot_agent.protocol.errors import InvalidInput, some_of
from snippbot_agent.protocol.schema import Schema
from snippbot_nb.client import Device, FleetJobs, Job, Result
from snippbot_nb.client.reprs import jobs_in, markup, mime_bundle
from snippbot_nb.client.reprs.values import Table
from snippbot_nb.magics import flags, options
from snippbot_nb.magics.context import Context
from snippbot_nb.magics.following import briefly, check, follow, follow_in_background
from snippbot_nb.magics.notebook import Slot
from snippbot_nb.magics.options import several, text
from snippbot_nb.magics.sending import job_settings, take_options
from snippbot_nb.magics.words import Word

Given = dict[str, Any]
Action = Callable[[Context, Given], object]
VERBS: dict[str, "Verb"] = {}
_JOBS_SHOWN = 20


@dataclass
class Verb:
    action: Action
    fields: flags.Fields
    usage: str  # the fields that need no flag; those in brackets may be left out

    @property
    def name(self) -> str:
        return self.action.__name__

    @property
    def summary(self) -> str:
        return self.action.__doc__ or ""

    @property
    def placed(self) -> list[str]:
        return [name.strip("[]").lower().replace("target", "on") for name in self.usage.split()]

    def run(self, context: Context, words: Sequence[Word]) -> object:
        given, rest = take_options(words, {**self.fields, "help": options.HELP})
        if given.get("help"):
            print(f"%remote {self.name} {self.usage}\n{self.summary}\n\n{flags.describe_flags(self.fields)}")
            return None
        placed = {name: self.fields[name] for name in self.placed}
        flags.place(given, rest, placed, self.name, flags.flag_names(self.fields))
        for name, written in zip(self.placed, self.usage.split(), strict=True):
            if given.get(name) is None and not written.startswith("["):
                raise InvalidInput(f"{written} is missing: %remote {self.name} {self.usage}")
        return self.action(context, given)


def verb(usage: str = "", **fields: Schema) -> Callable[[Action], Action]:
    def add(action: Action) -> Action:
        VERBS[action.__name__] = Verb(action, fields, usage)
        return action

    return add


_JOB = text("job", "A job's id, or a label.")
_TRANSFER = {
    "source": text("path", "A file or a folder."),
    "destination": text("path", "What the copy will be called."),
    "exclude": several("glob", "Leave out what matches."),
    **options.SENDING,
    "timeout": text("time", "Such as 30 or 2m. Default: none."),
}


@verb(
    tag=several("tag", "Give the device this tag."),
    replaces=text("target", "Take over this device's name and history."),
    wait=Schema("boolean", default=True, description="Show the code and return at once."),
    out=text("name", "Keep the Device (with --no-wait, the Invitation) in this Python variable."),
)
def pair(context: Context, given: Given) -> object:
    """Show a code for a new device, and wait for it."""
    invitation = context.hub().pair(given.get("tag"), replaces=given.get("replaces"))
    if not given.get("wait", True):
        context.keep(given.get("out"), invitation)
        return invitation
    slot, ending = Slot(context.shell), "This code is no longer open."
    slot.show(mime_bundle(invitation))
    try:
        device = invitation.wait()
        ending = f"Paired {device.name}."
    except KeyboardInterrupt as interrupt:
        invitation.close()
        raise briefly(interrupt, "The code was voided.") from None
    finally:
        slot.show({"text/plain": ending})
    context.keep(given.get("out"), device)
    return None


@verb("[TARGET]", on=options.ON)
def devices(context: Context, given: Given) -> object:
    """List the paired devices, as a DataFrame."""
    return context.hub(given.get("on")).devices(given.get("on"))


@verb("[TARGET]", on=options.ON, clear=Schema("boolean", description="Forget the default."))
def use(context: Context, given: Given) -> object:
    """Set the target of cells that have no --on."""
    if given.get("clear"):
        context.default = None
        print("There is no default target now.")
        return None
    target, _ = context.find(given.get("on"))
    context.default = given.get("on", context.default)
    print(f"Cells run on {target.name if isinstance(target, Device) else some_of(target.names, 20)}.")
    return None


@verb("[TARGET]", on=options.ON)
def commands(context: Context, given: Given) -> object:
    """List what the devices can run."""
    _, specs = context.find(given.get("on", context.default or "all"))
    rows = [
        [name, f"Unavailable. {spec.unavailable}" if spec.unavailable else re.split(r"(?<=\.)\s", spec.description)[0]]
        for name, spec in sorted(specs.items())
        if not spec.piped
    ]
    table = Table(["command", "what it does"], rows)
    Slot(context.shell).show({"text/plain": table.text(), "text/html": markup.page(table.html())})
    return None


@verb(
    "[TARGET]",
    on=options.ON,
    label=text("label", "Only jobs with this label."),
    since=text("time", "Such as 2h, or a date."),
    limit=Schema("integer", default=_JOBS_SHOWN, description="At most this many."),
)
def jobs(context: Context, given: Given) -> object:
    """List the newest jobs, as a DataFrame."""
    on = given.pop("on", None)
    return context.hub(on).history(on, **{"limit": _JOBS_SHOWN, **given})


@verb("JOB", job=_JOB, out=options.OUT, check=options.CHECK, bg=options.JOB["bg"], quiet=options.JOB["quiet"])
def attach(context: Context, given: Given) -> object:
    """Show a job's output from its start, and follow it. An interrupt leaves it running."""
    job = _job(context, given)
    if given.get("bg"):
        context.keep(given.get("out"), job)
        follow_in_background(context, jobs_in(job), given, pty=False)
        return job
    outcome = follow(
        context, lambda view: job.wait(check=False, progress=view), given, fleet=isinstance(job, FleetJobs)
    )
    return check(outcome, given)


@verb("JOB", job=_JOB)
def cancel(context: Context, given: Given) -> object:
    """Stop a job."""
    job = _job(context, given)
    going = [each.device for each in jobs_in(job) if each.state != "completed"]
    job.cancel()
    print(f"Cancelled on {some_of(going)}." if going else "It had already ended.")
    return None


@verb("SOURCE [DESTINATION]", **_TRANSFER)
def put(context: Context, given: Given) -> object:
    """Copy a file or a folder to devices."""
    return _transfer("put", context, given)


@verb("SOURCE [DESTINATION]", **_TRANSFER)
def get(context: Context, given: Given) -> object:
    """Copy a file or a folder from devices."""
    return _transfer("get", context, given)


@verb()
def panel(context: Context, given: Given) -> object:
    """Pair devices, fill in forms and browse history, in a widget."""
    _require_kernel(context, "panel")
    return context.hub().panel()


@verb("[TARGET]", on=options.ON)
def dashboard(context: Context, given: Given) -> object:
    """Live charts of heartbeats."""
    _require_kernel(context, "dashboard")
    return context.hub(given.get("on")).dashboard(given.get("on"))


def _job(context: Context, given: Given) -> Job | FleetJobs:
    job = given["job"].job if isinstance(given["job"], Result) else given["job"]
    return job if isinstance(job, Job | FleetJobs) else context.hub().job(str(job))


def _transfer(direction: str, context: Context, given: Given) -> object:
    target, _ = context.find(given.get("on"))
    settings = {"exclude": given.get("exclude", ()), "check": False, **job_settings(given)}
    copy = partial(getattr(target, direction), given["source"], given.get("destination"), **settings)
    return check(follow(context, lambda _: copy(), given, fleet=not isinstance(target, Device)), given)


def _require_kernel(context: Context, what: str) -> None:
    if not context.in_kernel:
        raise InvalidInput(f"The {what} needs a notebook. `snippbot-nb studio` opens the like of it in a browser.")
