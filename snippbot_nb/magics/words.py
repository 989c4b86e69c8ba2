"""Splitting a magic's line into words. Nothing in it is expanded or run."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from snippbot_agent.protocol.errors import InvalidInput

# A backslash escapes only a quote or a space, so that a Windows path can be typed as it is.
_PART = r"""'([^']*)'|"((?:\\"|[^"])*)"|\\([\s'"])|([^\s'"])"""
_WORD = re.compile(rf"(?:{_PART})+")
_SPACE = re.compile(r"\s*")
_VARIABLE = re.compile(r"((?:[^'\"$]*=)?)\$([^\W\d]\w*)")


class Word(NamedTuple):
    """Text, and for an unquoted `$name` or `KEY=$name` the Python value that stands in for its end."""

    text: str
    quoted: bool = False  # it starts with a quote, so it is never a flag
    variable: str | None = None
    value: Any = None

    @property
    def is_flag(self) -> bool:
        return self.text.startswith("--") and not self.quoted

    def after(self, start: str) -> "Word":
        return self._replace(text=self.text.removeprefix(start), quoted=True)


def split(line: str, variables: Mapping[str, Any]) -> list[Word]:
    """A `#` that starts a word begins a comment. All that follows ` -- ` is one word, exactly as typed."""
    words, position = list[Word](), 0
    while (position := _skip_space(line, position)) < len(line) and line[position] != "#":
        match = _WORD.match(line, position)
        if not match or line[match.end() : match.end() + 1].strip():
            raise InvalidInput(f"A quote is not closed in: {line[position:]}")
        position = match.end()
        if match[0] == "--":
            return [*words, Word(line[position:].strip(), quoted=True)]
        words.append(_word(match[0], variables))
    return words


def look_up(name: str, variables: Mapping[str, Any], advice: str = "Run the cell that sets it.") -> Any:
    if name not in variables:
        raise InvalidInput(f"There is no Python variable {name!r}. {advice}")
    return variables[name]


def _skip_space(line: str, position: int) -> int:
    space = _SPACE.match(line, position)
    return space.end() if space else position


def _word(raw: str, variables: Mapping[str, Any]) -> Word:
    if found := _VARIABLE.fullmatch(raw):
        advice = f"Run the cell that sets it, or write '${found[2]}' in quotes to send it as text."
        return Word(raw, variable=found[2], value=look_up(found[2], variables, advice))
    parts = re.findall(_PART, raw)
    text = "".join(single + double.replace('\\"', '"') + escaped + plain for single, double, escaped, plain in parts)
    return Word(text, quoted=raw[0] in "'\"")
