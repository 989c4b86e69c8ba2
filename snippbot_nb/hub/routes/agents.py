"""Where agents connect: a WebSocket, or the two poll routes."""

import asyncio
import secrets
from collections import Counter

from aiohttp import web

from snippbot_agent.protocol import frames, limits, messages
from snippbot_agent.protocol.errors import LinkClosed
from snippbot_agent.support.threads import spawn
from snippbot_nb.hub.agents import stock
from snippbot_nb.hub.agents.poll import PollWire
from snippbot_nb.hub.agents.session import serve_agent
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.sockets import SocketWire
from snippbot_nb.hub.web import HUB, guards_itself

routes = web.RouteTableDef()
_MOST_ANONYMOUS_POLLS = 256
_MOST_FOR_A_DEVICE = 16  # connections, and poll sessions
_TOO_MANY = "Too many connections are open. Try again shortly."
_polls: dict[str, tuple[PollWire, Device | None]] = {}
_poll_counts: Counter[Device | None] = Counter()


@routes.get(messages.DEVICE_SOCKET_PATHS[0])
@routes.get(messages.DEVICE_SOCKET_PATHS[1])
@guards_itself
async def device_socket(request: web.Request) -> web.StreamResponse:
    hub, device = request.app[HUB], _identify(request)
    on_local = hub.listeners.is_local(request)
    if on_local and not device:  # a stock agent sends no header, and shows its token only on the open socket
        wire = SocketWire(request, stock.FRAME_BYTES, on_probation=True)
    else:
        wire = SocketWire(request, _frame_limit(device))
    await wire.open()
    await serve_agent(hub, wire, device, on_local=on_local)
    return wire.response


@routes.get(messages.POLL_PATH, allow_head=False)
@guards_itself
async def poll(request: web.Request) -> web.Response:
    try:
        body = frames.join_frames(await _session_of(request).collect(lambda: request.transport))
    except LinkClosed:
        raise web.HTTPGone from None
    return _answer(body)


@routes.post(messages.POST_PATH)
@guards_itself
async def post(request: web.Request) -> web.Response:
    if messages.SESSION_HEADER not in request.headers:
        return _answer(_open_session(request).encode())
    try:
        wire = _session_of(request)
        async with asyncio.timeout(limits.SILENCE_S):
            await wire.posted(await request.clone(client_max_size=wire.frame_limit + 1).read())
    except (ConnectionError, TimeoutError):
        raise web.HTTPGone from None
    return _answer(b"")


def _answer(body: bytes) -> web.Response:
    response = web.Response(body=body, headers={"Cache-Control": "no-store"})
    response.force_close()  # a proxy's idle connections must not count against the device
    return response


def _identify(request: web.Request) -> Device | None:
    if "Origin" in request.headers:  # or any web page could spend the pairing budget
        raise web.HTTPForbidden(text="A browser cannot be a device.")
    hub = request.app[HUB]
    device = hub.devices.with_token(request.headers.get(messages.TOKEN_HEADER, ""))
    if not device or device.revoked or device.details.blocked:
        return None
    device.connections = [each for each in device.connections if each.transport and each is not request.protocol]
    if len(device.connections) >= _MOST_FOR_A_DEVICE:
        raise web.HTTPServiceUnavailable(text=_TOO_MANY)
    device.connections.append(request.protocol)
    hub.listeners.strangers.admit(request)
    return device


def _frame_limit(device: Device | None) -> int:
    return limits.DEVICE_FRAME_BYTES if device else limits.UNAUTHENTICATED_FRAME_BYTES


def _open_session(request: web.Request) -> str:
    hub, device, session = request.app[HUB], _identify(request), secrets.token_hex(24)
    if _poll_counts[device] >= (_MOST_FOR_A_DEVICE if device else _MOST_ANONYMOUS_POLLS):
        raise web.HTTPServiceUnavailable(text=_TOO_MANY)
    _poll_counts[device] += 1
    wire = PollWire(_frame_limit(device))
    _polls[session] = wire, device

    def forget() -> None:
        del _polls[session]
        _poll_counts[device] -= 1

    serving = spawn(serve_agent(hub, wire, device, on_local=False))
    # It lingers, so that the agent can still collect a refusal.
    serving.add_done_callback(lambda _: asyncio.get_running_loop().call_later(2, forget))
    return session


def _session_of(request: web.Request) -> PollWire:
    wire, device = _polls.get(request.headers.get(messages.SESSION_HEADER, ""), (None, None))
    holder = request.app[HUB].devices.with_token(request.headers.get(messages.TOKEN_HEADER, ""))
    if not wire or (device and holder is not device):
        raise LinkClosed
    _identify(request)
    wire.count(request.method, request.headers.get(messages.SEQUENCE_HEADER, ""))
    return wire
