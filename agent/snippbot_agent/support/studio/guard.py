"""What protects both web servers: checks of Host and Origin, headers, and one-time links."""

import hashlib
import html
import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import urlsplit

from snippbot_agent.protocol import errors
from snippbot_agent.protocol.errors import InvalidInput, PermissionDenied, SnippbotError
from snippbot_agent.support.dial import is_loopback, split_address
from snippbot_agent.support.files import private_folder, write_private

TICKET_S = 600
IDLE_SESSION_S = 12 * 3600
_MOST_TOKENS = 1000

HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
Holder = TypeVar("Holder")


class Unauthenticated(PermissionDenied):
    """A request came with no token, or with one that is not known."""


class Conflict(InvalidInput):
    """An id is already in use for something else."""


_STATUSES: dict[type[SnippbotError], int] = {
    Unauthenticated: 401,
    PermissionDenied: 403,
    errors.NotFound: 404,
    Conflict: 409,
    errors.PairingFailed: 410,
    errors.CommandUnavailable: 422,
    errors.LimitExceeded: 429,
}


def refusal(error: SnippbotError) -> tuple[int, dict[str, str]]:
    """An error as an HTTP status and body."""
    return _STATUSES.get(type(error), 400), {"error": str(error), "kind": type(error).__name__}


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def check_host(host: str, is_ours: Callable[[str], bool], advice: str) -> None:
    """Refuse a name that a stranger may have pointed at this machine. Any port will do, as tunnels change it."""
    try:
        name = "" if "@" in host else split_address(host, 0)[0].removesuffix(".")
    except InvalidInput:
        name = ""
    if not name or not (is_loopback(name) or is_ours(name)):
        raise PermissionDenied(f"The host {host[:100]!r} is not a name of this server. {advice}")


def check_origin(origin: str | None, host: str, public_url: str | None = None) -> None:
    """Refuse a request from another site's page, even one on another port of this machine."""
    ours = {f"http://{host}", f"https://{host}"}
    if public_url:  # a proxy may rewrite Host
        url = urlsplit(public_url)
        scheme, default_port = ("https", ":443") if url.scheme in ("https", "wss") else ("http", ":80")
        ours.add(f"{scheme}://{url.netloc.removesuffix(default_port)}")
    if origin is not None and origin.lower() not in map(str.lower, ours):
        raise PermissionDenied(f"A page from {origin[:100]!r} may not use this server.")


class PageTokens(Generic[Holder]):
    """A link holds a ticket, which its page trades, once, for the token that it sends from then on."""

    def __init__(self, renewal: str) -> None:
        self._renewal = renewal
        self._tickets: dict[bytes, tuple[Holder, float]] = {}
        self._sessions: dict[bytes, tuple[Holder, float]] = {}

    def ticket_for(self, holder: Holder) -> str:
        return _issue(self._tickets, holder, TICKET_S)

    def redeem(self, ticket: str) -> str:
        if (holder := _take(self._tickets, ticket)) is None:
            raise Unauthenticated(f"This link has been used, or has expired. {self._renewal}")
        return _issue(self._sessions, holder, IDLE_SESSION_S)

    def holder_of(self, token: str) -> Holder | None:
        if (holder := _take(self._sessions, token)) is not None:
            self._sessions[_hash(token)] = holder, time.time() + IDLE_SESSION_S
        return holder


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _issue(table: dict[bytes, tuple[Holder, float]], holder: Holder, lifetime_s: float) -> str:
    if len(table) >= _MOST_TOKENS:
        del table[next(iter(table))]
    token = secrets.token_urlsafe(24)
    table[_hash(token)] = holder, time.time() + lifetime_s
    return token


def _take(table: dict[bytes, tuple[Holder, float]], token: str) -> Holder | None:
    holder, expires_at = table.pop(_hash(token), (None, 0))
    return holder if time.time() < expires_at else None


def offer_link(link: str, redirect_file: Path | None) -> None:
    """Print a link and, given a place for a private file, open it from there: others can read a browser's arguments."""
    print(f"This link works once, within {TICKET_S // 60} minutes:", file=sys.stderr)
    print(link, flush=True)
    if not redirect_file:
        return
    import webbrowser

    private_folder(redirect_file.parent)
    page = f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">'
    write_private(redirect_file, page.encode(), sync=False)
    webbrowser.open(redirect_file.as_uri())
