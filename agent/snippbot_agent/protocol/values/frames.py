"""pandas: tables, indexes, their column types and scalars. The two ends may have different versions, from 1.2 on."""

from __future__ import annotations

import contextlib
import importlib.util
import re
import warnings
from typing import Any

import numpy as np
import pandas

from snippbot_agent.protocol.values.parts import Builders, Split, UnsupportedValue, expect, unsupported
from snippbot_agent.protocol.values.plain import checked_zone, split_zone

pd: Any = pandas  # the stubs describe one version
_COLUMNS = (np.ndarray, pd.api.extensions.ExtensionArray)
_MASKED = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray, **dict.fromkeys("iu", pd.arrays.IntegerArray)}
_ANCHOR_OF = {
    **dict.fromkeys(["Nano", "Micro", "Milli", "Second", "Minute", "Hour", "Day", "MonthEnd"], ""),
    "Week": "weekday",
    "QuarterEnd": "startingMonth",
    "YearEnd": "month",
}
_ARROW_TYPES = re.compile(
    r"bool|u?int\d+|float|double|(large_)?(string|binary)|(date32|time32|time64|timestamp|duration)\[\w+\]"
)


def split(value: Any) -> Split:
    kind = type(value)
    if kind is pd.DataFrame:
        return "frame", [value.index, value.columns, [_column(each) for _, each in value.items()], value.attrs]
    if kind is pd.Series:
        return "series", [value.index, value.name, _column(value), value.attrs]
    if kind is pd.RangeIndex:
        return "range_index", [range(value.start, value.stop, value.step), value.name]
    if kind is pd.MultiIndex:
        return "multi_index", [list(value.levels), [np.asarray(each) for each in value.codes], list(value.names)]
    if isinstance(value, pd.Index):
        frequency = value.freq if kind in (pd.DatetimeIndex, pd.TimedeltaIndex) else None
        return "index", [_column(value), value.name, _split_frequency(frequency)]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _split_column(value)
    if value is pd.NA or value is pd.NaT:
        return "NA" if value is pd.NA else "NaT", []
    if kind is pd.Timestamp:
        return "timestamp", [value.to_datetime64(), split_zone(value.tz)]
    if kind is pd.Timedelta:
        return "timedelta", [value.to_timedelta64()]
    if kind is pd.Period:
        return "period", [value.ordinal, _split_frequency(value.freq)]
    if kind is pd.Interval:
        return "interval", [value.left, value.right, value.closed]
    raise unsupported(value)


def _column(holder: Any) -> Any:
    return holder.to_numpy() if isinstance(holder.dtype, np.dtype) else holder.array


def _split_frequency(frequency: Any) -> Any:
    """By class where it can be, since the short names have changed: "H" has become "h", and "M" "ME"."""
    name = type(frequency).__name__
    if name not in _ANCHOR_OF or frequency.normalize:
        return None if frequency is None else frequency.freqstr
    return [name, frequency.n, getattr(frequency, _ANCHOR_OF[name], None)]


def _frequency(parts: Any) -> Any:
    if isinstance(parts, str):
        return parts
    name, count, anchor = expect(parts, list)
    keywords = {_ANCHOR_OF[name]: anchor} if _ANCHOR_OF[name] else {}
    return getattr(pd.offsets, name)(expect(count, int), **keywords)


def _split_column(column: Any) -> Split:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "categories", [column.codes, column.categories, bool(column.ordered)]
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "zoned_times", [np.asarray(column.tz_convert(None)), split_zone(dtype.tz)]
    if isinstance(dtype, pd.StringDtype):
        texts = column.to_numpy(dtype=object, na_value=None).tolist()
        return "strings", [texts, getattr(dtype, "storage", "python") != "python", dtype.na_value is pd.NA]
    if type(column) in _MASKED.values():
        return "masked", [column.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0)), column.isna()]
    if isinstance(dtype, pd.PeriodDtype):
        return "periods", [column.asi8, _split_frequency(column.freq)]
    if isinstance(dtype, pd.IntervalDtype):
        return "intervals", [column.left, column.right, column.closed]
    if hasattr(dtype, "pyarrow_dtype") and _ARROW_TYPES.fullmatch(str(dtype.pyarrow_dtype)):
        return "arrow", [str(dtype.pyarrow_dtype), column.to_numpy(dtype=object, na_value=None).tolist()]
    raise UnsupportedValue(f"the dtype {dtype} is not supported. Convert it with astype()")


def _frame(index: Any, labels: Any, columns: Any, attrs: Any) -> Any:
    expect(index, pd.Index)
    positions = pd.RangeIndex(len(index))
    by_position = {place: _series(positions, None, each, {}) for place, each in enumerate(expect(columns, list))}
    frame = pd.DataFrame(by_position, index=positions, copy=False)
    frame.index, frame.columns, frame.attrs = index, expect(labels, pd.Index), expect(attrs, dict)
    return frame


def _series(index: Any, name: Any, column: Any, attrs: Any) -> Any:
    if len(expect(column, *_COLUMNS)) != len(expect(index, pd.Index)):
        raise ValueError("a column and its index differ in length")
    series = pd.Series(column, index=index, name=name, dtype=_dtype_to_keep(column), copy=False)
    series.attrs = expect(attrs, dict)
    return series


def _index(column: Any, name: Any, frequency: Any) -> Any:
    index = pd.Index(expect(column, *_COLUMNS), name=name, dtype=_dtype_to_keep(column), tupleize_cols=False)
    if frequency is not None:
        with contextlib.suppress(ValueError), warnings.catch_warnings():  # one that this version spells otherwise
            warnings.simplefilter("ignore")
            index.freq = _frequency(frequency)
    return index


def _dtype_to_keep(column: Any) -> Any:
    """pandas would guess a better type for objects."""
    return object if column.dtype == object else None


def _multi_index(levels: Any, codes: Any, names: Any) -> Any:
    return pd.MultiIndex(
        levels=[expect(each, pd.Index) for each in expect(levels, list)],
        codes=[expect(each, np.ndarray) for each in expect(codes, list)],
        names=expect(names, list),
    )


def _strings(texts: Any, in_arrow: bool, missing_is_na: bool) -> Any:
    if not {str, type(None)}.issuperset(map(type, expect(texts, list))):
        raise TypeError("a column of strings holds something else")
    objects = np.array(texts, dtype=object)
    storage = "pyarrow" if in_arrow and importlib.util.find_spec("pyarrow") else "python"
    try:
        dtype = pd.StringDtype(storage) if missing_is_na else pd.StringDtype(storage, np.nan)
    except TypeError:  # an older pandas, where ordinary text is kept as objects
        if not missing_is_na:
            objects[pd.isna(objects)] = np.nan
            return objects
        dtype = pd.StringDtype()
    return pd.array(objects, dtype=dtype)


def _zoned(naive: Any, zone: Any) -> Any:
    return naive if zone is None else naive.tz_localize("UTC").tz_convert(checked_zone(zone))


def _periods(ordinals: Any, frequency: Any) -> Any:
    return pd.arrays.PeriodArray(expect(ordinals, np.ndarray), dtype=pd.PeriodDtype(_frequency(frequency)))


def _arrow(name: Any, items: Any) -> Any:
    import pyarrow as pa

    return pd.arrays.ArrowExtensionArray(pa.array(expect(items, list), pa.type_for_alias(name)))


BUILDERS: Builders = {
    "frame": _frame,
    "series": _series,
    "index": _index,
    "range_index": lambda span, name: pd.RangeIndex(expect(span, range), name=name),
    "multi_index": _multi_index,
    "categories": lambda codes, categories, ordered: pd.Categorical.from_codes(
        expect(codes, np.ndarray), expect(categories, pd.Index), ordered
    ),
    "zoned_times": lambda times, zone: _zoned(pd.DatetimeIndex(expect(times, np.ndarray)), zone).array,
    "strings": _strings,
    "masked": lambda values, mask: _MASKED[expect(values, np.ndarray).dtype.kind](values, expect(mask, np.ndarray)),
    "periods": _periods,
    "intervals": lambda left, right, closed: pd.arrays.IntervalArray.from_arrays(
        expect(left, pd.Index), expect(right, pd.Index), closed
    ),
    "arrow": _arrow,
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
    "timestamp": lambda time, zone: _zoned(pd.Timestamp(expect(time, np.datetime64)), zone),
    "timedelta": lambda span: pd.Timedelta(expect(span, np.timedelta64)),
    "period": lambda ordinal, frequency: pd.Period(ordinal=expect(ordinal, int), freq=_frequency(frequency)),
    "interval": pd.Interval,
}
