"""Stock Snippbot agents, which send no protocol version."""

from typing import TYPE_CHECKING

from snippbot_agent.protocol.errors import PermissionDenied
from snippbot_agent.protocol.messages import AuthResponse
from snippbot_agent.support.wire import Outbox

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core


async def serve(hub: "Core", outbox: Outbox, response: AuthResponse, nonce: str, *, on_local: bool) -> None:
    raise PermissionDenied("This hub takes only the snippbot-nb agent.")
