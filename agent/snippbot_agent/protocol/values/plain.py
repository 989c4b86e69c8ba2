"""The standard library's value types."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter, OrderedDict
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from snippbot_agent.protocol.values.parts import Builders, Split, UnsupportedValue, expect, unsupported

# pandas reads "dateutil/..." as a path to open.
_ZONE_NAME = re.compile(r"(?!dateutil/)[A-Za-z][\w+-]*(/[\w+-]+){0,2}", re.ASCII)


def split(value: Any) -> Split:
    kind = type(value)
    tag = kind.__name__
    if kind in (tuple, set, frozenset):
        return tag, list(value)
    if kind in (dict, OrderedDict, Counter):
        return tag, [list(value), list(value.values())]
    if kind in (bytes, bytearray):
        return tag, [memoryview(value)]
    if kind is complex:
        return tag, [value.real, value.imag]
    if kind is range:
        return tag, [value.start, value.stop, value.step]
    if kind in (Decimal, UUID, dt.date):
        return tag, [str(value)]
    if kind in (dt.datetime, dt.time):
        offset = value.utcoffset()
        return tag, [value.replace(tzinfo=None).isoformat(), split_zone(value.tzinfo, offset), value.fold, offset]
    if kind is dt.timedelta:
        return tag, [value.days, value.seconds, value.microseconds]
    raise unsupported(value)


def split_zone(zone: dt.tzinfo | None, offset: dt.timedelta | None = None) -> str | dt.timedelta | None:
    """A time zone as its name or, if it has none, its offset."""
    if zone is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo, pytz
    if name and _ZONE_NAME.fullmatch(name):
        return str(name)
    if offset is None and (offset := zone.utcoffset(None)) is None:
        raise UnsupportedValue(f"the time zone {zone!r} has no name. Convert it, as with tz_convert('UTC')")
    return offset


def checked_zone(zone: Any) -> str | dt.timezone | None:
    if isinstance(zone, dt.timedelta):
        return dt.timezone(zone)
    if zone is None or _ZONE_NAME.fullmatch(zone):
        return zone  # type: ignore[no-any-return]
    raise ValueError(f"{zone!r} is not a time zone")


def _in_zone(naive: dt.datetime | dt.time, zone: Any, fold: int, offset: Any) -> dt.datetime | dt.time:
    """It stays the same instant, though pytz sets no fold and the two ends' rules for a zone may differ."""
    zone = checked_zone(zone)
    for each in (fold, 1 - fold):
        value = naive.replace(tzinfo=ZoneInfo(zone) if isinstance(zone, str) else zone, fold=each)
        if offset is None or value.utcoffset() == offset:
            return value
    return naive.replace(tzinfo=dt.timezone(offset))


def _dict(keys: Any, values: Any) -> dict[Any, Any]:
    return dict(zip(expect(keys, list), expect(values, list)))  # noqa: B905


BUILDERS: Builders = {
    "int": lambda digits: int(digits, 16),
    "complex": complex,
    "range": range,
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": _dict,
    "OrderedDict": lambda *parts: OrderedDict(_dict(*parts)),
    "Counter": lambda *parts: Counter(_dict(*parts)),
    "bytes": lambda buffer: bytes(expect(buffer, memoryview)),
    "bytearray": lambda buffer: bytearray(expect(buffer, memoryview)),
    "Decimal": lambda text: Decimal(expect(text, str)),
    "UUID": lambda text: UUID(expect(text, str)),
    "date": dt.date.fromisoformat,
    "datetime": lambda text, *rest: _in_zone(dt.datetime.fromisoformat(text), *rest),
    "time": lambda text, *rest: _in_zone(dt.time.fromisoformat(text), *rest),
    "timedelta": dt.timedelta,
}
