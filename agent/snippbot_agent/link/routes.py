"""The ways that a config offers to reach the hub, and finding one that works."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import urlsplit

from snippbot_agent.config import Config
from snippbot_agent.link.poll import open_poll
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import InvalidInput, LinkClosed, ProtocolError
from snippbot_agent.protocol.messages import DEVICE_SOCKET_PATHS, TOKEN_HEADER, AuthChallenge
from snippbot_agent.support.dial import Route, Unreachable, is_loopback, join_address, open_socket, split_address
from snippbot_agent.support.gateway import checked_header, hub_url
from snippbot_agent.support.tls import pinned_context, public_context
from snippbot_agent.support.wire import Refused, Wire, expect

_HEAD_START_S = 0.25
Greeted = tuple[Route, Wire, AuthChallenge]


def direct_route(address: str, tls: ssl.SSLContext, headers: dict[str, str]) -> Route:
    return Route(f"wss://{address}{DEVICE_SOCKET_PATHS[0]}", tls, headers)


def tunnel_route(config: Config, headers: dict[str, str]) -> Route:
    """The route to `daemon_url`. The proxy's secrets go nowhere else."""
    url = hub_url(config.daemon_url)
    if url.scheme == "ws" and not is_loopback(url.hostname or "") and not config.insecure:
        raise InvalidInput(
            f"ws://{url.hostname} is not encrypted: anyone on the way could pose as the hub and run commands here. "
            "Use wss://, or pass --insecure on a network that you trust."
        )
    # A proxy may pass on only the one path that it was set up for.
    typed_path = urlsplit(config.daemon_url.strip()).path.rstrip("/")
    ending = next(filter(typed_path.endswith, DEVICE_SOCKET_PATHS), DEVICE_SOCKET_PATHS[0])
    tls = public_context() if url.scheme == "wss" else None
    return Route(url._replace(path=url.path + ending).geturl(), tls, {**tunnel_headers(config), **headers})


def tunnel_headers(config: Config) -> dict[str, str]:
    headers = dict(config.headers)
    if bool(config.cf_access_client_id) != bool(config.cf_access_client_secret):
        raise InvalidInput(
            "The config has only half of a Cloudflare Access token. "
            "Run `snippbot-device configure --cf-access-client-id ID`, or `--clear-cf-access`."
        )
    if config.cf_access_client_id:
        headers["CF-Access-Client-Id"] = config.cf_access_client_id
        headers["CF-Access-Client-Secret"] = config.cf_access_client_secret
    return dict(checked_header(*header) for header in headers.items())


def login_routes(config: Config, learned_addresses: Sequence[str]) -> list[Route]:
    headers = {TOKEN_HEADER: config.device_token}
    if config.daemon_url:
        return [tunnel_route(config, headers)]
    if not config.daemon_host:
        raise InvalidInput("The config names no hub. Run `snippbot-device configure --host HOST`, or `--url URL`.")
    configured = join_address(*split_address(config.daemon_host, config.daemon_ws_port))
    addresses = dict.fromkeys([configured, *learned_addresses])
    return [direct_route(address, pinned_context(config.hub_pin), headers) for address in addresses]


async def reach(routes: Sequence[Route], transport: str) -> Greeted:
    """The first route on which a hub greets us: by WebSocket or, failing that, by polling."""
    if transport == "poll":
        return await _race(routes, open_poll)
    try:
        return await _race(routes, open_socket)
    except LinkClosed as error:
        if transport == "push" or isinstance(error, Unreachable | Refused):
            raise
        return await _race(routes, open_poll)


async def _race(routes: Sequence[Route], open_wire: Callable[[Route], Awaitable[Wire]]) -> Greeted:
    async def attempt(position: int, route: Route) -> Greeted:
        await asyncio.sleep(position * _HEAD_START_S)
        wire = await open_wire(route)
        try:
            async with asyncio.timeout(limits.LOGIN_S):
                return route, wire, await expect(wire, AuthChallenge)
        except BaseException as error:
            wire.abort()
            if isinstance(error, TimeoutError | ProtocolError):
                raise LinkClosed(f"What answers at {route.place} is not a hub. Check the address.") from None
            raise

    attempts = [asyncio.create_task(attempt(*numbered)) for numbered in enumerate(routes)]
    winner, errors = None, []
    try:
        for finished in asyncio.as_completed(attempts):
            try:
                return (winner := await finished)
            except LinkClosed as error:
                errors.append(error)
        raise next((error for error in errors if not isinstance(error, Unreachable)), errors[0])
    finally:
        for task in attempts:
            if not task.cancel() and not task.cancelled() and not task.exception() and task.result() is not winner:
                task.result()[1].abort()
