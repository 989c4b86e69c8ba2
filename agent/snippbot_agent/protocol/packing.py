"""Columns of figures in fewer bytes, with no loss, for Parquet files and replies. Only the hub and client load this.

A column's type says what it holds: int16 is tenths, int32 whole numbers, and float64 anything.
The lowest integer is NaN.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SCALES: dict[np.dtype[Any], int] = {np.dtype(np.int16): 10, np.dtype(np.int32): 1}


def no_value(kind: np.dtype[Any]) -> float:
    return np.iinfo(kind).min if kind in _SCALES else np.nan


def pack(values: NDArray[np.float64]) -> NDArray[Any]:
    """In the smallest type that holds them exactly."""
    return next((packed for kind in _SCALES if (packed := pack_as(values, kind)) is not None), values)


def pack_as(values: NDArray[np.float64], kind: np.dtype[Any]) -> NDArray[Any] | None:
    """None if that would change any."""
    if kind not in _SCALES:
        return values
    with np.errstate(all="ignore"):
        packed: NDArray[Any] = np.where(np.isnan(values), no_value(kind), np.rint(values * _SCALES[kind])).astype(kind)
    return packed if np.array_equal(unpack(packed), values, equal_nan=True) else None


def unpack(column: NDArray[Any], out: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
    if column.dtype not in _SCALES and out is None:
        return column
    values: NDArray[np.float64] = np.divide(column, _SCALES.get(column.dtype, 1), out=out, dtype=np.float64)
    if column.dtype in _SCALES and column.min(initial=0) == no_value(column.dtype):
        values[column == no_value(column.dtype)] = np.nan
    return values
