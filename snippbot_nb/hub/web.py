"""The HTTP application that every listener serves."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from aiohttp import web

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import LimitExceeded, SnippbotError
from snippbot_agent.protocol.frames import Message
from snippbot_agent.protocol.messages import TOKEN_HEADER
from snippbot_agent.support.dial import split_address
from snippbot_agent.support.studio import guard
from snippbot_nb.hub import routes
from snippbot_nb.hub.access import Caller
from snippbot_nb.hub.service import Context, serve

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core

HUB: web.AppKey["Core"] = web.AppKey("hub")
_CALLER = web.RequestKey("caller", Caller)
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
H = TypeVar("H", bound=Handler)
_guarding_themselves: set[Handler] = set()
_public: set[Handler] = set()
page_tokens = guard.PageTokens[Caller]("Run `snippbot-nb studio` for a new one.")


def guards_itself(handler: H) -> H:
    """Marks a route that checks its own credential, or serves only static files."""
    _guarding_themselves.add(handler)
    return handler


def needs_no_token(handler: H) -> H:
    """Marks a route that a browser uses before it has a token. Host and Origin are still checked."""
    _public.add(handler)
    return handler


async def ask(request: web.Request, call: Message) -> Any:
    """Serve a call for whoever sent `request`."""
    return await serve(call, Context(request.app[HUB], request[_CALLER]))


def reply(body: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json", headers=guard.HEADERS
    )


async def body_of(request: web.Request) -> bytes:
    try:
        return await request.clone(client_max_size=limits.REQUEST_FRAME_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise LimitExceeded(limits.REQUEST_TOO_LARGE) from None


@web.middleware
async def _require_credential(request: web.Request, handler: Handler) -> web.StreamResponse:
    route = request.match_info.handler
    if route in _guarding_themselves:
        return await handler(request)
    try:
        _check_site(request)
        if route not in _public:
            request[_CALLER] = _caller(request)
            request.app[HUB].listeners.strangers.admit(request)
        if error := request.match_info.http_exception:
            problem = f"There is no route {request.method} {request.path[:200]}. See docs/http-api.md."
            return reply({"error": problem, "kind": "NotFound"}, error.status)
        return await handler(request)
    except SnippbotError as error:
        status, body = guard.refusal(error)
        response = reply(body, status)
        if isinstance(error, guard.Unauthenticated):
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


def _check_site(request: web.Request) -> None:
    listeners, host = request.app[HUB].listeners, request.headers.get("Host", "")
    public_url = listeners.settings.public_url

    def is_ours(name: str) -> bool:
        own = (split_address(address, 0)[0] for address in listeners.addresses())
        return name == urlsplit(public_url or "").hostname or name in own

    guard.check_host(host, is_ours, "If it is, say so with `snippbot-nb hub start --public-url URL`.")
    guard.check_origin(request.headers.get("Origin"), host, public_url)


def _caller(request: web.Request) -> Caller:
    access, headers = request.app[HUB].access, request.headers
    token = (
        headers.get(TOKEN_HEADER, "").strip()
        or guard.bearer_token(headers.get("Authorization", ""))
        or request.cookies.get("session", "")
    )
    if caller := access.caller_for(token):
        return caller
    if (caller := page_tokens.holder_of(token)) and access.is_current(caller):
        return caller
    problem = "The hub does not accept this token." if token else "This needs a token, as `Authorization: Bearer`."
    raise guard.Unauthenticated(f"{problem} `snippbot-nb token create NAME` makes one.")


def make_application(hub: "Core") -> web.Application:
    """Serves the `routes` table of each module in the `routes` package."""
    application = web.Application(middlewares=[_require_credential])
    application[HUB] = hub
    for module in pkgutil.iter_modules(routes.__path__):
        application.add_routes(importlib.import_module(f"{routes.__name__}.{module.name}").routes)
    return application
