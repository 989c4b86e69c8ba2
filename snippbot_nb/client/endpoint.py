"""Finding a hub: the user's own, started if need be, or one at a URL."""

import os
import ssl
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from websockets.exceptions import InvalidStatus

from snippbot_agent.protocol.calls import CLIENT_SOCKET_PATH
from snippbot_agent.protocol.errors import InvalidInput, LinkClosed
from snippbot_agent.protocol.messages import TOKEN_HEADER
from snippbot_agent.protocol.tokens import pin_in
from snippbot_agent.support.dial import Route, SocketWire, Unreachable, is_loopback, open_socket
from snippbot_agent.support.files import private_folder
from snippbot_agent.support.gateway import checked_header, hub_url, parse_headers
from snippbot_agent.support.threads import in_thread
from snippbot_agent.support.tls import WrongHub, pinned_context, public_context
from snippbot_nb.client.errors import HubUnavailable
from snippbot_nb.home import HubHome


@dataclass
class OwnHub:
    home: HubHome
    env: dict[str, str] = field(default_factory=dict)  # added to ours for a hub that we start

    async def open(self, *, revive: bool) -> tuple[Route, SocketWire]:
        route = await in_thread(lambda: self.route(revive=revive))
        return route, await open_socket(route)

    def route(self, *, revive: bool) -> Route:
        """Blocks while the hub starts. Unless `revive`, one that was stopped on purpose stays stopped."""
        if not self._is_ready():
            if not revive and (self.home.stopped_marker.exists() or not self.home.folder.exists()):
                raise HubUnavailable("The hub was stopped. Call snb.connect() to start it again.")
            self.launch()
        if not (contact := self.home.contact()):
            raise LinkClosed("Cannot reach the hub: it has just stopped.")
        headers = {TOKEN_HEADER: contact.token}
        if contact.unix_socket:
            return Route(f"ws://localhost{CLIENT_SOCKET_PATH}", None, headers, contact.unix_socket)
        return Route(f"wss://127.0.0.1:{contact.tls_port}{CLIENT_SOCKET_PATH}", pinned_context(contact.pin), headers)

    def launch(self, *options: str) -> None:
        private_folder(self.home.folder)
        env = {**os.environ, **self.env, "SNIPPBOT_NB_HOME": str(self.home.folder)}
        command = [sys.executable, "-m", "snippbot_nb", "hub", "start", "-f", *options]
        self.home.daemon.launch(command, self._is_ready, env)

    def _is_ready(self) -> bool:
        contact = self.home.contact()
        return contact is not None and contact.pid == self.home.daemon.pid()


@dataclass
class SharedHub:
    """Known by the pin in its token or, behind a tunnel, by a certificate that the system's authorities vouch for."""

    url: str
    token: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    _trusted: Route | None = field(default=None, init=False, repr=False)

    async def open(self, *, revive: bool) -> tuple[Route, SocketWire]:
        try:
            return await self._open()
        except LinkClosed as error:
            status = error.__context__.response.status_code if isinstance(error.__context__, InvalidStatus) else 0
            if not (300 <= status < 400 or status in (401, 403)):
                raise
            raise LinkClosed(
                f"A proxy in front of the hub answered HTTP {status}; redirects are never followed. "
                "Give it its credentials, such as a Cloudflare Access token, with headers= or SNIPPBOT_NB_HEADERS."
            ) from None

    async def _open(self) -> tuple[Route, SocketWire]:
        if self._trusted:  # a hub that once showed the pin must always show it
            return self._trusted, await open_socket(self._trusted)
        route = self._pinned_route()
        try:
            wire = await open_socket(route)
        except Unreachable as error:
            if not isinstance(error.__context__, WrongHub):
                raise
            wire = await _open_by_authorities(route := replace(route, tls=public_context()))
        self._trusted = route
        return route, wire

    def _pinned_route(self) -> Route:
        url, pin = hub_url(self.url), pin_in(self.token)
        if url.scheme == "ws" and not is_loopback(url.hostname or ""):
            raise InvalidInput(f"http://{url.hostname} would send the token in clear. Use https://.")
        address = url._replace(path=url.path + CLIENT_SOCKET_PATH).geturl()
        tls = pinned_context(pin) if url.scheme == "wss" else None
        return Route(address, tls, {**self.headers, TOKEN_HEADER: self.token})


async def _open_by_authorities(route: Route) -> SocketWire:
    try:
        return await open_socket(route)
    except LinkClosed as error:
        if not isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
            raise
        raise HubUnavailable(
            f"{route.place} is not the hub that made this token, and no authority vouches for it "
            f"({cause.verify_message}). The token was not sent. Check the URL."
        ) from None


Endpoint = OwnHub | SharedHub


def find_endpoint(url: str | None, token: str | None, headers: Mapping[str, str] | None = None) -> Endpoint:
    if not (url := url or os.environ.get("SNIPPBOT_NB_URL")):
        if token or headers:
            raise InvalidInput("A token is for a shared hub. Give its URL too, or set SNIPPBOT_NB_URL.")
        return OwnHub(HubHome())
    if not (token := token or os.environ.get("SNIPPBOT_NB_TOKEN")):
        raise InvalidInput("A hub at a URL needs a token: pass token=, or set SNIPPBOT_NB_TOKEN.")
    if headers is None:
        headers = parse_headers(os.environ.get("SNIPPBOT_NB_HEADERS", "").splitlines())
    checked = dict(checked_header(*header) for header in headers.items())
    return SharedHub(url.strip(), "".join(token.split()), checked)
