"""The flags that belong to a job rather than to its command."""

from snippbot_agent.protocol.schema import CommandSpec, Schema
from snippbot_nb.magics import flags


def text(kind: str, description: str) -> Schema:
    return Schema("string", format=kind, description=description)


def several(kind: str, description: str) -> Schema:
    return Schema("array", items=Schema("string", format=kind), description=description)


ON = text("target", "A name, pi-*, tag:lab, all, a,b or $variable.")
OUT = text("name", "Keep the result in this Python variable, even if it failed.")
CHECK = Schema("boolean", default=True, description="Go on after a failure, where it would raise an error.")
HELP = Schema("boolean", description="List the flags.")
SENDING = {
    "on": ON,
    "timeout": text("time", "Such as 30, 2m or none. Default: 5m; none with --bg or --session."),
    "label": text("label", "A name for `%remote attach` and the history."),
    "queue_for": text("time", "Wait this long for a device that is offline."),
    "out": OUT,
    "check": CHECK,
}
JOB = {
    **SENDING,
    "bg": Schema("boolean", description="Return at once, and follow the job in a widget."),
    "quiet": Schema("boolean", description="Show no output."),
    "batch": Schema("integer", description="Run on this many devices at a time."),
    "max_failures": Schema("integer", description="Start no further batch once more than this many have failed."),
    "var": several("name", "Pass a Python value as the environment variable of that name."),
    "ask": several("name", "Ask for a secret, and pass it to this job alone as that variable."),
    "push": several("name", "For python: send a Python value."),
    "pull": several("name", "For python: bring a value back."),
    "help": Schema("boolean", description="Describe the command and its own flags."),
}
# The argument of a contract that each of these fills.
FILLS = {"var": "env", "ask": "secrets", "push": "push", "pull": "pull"}


def job_flags(spec: CommandSpec | None = None) -> flags.Fields:
    """Those that make sense for this command."""
    fitting = {
        name: field
        for name, field in JOB.items()
        if not spec or name not in FILLS or FILLS[name] in spec.parameters.properties
    }
    return {**fitting, "arg": flags.ARG}


def command_flags(spec: CommandSpec) -> flags.Fields:
    """Without those that a job option fills or hides."""
    return {name: field for name, field in spec.parameters.properties.items() if name not in (*JOB, FILLS["ask"])}
