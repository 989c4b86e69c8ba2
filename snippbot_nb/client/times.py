"""Durations and moments, as people write them."""

import math
import re
from datetime import date, datetime, timedelta
from numbers import Real

from snippbot_agent.protocol.errors import InvalidInput

Duration = float | str | timedelta
Moment = Duration | datetime | date
_UNIX_TIMES_FROM = 1e9


def seconds(value: Duration, what: str) -> float:
    """A positive duration from seconds, a timedelta or text such as "90", "2m" or "1h 30min"."""
    parsed = _parse_duration(value)
    if parsed is None or not 0 < parsed < math.inf:
        raise InvalidInput(f"{what} must be a positive duration, such as 30, '90s', '2m' or '1h', not {value!r}.")
    return parsed


def moment(value: Moment, what: str, now: float) -> float:
    """Unix time from a timestamp, or from a duration before `now`. No time zone means local time."""
    if isinstance(value, datetime):
        # pandas takes its own naive timestamps for UTC, where Python takes them for local time.
        return datetime.combine(value.date(), value.timetz()).timestamp()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day).timestamp()
    try:
        return datetime.fromisoformat(str(value).strip()).timestamp()
    except ValueError:
        ago = _parse_duration(value.strip().lower().removesuffix("ago") if isinstance(value, str) else value)
    # A number that large is a Unix time, not thirty years of seconds.
    if ago is None or not 0 <= ago < math.inf:
        raise InvalidInput(
            f"{what} must be a duration such as '2h', or a time such as '2026-05-01 14:00', not {value!r}."
        )
    return ago if isinstance(value, Real) and ago > _UNIX_TIMES_FROM else now - ago


def cutoff(value: Moment, what: str, now: float) -> float:
    """A moment before which things are deleted, so 30 is not taken for seconds, nor "6m" for minutes."""
    if (bare := re.fullmatch(r"\s*(\d+\.?\d*)\s*[mM]?\s*", str(value))) and 0 < float(bare[1]) < _UNIX_TIMES_FROM:
        raise InvalidInput(
            f"{what}={value!r} is ambiguous. Write the unit out, as in '30d' or '30min', or give a date."
        )
    return moment(value, what, now)


def _parse_duration(value: object) -> float | None:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value)
    # "1:30" could be minutes or hours.
    if not isinstance(value, str) or ":" in value:
        return None
    from pytimeparse2 import parse

    parsed = parse(value.strip().lower())
    return None if parsed is None else float(parsed)
