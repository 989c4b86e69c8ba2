"""What the three families of values share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Split = tuple[str, list[Any]]
"""A tag, and the arguments from which that tag's builder makes the value again."""
Builders = dict[str, Callable[..., Any]]


class UnsupportedValue(TypeError):
    pass


def unsupported(value: object) -> UnsupportedValue:
    kind = type(value)
    name = (
        kind.__qualname__ if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}.{kind.__qualname__}"
    )
    return UnsupportedValue(
        f"the type {name} is not supported. Convert it to plain values, bytes, a NumPy array or a DataFrame"
    )


def expect(part: Any, *kinds: type) -> Any:
    """Builders check their parts, since a constructor given another type may do far more than was meant."""
    if not isinstance(part, kinds):
        raise TypeError(f"expected {kinds[0].__name__}, not {type(part).__name__}")
    return part
