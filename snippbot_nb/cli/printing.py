"""Tables for people and JSON for programs."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    """One value on one line."""
    click.echo(msgspec.json.encode(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[heading.upper() for heading in headings], *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def local_time(unix_seconds: float | None) -> str | None:
    return None if unix_seconds is None else f"{datetime.fromtimestamp(unix_seconds):%Y-%m-%d %H:%M:%S}"


def utc_time(unix_seconds: float | None) -> datetime | None:
    return None if unix_seconds is None else datetime.fromtimestamp(unix_seconds, UTC)


def printable(text: str) -> str:
    """One line that cannot steer the terminal, whichever device or user wrote it."""
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else printable(str(value))
