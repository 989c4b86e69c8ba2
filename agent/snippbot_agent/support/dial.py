"""Opening a WebSocket to the hub, as agent or client."""

import ipaddress
import logging
import random
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.protocol import State

from snippbot_agent import __version__
from snippbot_agent.protocol import frames, limits
from snippbot_agent.protocol.errors import InvalidInput, LinkClosed
from snippbot_agent.support.system import system
from snippbot_agent.support.tls import WrongHub
from snippbot_agent.support.wire import Wire

USER_AGENT = f"snippbot-nb/{__version__}"
# At DEBUG, which a user's notebook may turn on for all loggers, websockets logs headers and frames.
_quiet = logging.Logger("snippbot.websockets", logging.CRITICAL)


@dataclass(frozen=True)
class Route:
    """One way to reach the hub."""

    url: str
    tls: ssl.SSLContext | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    unix_socket: str | None = None

    @property
    def place(self) -> str:
        """For messages: without a query or user name, which may hold a secret."""
        return self.unix_socket or urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def may_use_proxy(self) -> bool:
        return not self.unix_socket and not is_loopback(urlsplit(self.url).hostname or "")


class Unreachable(LinkClosed):
    """Nothing answers there, or not our hub; another transport would fare no better."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_address(address: str, default_port: int) -> tuple[str, int]:
    """HOST or HOST:PORT, as people type it."""
    address = address.strip()
    try:
        parts = urlsplit(f"//[{address}]" if address.count(":") > 1 and "[" not in address else f"//{address}")
        if parts.hostname and not parts.path and " " not in address:
            return parts.hostname, default_port if parts.port is None else parts.port
    except ValueError:
        pass
    raise InvalidInput(f"{address!r} is not an address. Write HOST or HOST:PORT, such as 192.168.1.5:18781.")


def retry_delay(failures: int) -> float:
    # A hub restart drops every agent at once; jitter spreads their return.
    return random.uniform(0.5, 1) * min(limits.RETRY_CAP_S, 0.25 * 2.0 ** min(failures, 10))


def explain_failure(route: Route, error: BaseException) -> LinkClosed:
    kind = Unreachable if isinstance(error, WrongHub | ConnectionRefusedError | FileNotFoundError) else LinkClosed
    return kind(f"Cannot reach the hub at {route.place}: {str(error) or 'no answer'}.")


def explain_status(route: Route, status: int) -> LinkClosed:
    answer = f"{route.place} answered HTTP {status}"
    if 300 <= status < 400:
        answer += ", a redirect, which is never followed"
    if 300 <= status < 400 or status in (401, 403):
        return LinkClosed(
            f"{answer}. If Cloudflare Access guards it, the service token is missing, wrong or lacks a Service Auth "
            "policy: see `snippbot-device configure --cf-access-client-id`. For another proxy, see `--header`."
        )
    return LinkClosed(f"{answer}. Check the address, and that the hub is running behind it.")


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        return exc  # following one would forward our secret headers


class SocketWire(Wire):
    transport = "push"

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    async def receive(self) -> bytes:
        try:
            return await self._socket.recv(decode=False)
        except ConnectionClosed:
            raise LinkClosed("The connection to the hub closed.") from None

    async def write(self, frame: bytes) -> None:
        try:
            await self._socket.send(frame, text=frames.is_text(frame))
        except ConnectionClosed:
            raise LinkClosed("The connection to the hub closed.") from None

    def write_now(self, frame: bytes) -> bool:
        protocol, transport = self._socket.protocol, self._socket.transport
        if protocol.state is not State.OPEN or transport.is_closing() or transport.get_write_buffer_size():
            return False
        (protocol.send_text if frames.is_text(frame) else protocol.send_binary)(frame)
        transport.write(b"".join(protocol.data_to_send()))
        return True

    def abort(self) -> None:
        if not self._socket.transport.is_closing():
            self._socket.transport.abort()


async def open_socket(route: Route) -> SocketWire:
    where: dict[str, Any] = {"unix": True, "path": route.unix_socket} if route.unix_socket else {"ssl": route.tls}
    try:
        socket = await _ConnectWithoutRedirects(
            route.url,
            additional_headers=route.headers,
            user_agent_header=USER_AGENT,
            proxy=True if route.may_use_proxy else None,
            compression=None,
            open_timeout=limits.LOGIN_S,
            ping_interval=None,
            max_size=limits.REQUEST_FRAME_BYTES + limits.MIB,
            max_queue=8,
            logger=_quiet,
            **where,
        )
    except InvalidStatus as error:
        raise explain_status(route, error.response.status_code) from None
    except (OSError, EOFError, ValueError, ImportError, WebSocketException) as error:
        raise explain_failure(route, error) from None
    system.keep_send_queue_short(socket.transport.get_extra_info("socket"))
    return SocketWire(socket)
