"""What every use of the magic shares: the shell, the hub and the default target."""

import keyword
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from IPython.core.interactiveshell import InteractiveShell

from snippbot_agent.protocol.calls import DeviceRecord, ListCommands, ListDevices
from snippbot_agent.protocol.errors import InvalidInput, NotFound, some_of
from snippbot_agent.protocol.schema import CommandSpec
from snippbot_nb.client import Device, Fleet, Hub, connect
from snippbot_nb.client.hub import newest_hub
from snippbot_nb.client.loop import result_of
from snippbot_nb.client.selection import Selection, selector
from snippbot_nb.client.targets import Target

_decode_records = msgspec.json.Decoder(list[DeviceRecord]).decode
_decode_specs = msgspec.json.Decoder(list[CommandSpec]).decode


class Context:
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.default: Selection | None = None  # set by `use`; matched afresh for each cell
        self._own_hub: Hub | None = None  # held, since a hub that nothing refers to is closed

    @property
    def in_kernel(self) -> bool:
        return getattr(self.shell, "kernel", None) is not None

    def hub(self, on: Selection | None = None) -> Hub:
        """That of a Device or Fleet among the targets; else the newest that the user connected to."""
        if owner := next(iter(_objects(on)), None):
            return owner.hub
        if not (hub := newest_hub()):
            hub = self._own_hub = connect()
        return hub

    def find(
        self, on: Selection | None, patience_s: float | None = None
    ) -> tuple[Device | Fleet, dict[str, CommandSpec]]:
        """The target and its commands, in one round trip.

        A pattern, tag or list is a Fleet even when it matches one device, so that a result's type is steady.
        """
        on = self.default if on is None else on
        hub, matcher = self.hub(on), None if on is None else selector(on)
        replies = [hub.connection.start_call(call) for call in (ListDevices(matcher), ListCommands(matcher or "all"))]
        try:
            records = _decode_records(result_of(replies[0], patience_s))
            if on is None and len(records) != 1:
                raise _no_default(records)
            specs = {spec.name: spec for spec in _decode_specs(result_of(replies[1], patience_s))}
        finally:
            for reply in replies:
                reply.cancel()
        return (Device if len(records) == 1 and _names_one(on) else Fleet)(hub, records), specs

    def is_command(self, name: str) -> bool:
        return bool(self.hub().device_records()) and name in self.find("all")[1]

    def keep(self, name: str | None, value: object) -> None:
        if name:
            self.shell.user_ns[name] = value


def variable_names(given: Any, flag: str) -> list[str]:
    """From repeats of a flag, and from "a,b"."""
    listed = [] if given is None else given if isinstance(given, list) else [given]
    if not all(isinstance(item, str) for item in listed):
        raise InvalidInput(f"{flag} takes a variable's name, without a dollar sign.")
    names = [name.strip() for item in listed for name in item.split(",")]
    for name in names:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise InvalidInput(f"{flag} takes the name of a variable, which {name!r} cannot be.")
    return list(dict.fromkeys(names))


def _objects(on: object) -> Iterable[Target]:
    return [item for item in (on if isinstance(on, list | tuple | set) else [on]) if isinstance(item, Target)]


def _names_one(on: object) -> bool:
    if isinstance(on, str):
        return on.strip().lower() != "all" and not set(on) & set(":*?[,")
    return on is None or isinstance(on, Device)


def _no_default(records: Sequence[DeviceRecord]) -> Exception:
    if not records:
        return NotFound("No device is paired yet. `%remote pair` gives a code for one.")
    names = some_of([record.name for record in records], 20)
    return InvalidInput(f"Say which device, with --on or `%remote use`. There are {len(records)}: {names}.")
