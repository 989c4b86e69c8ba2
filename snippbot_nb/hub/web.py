"""The HTTP application that every listener serves."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from aiohttp import web

from snippbot_nb.hub import routes

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core

HUB: web.AppKey["Core"] = web.AppKey("hub")
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
H = TypeVar("H", bound=Handler)
_guarding_themselves: set[Handler] = set()


def guards_itself(handler: H) -> H:
    """Marks a route that checks its own credential, or serves only static files."""
    _guarding_themselves.add(handler)
    return handler


@web.middleware
async def _require_credential(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.match_info.handler not in _guarding_themselves:
        raise web.HTTPUnauthorized(text="This needs a token.")
    return await handler(request)


def make_application(hub: "Core") -> web.Application:
    """Serves the `routes` table of each module in the `routes` package."""
    application = web.Application(middlewares=[_require_credential])
    application[HUB] = hub
    for module in pkgutil.iter_modules(routes.__path__):
        application.add_routes(importlib.import_module(f"{routes.__name__}.{module.name}").routes)
    return application
