"""Finding a hub: the user's own, started if need be, or one at a URL."""

import os
import sys
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from snippbot_agent.protocol.calls import CLIENT_SOCKET_PATH
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.messages import TOKEN_HEADER
from snippbot_agent.support.dial import Route, is_loopback
from snippbot_agent.support.files import private_folder
from snippbot_agent.support.tls import pinned_context, public_context
from snippbot_nb.client.errors import HubUnavailable
from snippbot_nb.home import HubHome


@dataclass
class OwnHub:
    home: HubHome
    env: dict[str, str] = field(default_factory=dict)  # added to ours for a hub that we start

    def route(self, *, revive: bool) -> Route:
        """Blocks while the hub starts. Unless `revive`, one that was stopped on purpose stays stopped."""
        if not self._is_ready():
            if not revive and (self.home.stopped_marker.exists() or not self.home.folder.exists()):
                raise HubUnavailable("The hub was stopped. Call snb.connect() to start it again.")
            self.launch()
        if not (contact := self.home.contact()):
            raise ConnectionRefusedError("it has just stopped")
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
    url: str
    token: str = field(repr=False)

    def route(self, *, revive: bool) -> Route:
        url = urlsplit(self.url.strip() if "://" in self.url else f"wss://{self.url.strip()}")
        scheme = {"ws": "ws", "http": "ws", "wss": "wss", "https": "wss"}.get(url.scheme)
        if not scheme or not url.hostname:
            raise InvalidInput("The hub's URL must look like https://hub.example.com:18781.")
        if scheme == "ws" and not is_loopback(url.hostname):
            raise InvalidInput(f"{url.scheme}://{url.hostname} would send the token in clear. Use https://.")
        address = url._replace(scheme=scheme, path=url.path.rstrip("/") + CLIENT_SOCKET_PATH).geturl()
        return Route(address, public_context() if scheme == "wss" else None, {TOKEN_HEADER: self.token.strip()})


Endpoint = OwnHub | SharedHub


def find_endpoint(url: str | None, token: str | None) -> Endpoint:
    url, token = url or os.environ.get("SNIPPBOT_NB_URL"), token or os.environ.get("SNIPPBOT_NB_TOKEN")
    if not url:
        return OwnHub(HubHome())
    if not token:
        raise InvalidInput("A hub at a URL needs a token: pass token=, or set SNIPPBOT_NB_TOKEN.")
    return SharedHub(url, token)
