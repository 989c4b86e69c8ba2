"""NumPy's arrays and scalars."""

from __future__ import annotations

import re
import sys
from typing import Any

import numpy as np

from snippbot_agent.protocol.values.parts import Builders, Split, UnsupportedValue, expect, unsupported

# Only types whose bytes mean the same on every machine: no pointers, and no long double.
_PORTABLE = re.compile(r"[<>|](b1|[iu][1248]|f[248]|c(8|16)|[mM]8(\[\w+\])?|[SUV][1-9]\d*)", re.ASCII)


def split(value: Any) -> Split:
    if isinstance(value, np.generic):
        return "scalar", [np.array(value)]
    if type(value) is np.ma.MaskedArray:
        return "masked", [np.asarray(value.data), np.ma.getmaskarray(value)]
    if type(value) is not np.ndarray:
        raise unsupported(value)
    if value.dtype.kind == "O":
        return "objects", [list(value.shape), value.ravel().tolist()]
    dtype = _describe(value.dtype)
    if value.dtype.names:
        value = value.astype(_dtype(dtype))  # without its padding
    return "array", [list(value.shape), dtype, memoryview(value.ravel().view(np.uint8))]


def _describe(dtype: Any) -> Any:
    if dtype.names:
        return [[name, _describe(dtype[name].base), list(dtype[name].shape)] for name in dtype.names]
    if not _PORTABLE.fullmatch(dtype.str):
        raise UnsupportedValue(f"the dtype {dtype} is not supported. Convert it with astype()")
    return dtype.str


def _dtype(described: Any) -> Any:
    if isinstance(described, list):
        return np.dtype([(expect(name, str), _dtype(inner), _shape(shape)) for name, inner, shape in described])
    if not _PORTABLE.fullmatch(described):
        raise ValueError(f"{described!r} is not a dtype that can be read from bytes")
    return np.dtype(described)


def _shape(sizes: Any) -> tuple[int, ...]:
    return tuple(expect(size, int) for size in expect(sizes, list))


def _array(shape: Any, dtype: Any, buffer: Any) -> Any:
    array = np.frombuffer(expect(buffer, memoryview), _dtype(dtype)).reshape(_shape(shape))
    _check_text(array)
    return array


def _check_text(array: Any) -> None:
    """NumPy would make a broken str from a number that is no character."""
    for name in array.dtype.names or ():
        _check_text(array[name])
    if array.dtype.kind == "U" and array.size and array.ravel().view(array.dtype.str[0] + "u4").max() > sys.maxunicode:
        raise ValueError("an array holds invalid text")


def _objects(shape: Any, items: Any) -> Any:
    array = np.empty(len(expect(items, list)), dtype=object)
    if {str, float, int, bool, type(None)}.issuperset(map(type, items)):
        array[:] = items
    else:  # NumPy would spread out an item that is a sequence
        for position, item in enumerate(items):
            array[position] = item
    return array.reshape(_shape(shape))


BUILDERS: Builders = {
    "array": _array,
    "objects": _objects,
    "scalar": lambda array: expect(array, np.ndarray)[()],
    "masked": lambda data, mask: np.ma.MaskedArray(expect(data, np.ndarray), expect(mask, np.ndarray)),
}
