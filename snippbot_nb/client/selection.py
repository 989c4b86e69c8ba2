"""What users may give to mean some devices."""

from collections.abc import Iterable
from typing import Any

from snippbot_agent.protocol.errors import InvalidInput, NotFound
from snippbot_nb.client.targets import Target

Selection = str | Target | Iterable[str | Target]


def selector(target: Selection) -> str:
    """The text that the hub matches devices with."""
    if isinstance(target, str):
        return target
    if isinstance(target, Target):
        return target.selector
    if type(target).__name__ == "DataFrame":
        return selector(_devices_in(target))
    if not isinstance(target, Iterable) or isinstance(target, bytes):
        raise InvalidInput(f"A target is a name, a pattern, a Device, a Fleet or a list of them, not {target!r}.")
    return ",".join(map(selector, target))


def _devices_in(frame: Any) -> list[str]:
    """For rows picked from `devices()`, `metrics()`, `history()` or a fleet's results."""
    for column in ("device", "name"):
        if column in frame:
            if frame.empty:
                raise NotFound("This DataFrame has no rows, so it names no device. Check the filter that made it.")
            return list(dict.fromkeys(frame[column]))
    raise InvalidInput("To name devices, a DataFrame needs a `device` or a `name` column.")
