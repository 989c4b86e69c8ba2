"""What a fleet has one of for each device."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from snippbot_agent.protocol.errors import NotFound, suggest

T = TypeVar("T")


class NotInFleet(NotFound, KeyError):
    __str__ = Exception.__str__


class ByDevice(Mapping[str, T]):
    """By name, in the fleet's order. A mistyped name gets a suggestion."""

    def __init__(self, entries: dict[str, T]) -> None:
        self._entries = entries

    def __getitem__(self, name: str) -> T:
        if name not in self._entries:
            raise NotInFleet(f"{name!r} is not in this fleet. {suggest(str(name), self._entries)}")
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
