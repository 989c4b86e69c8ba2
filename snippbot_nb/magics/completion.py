"""Tab completion on a magic's line: verbs, commands, flags, devices, tags, labels and variables."""

import contextlib
import os
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

from snippbot_agent.protocol import calls
from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.protocol.schema import CommandSpec, Schema
from snippbot_nb.client.hub import newest_hub
from snippbot_nb.home import HubHome
from snippbot_nb.magics import flags, options
from snippbot_nb.magics.context import Context
from snippbot_nb.magics.verbs import VERBS

_LINE = re.compile(r"\s*(?:\w+\s*=\s*)?(%%?)remote\s(.*)")
_PATIENCE_S = 1


def matcher_for(context: Context) -> Any:
    @context_matcher(identifier="snippbot_nb", priority=100)  # type: ignore[untyped-decorator]
    def match(cursor: CompletionContext) -> SimpleMatcherResult:
        line = _LINE.fullmatch(cursor.text_until_cursor)
        fragment, offers = Completion(context, cell=line[1] == "%%").offer(line[2]) if line else ("", None)
        if offers is None:
            return {"completions": []}
        completions = [SimpleCompletion(offer, type="keyword") for offer in offers]
        return {"completions": completions, "matched_fragment": fragment, "suppress": True, "ordered": True}

    return match


class Completion:
    def __init__(self, context: Context, *, cell: bool) -> None:
        self._context = context
        self._verbs = {} if cell else VERBS

    def offer(self, line: str) -> tuple[str, list[str] | None]:
        """The part being typed, and what it could become; None leaves it to IPython, which knows local paths."""
        *before, current = re.split(r"\s+", line.lstrip())
        if current.startswith("--") and "=" in current:
            flag, _, current = current.partition("=")
            before.append(flag)
        fragment = current.rpartition(",")[2]
        candidates = self._candidates(before, fragment)
        if candidates is None:
            return fragment, None
        return fragment, [each for each in dict.fromkeys(candidates) if each.lower().startswith(fragment.lower())]

    def _candidates(self, before: list[str], fragment: str) -> Iterable[str] | None:
        if fragment.startswith("$"):
            return (f"${name}" for name in self._variables())
        if not before and not fragment.startswith("-"):
            return [*self._verbs, *sorted(name for name, spec in self._specs().items() if not spec.piped)]
        name = before[0] if before and not before[0].startswith("-") else "shell"
        verb = self._verbs.get(name)
        if verb:
            fields = verb.fields
        else:
            spec = self._specs().get(name)
            fields = {**(options.command_flags(spec) if spec else {}), **options.job_flags(spec)}
        awaiting = {flags.flag_for(name): field for name, field in fields.items() if not flags.is_switch(field)}
        if before and (field := awaiting.get(before[-1].replace("_", "-"))):
            return self._values(field)
        if verb and verb.placed and not fragment.startswith("-"):
            return self._values(fields[verb.placed[0]])
        return [flag for flag in flags.flag_names(fields) if flag not in before]

    def _values(self, field: Schema) -> Iterable[str] | None:
        first = field.choices()[0]
        kind = first.items or first
        if kind.format in ("target", "tag"):
            records = self._ask(calls.ListDevices(), list[calls.DeviceRecord]) or []
            tags = sorted({tag for record in records for tag in record.tags})
            if kind.format == "tag":
                return tags
            return [*(record.name for record in records), *(f"tag:{tag}" for tag in tags), "all"]
        if kind.format in ("job", "label"):
            page = self._ask(calls.History(limit=200), calls.HistoryPage)
            labels = [label for label in page.columns["label"] if label] if page else []
            return [*labels, *(page.columns["id"][:10] if page and kind.format == "job" else ())]
        if kind.format == "name":
            return self._variables()
        return None if kind.format == "path" else map(str, kind.enum)

    def _variables(self) -> list[str]:
        shell = self._context.shell
        return sorted(name for name in shell.user_ns if not name.startswith("_") and name not in shell.user_ns_hidden)

    def _specs(self) -> dict[str, CommandSpec]:
        return {spec.name: spec for spec in self._ask(calls.ListCommands("all"), list[CommandSpec]) or ()}

    def _ask(self, call: Any, reply_type: Any) -> Any:
        """None unless the hub answers promptly. A press of Tab never starts a hub."""
        with contextlib.suppress(SnippbotError, TimeoutError):
            if newest_hub() or (not os.environ.get("SNIPPBOT_NB_URL") and HubHome().daemon.pid()):
                reply = self._context.hub().connection.start_call(call, patience_s=0)
                return msgspec.json.decode(reply.result(_PATIENCE_S), type=reply_type)
        return None
