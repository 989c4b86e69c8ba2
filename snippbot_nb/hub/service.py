"""The calls that the hub serves, whichever way they arrive. This is the one place that checks permission."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from snippbot_agent import __version__
from snippbot_agent.protocol.errors import PermissionDenied, VersionMismatch
from snippbot_agent.protocol.frames import Message
from snippbot_nb.hub import calls
from snippbot_nb.hub.access import Caller

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core
    from snippbot_nb.hub.jobs.live import Watcher


@dataclass(frozen=True)
class Context:
    hub: "Core"
    caller: Caller
    watcher: "Watcher | None" = None  # the caller's socket; None over HTTP


Needs = Literal["read", "write", "owner"]
Handler = TypeVar("Handler", bound=Callable[[Any, Context], Awaitable[Any]])
_handlers: dict[type[Message], tuple[Callable[[Any, Context], Awaitable[Any]], Needs]] = {}


def serves(call: type[Message], *, needs: Needs) -> Callable[[Handler], Handler]:
    """The handler's return value is the reply: bytes and memoryviews go as they are, anything else as JSON."""

    def register(handler: Handler) -> Handler:
        _handlers[call] = handler, needs
        return handler

    return register


def load_handlers() -> None:
    for module in pkgutil.iter_modules(calls.__path__):
        importlib.import_module(f"{calls.__name__}.{module.name}")


async def serve(call: Message, context: Context) -> Any:
    if type(call) not in _handlers:
        raise VersionMismatch(
            f"The hub ({__version__}) does not know this call. Upgrade it, then run `snippbot-nb hub stop`."
        )
    handler, needs = _handlers[type(call)]
    if needs == "owner" and not context.caller.owner:
        raise PermissionDenied("Only the hub's owner may do this, on the hub's own machine.")
    if needs == "write" and context.caller.read_only:
        raise PermissionDenied(f"The token of {context.caller.name} is read-only. Ask the hub's owner for another.")
    return await handler(call, context)
