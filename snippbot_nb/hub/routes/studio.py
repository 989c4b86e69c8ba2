"""The studio: its files, and the two routes that its page calls."""

from aiohttp import web

from snippbot_agent.protocol.errors import NotFound
from snippbot_agent.protocol.studio import call_from_page
from snippbot_agent.support.studio import guard, static_file
from snippbot_nb.hub.web import ask, body_of, needs_no_token, page_tokens, reply

routes = web.RouteTableDef()


@routes.get("/")
@routes.get("/studio")
@needs_no_token
async def front_door(request: web.Request) -> web.Response:
    return web.Response(status=302, headers={"Location": "studio/"})  # relative, for a proxy's path prefix


@routes.get("/studio/{name:[^/]*}")
@needs_no_token
async def file(request: web.Request) -> web.Response:
    if not (found := static_file(request.match_info["name"])):
        raise NotFound("The studio has no such file.")
    return web.Response(body=found[0], headers={**guard.HEADERS, "Content-Type": found[1]})


@routes.post("/studio/session")
@needs_no_token
async def session(request: web.Request) -> web.Response:
    token = page_tokens.redeem(guard.bearer_token(request.headers.get("Authorization", "")))
    return reply({"token": token, "options": {"title": "snippbot-nb"}})


@routes.post("/studio/call")
async def call(request: web.Request) -> web.Response:
    return reply(await ask(request, call_from_page(await body_of(request))))
