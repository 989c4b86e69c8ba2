"""The panel's web server: the standard library's, on loopback, with the routes of the hub's studio."""

import asyncio
import contextlib
import hmac
import logging
import secrets
import socket
import socketserver
import sys
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import msgspec

from snippbot_agent.panel.bench import DEVICE_ID, Bench
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import InvalidInput, LimitExceeded, NotFound, SnippbotError
from snippbot_agent.protocol.studio import call_from_page
from snippbot_agent.support.files import write_private
from snippbot_agent.support.studio import guard, static_file

log = logging.getLogger("snippbot")


class PanelServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 64
    allow_reuse_address = sys.platform != "win32"  # where it would let a second server share the port

    def __init__(self, port: int, bench: Bench) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise SnippbotError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
            ) from None
        self.bench = bench
        self.loop = asyncio.get_running_loop()
        self.tokens = guard.PageTokens[Bench]("Run `snippbot-device panel` again for a new one.")
        self.owner_token = secrets.token_urlsafe(32)

    def save_contact(self, file: Path) -> None:
        """For `link_from_running`."""
        write_private(file, f"{self.server_address[1]} {self.owner_token}".encode(), sync=False)

    def new_link(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/#{self.tokens.ticket_for(self.bench)}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a browser that went away
            log.exception("A request failed")


def link_from_running(contact_file: Path) -> str:
    """A new link to the panel that is already running."""
    try:
        port, token = contact_file.read_text().split()
        with contextlib.closing(HTTPConnection("127.0.0.1", int(port), timeout=limits.LOGIN_S)) as connection:
            connection.request("POST", "/link", headers={"Authorization": f"Bearer {token}"})
            return msgspec.json.decode(connection.getresponse().read(), type=str)
    except (OSError, ValueError, msgspec.DecodeError):
        raise SnippbotError("Another panel is just starting or stopping. Try again in a moment.") from None


class _Handler(BaseHTTPRequestHandler):
    server: PanelServer
    timeout = limits.LOGIN_S
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        try:
            host = self.headers.get("Host", "")
            guard.check_host(host, lambda name: False, "Open the link that `snippbot-device panel` printed.")
            guard.check_origin(self.headers.get("Origin"), host)
            name = self.path.partition("?")[0].removeprefix("/")
            if self.command == "POST":
                self._send_json(200, self._post(name))
            elif found := static_file(name):
                self._send(200, *found)
            else:
                raise NotFound("The panel has no such file.")
        except SnippbotError as error:
            self._send_json(*guard.refusal(error))
            if self.command == "POST":  # closing on an unread body would reset the connection, and lose the reason
                self.connection.shutdown(socket.SHUT_WR)
                self.rfile.read(limits.UNAUTHENTICATED_FRAME_BYTES)

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _post(self, route: str) -> Any:
        server, token = self.server, guard.bearer_token(self.headers.get("Authorization", ""))
        if route == "session":
            options = {"title": server.bench.name, "device": DEVICE_ID, "local": True}
            return {"token": server.tokens.redeem(token), "options": options}
        if route == "link" and hmac.compare_digest(token.encode(), server.owner_token.encode()):
            return server.new_link()
        if not server.tokens.holder_of(token):
            raise guard.Unauthenticated("This needs the token of a page opened from `snippbot-device panel`.")
        if route != "call":
            raise NotFound("The panel has no such route.")
        call = call_from_page(self._body())
        return asyncio.run_coroutine_threadsafe(server.bench.answer(call), server.loop).result()

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not (length.isascii() and length.isdigit() and len(length) < 20):
            raise InvalidInput("The request needs a Content-Length.")
        if int(length) > limits.REQUEST_FRAME_BYTES:
            raise LimitExceeded(limits.REQUEST_TOO_LARGE)
        return self.rfile.read(int(length))

    def _send_json(self, status: int, body: object) -> None:
        self._send(status, msgspec.json.encode(body), "application/json")

    def _send(self, status: int, body: bytes, content_type: str) -> None:
        self.send_response(status)
        for name, value in {**guard.HEADERS, "Content-Type": content_type, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
