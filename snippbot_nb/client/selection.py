"""What users may give to mean some devices."""

from collections.abc import Iterable

from snippbot_agent.protocol.errors import InvalidInput
from snippbot_nb.client.targets import Target

Selection = str | Target | Iterable[str | Target]


def selector(target: Selection) -> str:
    """The text that the hub matches devices with."""
    if isinstance(target, str):
        return target
    if isinstance(target, Target):
        return target.selector
    if not isinstance(target, Iterable) or isinstance(target, bytes):
        raise InvalidInput(f"A target is a name, a pattern, a Device, a Fleet or a list of them, not {target!r}.")
    return ",".join(map(selector, target))
