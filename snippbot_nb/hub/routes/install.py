"""The agent, for new devices and for updates. These are static files: the same for every hub of this version."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from snippbot_agent import __version__
from snippbot_agent.protocol.errors import VersionMismatch
from snippbot_agent.protocol.releases import INSTALLER_PATH, VERSION_PATH, WHEEL_PATH, wheel_name
from snippbot_nb.hub import agent_wheel
from snippbot_nb.hub.web import guards_itself

routes = web.RouteTableDef()
_FRESH = {"Cache-Control": "no-store"}


@routes.get(INSTALLER_PATH)
@guards_itself
async def installer(request: web.Request) -> web.Response:
    return web.Response(body=await _made_by(agent_wheel.installer), content_type="text/plain", headers=_FRESH)


@routes.get(WHEEL_PATH)
@guards_itself
async def wheel(request: web.Request) -> web.Response:
    named = {"Content-Disposition": f'attachment; filename="{wheel_name(__version__)}"'}
    return web.Response(body=await _made_by(agent_wheel.wheel), headers=_FRESH | named)


@routes.get(VERSION_PATH)
@guards_itself
async def version(request: web.Request) -> web.Response:
    return web.Response(text=__version__, headers=_FRESH)


async def _made_by(make: Callable[[], bytes]) -> bytes:
    try:
        return await asyncio.to_thread(make)
    except VersionMismatch as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from None
