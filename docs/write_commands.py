"""Writes commands.md from the built-in contracts. Run it after changing one: python docs/write_commands.py"""

import json
import re
from itertools import groupby
from pathlib import Path

from msgspec import UNSET

from snippbot_agent.protocol.schema import CommandSpec, Schema
from snippbot_agent.registry import built_in_commands

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
# Commands

<!-- Generated from the contracts by docs/write_commands.py. Edit the contracts, not this page. -->

Each command runs in any of these ways. A device's [plugins](plugins.md) add more.

```python
pi.run("screenshot", scale=0.5)              # a Result; a fleet has run() too
%remote screenshot --on pi-1 --scale 0.5     # an argument such as allow_black is the flag --allow-black
pi.form("screenshot")
```

`snippbot-device capabilities` on a device, or `pi.commands`, tells which of them it can run and how to add the rest.
The `capabilities` list in the agent's config turns them on by the names below.
"""
TYPE_NAMES = {"string": "text", "object": "dict", "array": "list", "boolean": "true or false", None: "any"}


def page() -> str:
    specs = sorted((command.spec for command in built_in_commands().values()), key=lambda spec: spec.capability)
    index = [
        f"| `{capability}` | {', '.join(f'[`{spec.name}`](#{spec.name})' for spec in group)} |"
        for capability, group in groupby(specs, lambda spec: spec.capability)
    ]
    return "\n".join([INTRODUCTION, "| Capability | Commands |", "|---|---|", *index, "", *map(section, specs)])


def section(spec: CommandSpec) -> str:
    notes = [f"Capability: `{spec.capability}`."]
    notes += [f"A `%%remote` cell fills `{spec.body}`."] * bool(spec.body)
    notes += ["It streams to and from a library method, so it has no form or magic."] * spec.piped
    parts = [f"## {spec.name}", spec.description, " ".join(notes)]
    if rows := argument_rows(spec.parameters):
        parts.append("\n".join(["| Argument | Type | Default | Meaning |", "|---|---|---|---|", *rows]))
    parts += [f"Result: {spec.returns}"] * bool(spec.returns)
    return "\n\n".join(parts) + "\n"


def argument_rows(parent: Schema, prefix: str = "") -> list[str]:
    rows = []
    for name, schema in parent.properties.items():
        meaning = schema.description + " Kept out of history." * schema.write_only
        rows.append(f"| `{prefix}{name}` | {type_of(schema)} | {default_of(schema)} | {cell(meaning)} |")
        for choice in schema.choices():
            rows += argument_rows(choice, f"{prefix}{name}.")
            rows += argument_rows(choice.items, f"{prefix}{name}[].") if choice.items else []
    return rows


def type_of(schema: Schema) -> str:
    if schema.any_of:
        return " or ".join(map(type_of, schema.choices()))
    if schema.enum:
        return ", ".join(f"`{value}`" for value in schema.enum)
    if schema.format == "binary":
        return "text or bytes"
    if schema.items:
        count = f"{schema.min_items} × " if schema.min_items and schema.min_items == schema.max_items else ""
        return f"list of {count}{type_of(schema.items)}"
    bounds = {"≥": schema.minimum, ">": schema.exclusive_minimum, "≤": schema.maximum, "<": schema.exclusive_maximum}
    limits = ", ".join(f"{sign} {bound:.15g}" for sign, bound in bounds.items() if bound is not None)
    return f"{TYPE_NAMES.get(schema.type, schema.type)} {limits}".strip()


def default_of(schema: Schema) -> str:
    if schema.default is UNSET:
        return "required"
    return "" if schema.default in (None, "", [], {}) else f"`{json.dumps(schema.default)}`"


def cell(text: str) -> str:
    return re.sub(r"\s+", " ", text).replace("|", r"\|").strip()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
