"""The commands that a device advertises. Devices with the same set share one parsed copy."""

import hashlib
from weakref import WeakValueDictionary

import msgspec

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import ProtocolError
from snippbot_agent.protocol.schema import CommandSpec

_MOST_NESTING = 64


class Catalog:
    def __init__(self, digest: str, source: bytes) -> None:
        try:
            specs = msgspec.json.decode(source, type=list[CommandSpec])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ProtocolError(
                f"A contract is outside the subset of JSON Schema that the hub accepts: {error}"
            ) from None
        if len(specs) > limits.COMMANDS_PER_DEVICE:
            raise ProtocolError(f"A device may have at most {limits.COMMANDS_PER_DEVICE} commands.")
        require_shallow(msgspec.to_builtins(specs), "A contract")
        self.hash = digest
        self.source = source
        self.commands = {spec.name: spec for spec in specs}
        self.capabilities = sorted({spec.capability for spec in specs if not spec.unavailable})


_known: WeakValueDictionary[str, Catalog] = WeakValueDictionary()


def catalog_of(source: bytes) -> Catalog:
    if len(source) > limits.CONTRACTS_BYTES:
        raise ProtocolError(f"A device's contracts may take at most {limits.CONTRACTS_BYTES // limits.KIB} KiB.")
    digest = hashlib.sha256(source).hexdigest()
    return _known.get(digest) or _known.setdefault(digest, Catalog(digest, source))


def require_shallow(value: object, what: str) -> None:
    """Deep nesting from one device would overflow the stack of whoever lists all devices."""
    level = [value]
    for _ in range(_MOST_NESTING):
        containers = (item for item in level if isinstance(item, dict | list))
        level = [inner for item in containers for inner in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise ProtocolError(f"{what} may nest at most {_MOST_NESTING} levels.")
