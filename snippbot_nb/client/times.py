"""Durations and moments, as people write them."""

import math
import time
from datetime import date, datetime, timedelta
from numbers import Real

from snippbot_agent.protocol.errors import InvalidInput

Duration = float | str | timedelta
Moment = Duration | datetime | date


def seconds(value: Duration, what: str) -> float:
    """A positive duration from seconds, a timedelta or text such as "90", "2m" or "1h 30min"."""
    parsed = _parse_duration(value)
    if parsed is None or not 0 < parsed < math.inf:
        raise InvalidInput(f"{what} must be a positive duration, such as 30, '90s', '2m' or '1h', not {value!r}.")
    return parsed


def moment(value: Moment, what: str) -> float:
    """Unix time from a timestamp, or from a duration that means that long ago. No time zone means local time."""
    if isinstance(value, datetime):
        # pandas takes its own naive timestamps for UTC, where Python takes them for local time.
        return datetime.combine(value.date(), value.timetz()).timestamp()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day).timestamp()
    try:
        return datetime.fromisoformat(str(value).strip()).timestamp()
    except ValueError:
        ago = _parse_duration(value)
    # A number that large is a Unix time, not thirty years of seconds.
    if ago is None or not 0 <= ago < math.inf:
        raise InvalidInput(
            f"{what} must be a duration such as '2h', or a time such as '2026-05-01 14:00', not {value!r}."
        )
    return ago if ago > 1e9 else time.time() - ago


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
