"""Where notebooks, scripts and the command line connect."""

from aiohttp import web

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.calls import CLIENT_SOCKET_PATH, Failure
from snippbot_agent.protocol.messages import TOKEN_HEADER
from snippbot_agent.support.wire import Outbox
from snippbot_nb.hub.agents.link import hang_up
from snippbot_nb.hub.client_session import ClientSession
from snippbot_nb.hub.sockets import SocketWire
from snippbot_nb.hub.web import HUB, guards_itself

routes = web.RouteTableDef()


@routes.get(CLIENT_SOCKET_PATH)
@guards_itself
async def client_socket(request: web.Request) -> web.StreamResponse:
    hub = request.app[HUB]
    caller = hub.access.caller_for(request.headers.get(TOKEN_HEADER, ""))
    wire = SocketWire(request, limits.REQUEST_FRAME_BYTES if caller else limits.UNAUTHENTICATED_FRAME_BYTES)
    await wire.open()
    if caller:
        hub.listeners.strangers.admit(request)
        await ClientSession(hub, Outbox(wire), caller).serve()
    else:
        refusal = "The hub does not accept this token. Ask its owner for one from `snippbot-nb token create NAME`."
        await hang_up(Outbox(wire), Failure("PermissionDenied", refusal))
    return wire.response
