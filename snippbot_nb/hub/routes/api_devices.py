"""The HTTP API for devices: who they are, what they can do, and how they are doing."""

import asyncio

from aiohttp import web

from snippbot_agent.protocol.calls import DeviceRecord, ListCommands, ListDevices
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.support.studio import guard
from snippbot_nb.hub.api import prometheus
from snippbot_nb.hub.api.bodies import Among, agent_body, parse_query
from snippbot_nb.hub.web import ask, reply

routes = web.RouteTableDef()


@routes.get("/api/agents")
async def agents(request: web.Request) -> web.Response:
    return reply({"agents": [agent_body(device) for device in await _devices(request)]})


@routes.get("/api/agents/{agent}")
async def agent(request: web.Request) -> web.Response:
    return reply(agent_body(await one_device(request, request.match_info["agent"])))


@routes.get("/api/agents/{agent}/contracts")
async def contracts(request: web.Request) -> web.Response:
    device = await one_device(request, request.match_info["agent"])
    return reply({"contracts": await ask(request, ListCommands(device.id))})


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    text = await asyncio.to_thread(prometheus.exposition, await _devices(request))
    return web.Response(body=text.encode(), headers={**guard.HEADERS, "Content-Type": prometheus.CONTENT_TYPE})


async def one_device(request: web.Request, id_or_name: str) -> DeviceRecord:
    """Never by a pattern, which would work today and stop working when a second device matches."""
    found: list[DeviceRecord] = await ask(request, ListDevices(id_or_name))
    if id_or_name.strip().lower() not in (found[0].id, found[0].name.lower()):
        raise InvalidInput(f"{id_or_name!r} is not one agent's id or name. GET /api/agents?target= lists the matches.")
    return found[0]


async def _devices(request: web.Request) -> list[DeviceRecord]:
    found: list[DeviceRecord] = await ask(request, ListDevices(parse_query(request, Among).target or None))
    return found
