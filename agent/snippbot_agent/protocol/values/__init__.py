"""Python values as bytes, for `push` and `pull`. It runs on any Python 3.9+, and imports NumPy and pandas on use.

A value is split into a tag and simpler parts, down to JSON and raw buffers. Reading calls only the builder that
is listed for each tag, so a sender can name no class and run no code.

Layout: HEADER, the JSON, then each buffer, aligned so that an array can use it in place.
"""

from __future__ import annotations

import importlib
import json
import struct
from collections.abc import Mapping
from functools import cache
from typing import Any

from snippbot_agent.protocol.values.parts import UnsupportedValue, expect

__all__ = ["Packer", "UnsupportedValue", "pack", "packed_size", "unpack"]

MAGIC = b"SNV1"  # the digit is the format's version
HEADER = struct.Struct("!4sQQ")  # MAGIC, the size of the whole, the size of the JSON
_ALIGNMENT = 16
_JSON_TYPES = frozenset({type(None), bool, int, float, str})
_LARGEST_JSON_INT = 2**1024  # Python refuses to parse very long decimal numbers
_MODULE_FOR = {"plain": "plain", "numpy": "arrays", "pandas": "frames"}


class Packer:
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._buffers: list[memoryview] = []

    def add(self, name: str, value: Any) -> None:
        """Raises UnsupportedValue, and then leaves this value out."""
        before = len(self._buffers)
        try:
            self._values[name] = self._node(value)
        except (UnsupportedValue, RecursionError) as error:
            del self._buffers[before:]
            why = error if isinstance(error, UnsupportedValue) else "it contains itself, or is nested too deeply"
            raise UnsupportedValue(f"{name} cannot be sent: {why}.") from None

    def blocks(self) -> list[bytes | memoryview]:
        """The packed form, in pieces that share the arrays' memory."""
        index = json.dumps([[len(each) for each in self._buffers], self._values], separators=(",", ":")).encode()
        blocks: list[bytes | memoryview] = [index]
        size = HEADER.size + len(index)
        for buffer in self._buffers:
            padding = bytes(-size % _ALIGNMENT)
            blocks += [padding, buffer]
            size += len(padding) + len(buffer)
        return [HEADER.pack(MAGIC, size, len(index)), *blocks]

    def _node(self, value: Any) -> Any:
        kind = type(value)
        if kind is int and abs(value) > _LARGEST_JSON_INT:
            return {"plain.int": [hex(value)]}
        if kind in _JSON_TYPES:
            return value
        if kind is list:
            return value if _is_json(value) else [self._node(item) for item in value]
        if kind is memoryview:
            self._buffers.append(value.cast("B") if value.nbytes and value.c_contiguous else memoryview(bytes(value)))
            return {"buffer": len(self._buffers) - 1}
        package = str(kind.__module__).partition(".")[0]
        family = package if package in _MODULE_FOR else "plain"
        tag, parts = _module(family).split(value)
        return {f"{family}.{tag}": self._node(parts)}


def pack(values: Mapping[str, Any]) -> bytes:
    packer = Packer()
    for name, value in values.items():
        packer.add(name, value)
    return b"".join(packer.blocks())


def packed_size(start: bytes | bytearray) -> int:
    """The size of the whole, from its first bytes."""
    if len(start) < HEADER.size or start[:4] != MAGIC:
        raise ValueError("they are not in a format that this version reads")
    size: int = HEADER.unpack_from(start)[1]
    return size


def unpack(packed: bytearray) -> dict[str, Any]:
    """The values, whose arrays live in `packed`. Raises ValueError for anything that `pack` would not have made."""
    if packed_size(packed) != len(packed):
        raise ValueError("they are incomplete")
    try:
        end = HEADER.size + HEADER.unpack_from(packed)[2]
        sizes, nodes = json.loads(packed[HEADER.size : end])
        buffers = {}
        for number, size in enumerate(sizes):
            start = end + -end % _ALIGNMENT
            end = start + size
            if not start <= end <= len(packed):
                raise ValueError("a buffer is out of bounds")
            buffers[number] = memoryview(packed)[start:end]
        return {name: _value(node, buffers) for name, node in nodes.items()}
    except ImportError as error:
        raise ValueError(f"they need {error.name or error}, which this Python lacks") from None
    except Exception as error:  # whatever a library makes of malformed parts
        raise ValueError(f"{type(error).__name__}: {str(error)[:300]}") from None


def _value(node: Any, buffers: dict[int, memoryview]) -> Any:
    if type(node) is list:
        return node if _JSON_TYPES.issuperset(map(type, node)) else [_value(item, buffers) for item in node]
    if type(node) is not dict:
        return node
    ((name, parts),) = node.items()
    if name == "buffer":
        return buffers.pop(parts)  # once each, or a small message could fill the memory
    family, _, tag = name.partition(".")
    return _module(family).BUILDERS[tag](*_value(expect(parts, list), buffers))


def _is_json(items: list[Any]) -> bool:
    kinds = set(map(type, items))
    return kinds <= _JSON_TYPES and (
        int not in kinds or all(abs(item) <= _LARGEST_JSON_INT for item in items if type(item) is int)
    )


@cache
def _module(family: str) -> Any:
    return importlib.import_module(f"{__name__}.{_MODULE_FOR[family]}")
