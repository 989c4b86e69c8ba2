"""The magic itself, and its place in IPython."""

import re
from collections import ChainMap
from typing import Any, cast

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, needs_local_scope, no_var_expand

from snippbot_agent.protocol.errors import InvalidInput
from snippbot_nb.client import FleetJobs, FleetResults, Job, Result
from snippbot_nb.magics import flags, options, words
from snippbot_nb.magics.completion import matcher_for
from snippbot_nb.magics.context import Context
from snippbot_nb.magics.following import briefly
from snippbot_nb.magics.sending import send
from snippbot_nb.magics.verbs import VERBS

_VERB_LINES = "\n".join(f"  %remote {f'{name} {verb.usage}':<26} {verb.summary}" for name, verb in VERBS.items())
HELP = f"""Run a command on paired devices, and show its output live.

  %%remote --on pi-1 --cwd ~/run          The cell is a shell script, sent untouched.
  %%remote python --on gpu-1 --session train --push frame --pull scores
  %remote get_system_info --on tag:lab    Any command that a device offers.
  %remote shell --on pi-1 -- uname -a     All after ` -- ` is the body.
  %remote COMMAND --help                  The command's own flags.

{_VERB_LINES}

For any job:
{flags.describe_flags(options.job_flags())}

An unquoted $name as a flag's value is that Python variable. Nothing else is expanded.
Interrupt cancels the job. A failure raises CommandFailed or FleetFailed, which stops Run All.
"""
_CELL_START = re.compile(r"\s*%%remote(?:[ \t]([^\n]*))?(?:\r?\n|\Z)")


@magics_class
class RemoteMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.context = Context(shell)
        self._muted: Any = None  # until its cell ends

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def remote(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> object:
        variables = ChainMap(local_ns or {}, self.context.shell.user_ns)
        try:
            outcome = self._dispatch(words.split(line, variables), cell, variables)
        except KeyboardInterrupt as interrupt:
            raise briefly(interrupt, "Stopped.") from None
        if not isinstance(outcome, Job | FleetJobs | Result | FleetResults):
            return outcome
        return self._already_shown(outcome) if cell is None else None

    remote.__doc__ = HELP

    def _dispatch(self, typed: list[words.Word], cell: str | None, variables: ChainMap[str, Any]) -> object:
        if cell is None and [word.text for word in typed] in ([], ["help"], ["--help"], ["-h"]):
            print(HELP)
            return None
        named = bool(typed) and not typed[0].is_flag and not typed[0].quoted
        name, rest = (typed[0].text, typed[1:]) if named else ("shell", typed)
        body = cell if cell and not cell.isspace() else None
        if name.lower() in VERBS and (cell is None or not self.context.is_command(name)):
            if body:
                raise InvalidInput(f"{name} takes no body. Write `%remote {name}`, with one percent sign.")
            return VERBS[name.lower()].run(self.context, rest)
        command = str(typed[0].value) if named and typed[0].variable else name
        return send(self.context, command, rest, body, variables, list(VERBS))

    def _already_shown(self, outcome: Any) -> object:
        """So that `result = %remote ...` works, and yet a bare `%remote ...` does not show its output twice."""

        def finish_prompt() -> None:
            if not self.context.in_kernel:
                print(repr(outcome).partition("\n")[0])

        self.unmute()
        outcome._ipython_display_, self._muted = finish_prompt, outcome
        return outcome

    def unmute(self, *_: object) -> None:
        if self._muted is not None:
            del self._muted._ipython_display_
            self._muted = None


def shield_body(lines: list[str]) -> list[str]:
    """Turn a `%%remote` cell into a call before IPython can dedent its body, strip prompts, or refuse it as empty."""
    source = "".join(lines)
    if not (start := _CELL_START.match(source)):
        return lines
    line, body = (start[1] or "").strip(), source[start.end() :] or "\n"
    # As ASCII, since IPython splits a cell at more kinds of line break than Python does.
    return [f"get_ipython().run_cell_magic('remote', {line!a}, {body!a})\n"]


# This keeps it out of the terminal's test for a finished cell, which would end the cell at its first line.
cast(Any, shield_body).has_side_effects = True


def install(shell: InteractiveShell) -> None:
    if shield_body in shell.input_transformers_cleanup:
        return
    magics = RemoteMagics(shell)
    shell.register_magics(magics)
    shell.events.register("post_run_cell", magics.unmute)
    shell.input_transformers_cleanup.insert(0, shield_body)
    shell.Completer.custom_matchers.append(matcher_for(magics.context))
