"""Command-line flags from a contract, and their values as its arguments. The magics and `snippbot-nb run` share it."""

import json
import math
import textwrap
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import UNSET

from snippbot_agent.protocol.errors import InvalidInput, suggest
from snippbot_agent.protocol.schema import CommandSpec, Schema
from snippbot_nb.client.reprs.screen import clean
from snippbot_nb.magics.words import Word

Fields = Mapping[str, Schema]
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_EXPECTED = {"integer": "a whole number", "number": "a number", "boolean": "true or false", "object": "KEY=VALUE"}
# `--arg NAME=VALUE` reaches an argument even when a job option has taken its name.
ARG = Schema("array", format="NAME=VALUE", description="An argument of the command, by its exact name.")


def arguments(
    spec: CommandSpec, words: Sequence[str | Word], body: str | None = None, options: Iterable[str] = ()
) -> dict[str, Any]:
    """A command's arguments. Words without a flag fill its body, then its required arguments in order.

    `options` names the caller's own flags, to offer when one is mistyped.
    """
    fields = spec.parameters.properties
    values, rest = take(_with_args_as_flags(spec, words), fields)
    if body is not None:
        if not spec.body:
            raise InvalidInput(f"{spec.name} takes no body. Give its arguments as flags; --help lists them.")
        _store(values, spec.body, fields[spec.body], Word(body), "The body")
    order = [name for name in dict.fromkeys([spec.body, *spec.parameters.required]) if name and name in fields]
    if spec.body not in spec.parameters.required and len(rest) < len(set(order) - set(values)):
        order = [name for name in order if name != spec.body]  # too few words to spare one for it
    place(values, rest, {name: fields[name] for name in order}, spec.name, [*flag_names(fields), *options])
    if missing := [name for name in spec.parameters.required if name not in values]:
        raise InvalidInput(f"{spec.name} needs {' and '.join(map(flag_for, missing))}. --help tells more.")
    return values


def take(words: Sequence[str | Word], fields: Fields) -> tuple[dict[str, Any], list[Word]]:
    """The values of the flags that `fields` knows, and all the other words in order."""
    names = {flag_for(name): name for name in fields}
    values: dict[str, Any] = {}
    queue, rest = deque(map(_as_word, words)), []
    while queue:
        word = queue.popleft()
        typed, equals, _ = word.text.partition("=")
        flag = flag_for(typed[2:]) if word.is_flag else ""
        negated = names.get(flag.replace("--no-", "--", 1))
        if name := names.get(flag):
            if equals:
                value = word.after(typed + equals)
            elif is_switch(fields[name]):
                value = Word("true")
            elif queue and not queue[0].is_flag:
                value = queue.popleft()
            else:
                raise InvalidInput(f"{flag} needs a value. For one that starts with two dashes, write {flag}=VALUE.")
            _store(values, name, fields[name], value, flag)
        elif negated and is_switch(fields[negated]) and not equals:
            _store(values, negated, fields[negated], Word("false"), flag_for(negated))
        else:
            rest.append(word)
    return values, rest


def place(values: dict[str, Any], words: Sequence[Word], fields: Fields, what: str, flags: Iterable[str]) -> None:
    """Give the words that no flag took to the `fields` that have no value yet."""
    for word in words:
        if word.is_flag:
            flag = word.text.partition("=")[0]
            raise InvalidInput(f"{what} has no flag {flag}. {suggest(flag, set(flags))}")
    free = [name for name in fields if name not in values]
    if len(words) > len(free):
        raise InvalidInput(
            f"{what} has no place for {words[len(free)].text!r}. Flags start with two dashes, "
            "and a value with spaces goes in quotes. --help tells more."
        )
    for name, word in zip(free, words, strict=False):
        _store(values, name, fields[name], word, flag_for(name))


def flag_for(name: str) -> str:
    return "--" + name.lower().replace("_", "-")


def flag_names(fields: Fields) -> list[str]:
    """As they are usually typed: a switch that is on by default has only its `--no-` form to offer."""
    return [
        flag_for(f"no_{name}" if is_switch(field) and field.default is True else name) for name, field in fields.items()
    ]


def is_switch(field: Schema) -> bool:
    return all(choice.type == "boolean" for choice in field.choices())


def describe_flags(fields: Fields, required: Iterable[str] = ()) -> str:
    rows = []
    for flag, (name, field) in zip(flag_names(fields), fields.items(), strict=True):
        notes = [field.description, "Required." * (name in required)]
        if field.default not in (UNSET, None, "", [], {}) and not is_switch(field):
            notes.append(f"Default: {field.default}.")
        rows.append((f"  {flag} {_placeholder(field)}".rstrip(), " ".join(filter(None, notes))))
    width = min(32, max((len(usage) for usage, _ in rows), default=0)) + 2
    return "\n".join(
        textwrap.fill(f"{usage:<{width - 2}}  {words}", 100, subsequent_indent=" " * width) for usage, words in rows
    )


def describe_command(spec: CommandSpec, fields: Fields | None = None) -> str:
    parts = [
        f"{spec.name}: {spec.description}",
        spec.unavailable and f"Unavailable: {spec.unavailable}",
        describe_flags(spec.parameters.properties if fields is None else fields, spec.parameters.required),
        spec.body and f"A cell's body, or a word with no flag, fills {flag_for(spec.body)}.",
        spec.returns and f"Returns: {spec.returns}",
    ]
    return clean("\n\n".join(filter(None, parts)), colour=False)


def _placeholder(field: Schema) -> str:
    first = field.choices()[0]
    if first.enum:
        return "|".join(map(str, first.enum))
    if first.format and first.format != "binary":
        return first.format.upper()
    if first.type == "array":
        return f"{_placeholder(first.items or Schema())} ..."
    words = {"boolean": "", "integer": "N", "number": "N", "object": "KEY=VALUE", "string": "TEXT"}
    return words.get(first.type or "", "VALUE")


def _as_word(word: str | Word) -> Word:
    return Word(word) if isinstance(word, str) else word


def _with_args_as_flags(spec: CommandSpec, words: Sequence[str | Word]) -> list[Word]:
    queue, flags = deque(map(_as_word, words)), []
    while queue:
        word = queue.popleft()
        if word.is_flag and word.text.partition("=")[0] == "--arg":
            pair = word.after("--arg=") if word.text != "--arg" else queue.popleft() if queue else Word("")
            name, equals, _ = pair.text.partition("=")
            if not equals:
                raise InvalidInput("--arg takes NAME=VALUE.")
            if flag_for(name) not in map(flag_for, spec.parameters.properties):
                raise InvalidInput(f"{spec.name} has no argument {name!r}. {suggest(name, spec.parameters.properties)}")
            word = pair._replace(text=f"--{pair.text}", quoted=False)
        flags.append(word)
    return flags


def _store(values: dict[str, Any], name: str, field: Schema, word: Word, where: str) -> None:
    value, earlier = _convert(field, word, where), values.get(name)
    if isinstance(value, list) and isinstance(earlier, list):
        value = earlier + value
    elif isinstance(value, dict) and isinstance(earlier, dict):
        value = earlier | value
    elif name in values:
        raise InvalidInput(f"{flag_for(name)} is given twice. Keep one.")
    values[name] = value


def _convert(field: Schema, word: Word, where: str) -> Any:
    if word.text == f"${word.variable}":
        listed = field.choices()[0].type == "array" and isinstance(word.value, str | int | float)
        return [word.value] if listed else word.value
    for choice in field.choices():
        try:
            return _parse(choice, word, where)
        except (ValueError, LookupError) as error:
            if isinstance(error, InvalidInput) and not field.any_of:
                raise
    if word.text.strip().lower() in ("none", "null") and len(field.choices()) < len(field.any_of):
        return None
    first = field.choices()[0]
    expected = f"one of {', '.join(map(str, first.enum))}" if first.enum else _EXPECTED.get(first.type or "", "JSON")
    given = "" if field.write_only else f", not {word.text!r}"
    raise InvalidInput(f"{where} takes {expected}{given}.")


def _parse(field: Schema, word: Word, where: str) -> Any:
    text = word.text
    if field.enum and text not in field.enum:
        return {str(choice).lower(): choice for choice in field.enum}[text.strip().lower()]
    match field.type:
        case "string" if word.variable:
            return f"{text.removesuffix(f'${word.variable}')}{word.value}"
        case "string":
            return text
        case "boolean":
            return _TRUTHS[text.strip().lower()]
        case "integer":
            return int(text, 0 if text.strip().lower().startswith(("0x", "0o", "0b")) else 10)
        case "number" if math.isfinite(number := float(text)):
            return number
        case "array" if isinstance(parsed := _json_or_text(text), list):
            return parsed
        case "array":
            item = field.items or Schema()
            pieces = text.split(",") if item.enum or item.type in ("integer", "number") else [text]
            return [_convert(item, word._replace(text=piece), where) for piece in pieces]
        case "object" if isinstance(parsed := _json_or_text(text), dict):
            return parsed
        case "object" if (key := text.partition("=")[0]) and key != text:
            known = field.properties.get(key, field.additional_properties)
            item = known if isinstance(known, Schema) else Schema()
            return {key: _convert(item, word.after(f"{key}="), f"{where} {key}")}
        case None:
            return _json_or_text(text)
    raise ValueError(text)


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
