"""The HTTP API for a job's whole output, streamed in flat memory."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from aiohttp import web

from snippbot_agent.protocol.errors import NotFound
from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.log import Channel, LogParser
from snippbot_agent.protocol.studio import AwaitJob, ReadLog
from snippbot_agent.support.studio import guard
from snippbot_agent.support.studio.excerpt import PICTURE_TYPES
from snippbot_nb.hub.web import ask

routes = web.RouteTableDef()
_TEXT = "text/plain; charset=utf-8"


@routes.get("/api/agents/commands/{id}/{stream:stdout|stderr}", allow_head=False)
async def stream(request: web.Request) -> web.StreamResponse:
    output = _Output(request, await ask(request, AwaitJob(request.match_info["id"])))
    return await output.send(_TEXT, b"", output.parts(Channel[request.match_info["stream"].upper()]))


@routes.get("/api/agents/commands/{id}/data", allow_head=False)
async def data(request: web.Request) -> web.StreamResponse:
    output = _Output(request, await ask(request, AwaitJob(request.match_info["id"])))
    parts = output.parts(Channel.DATA, 0)
    if not (first := await anext(parts, b"")):
        raise NotFound("This job has returned no data.")
    return await output.send("application/json", first, parts)


@routes.get(r"/api/agents/commands/{id}/attachments/{number:\d{1,9}}", allow_head=False)
async def attachment(request: web.Request) -> web.StreamResponse:
    output = _Output(request, await ask(request, AwaitJob(request.match_info["id"])))
    parts = output.parts(Channel.ATTACHMENT, int(request.match_info["number"]))
    if not (start := await anext(parts, b"") + await anext(parts, b"")):  # a block may end inside the media type
        raise NotFound("This job has no such attachment. They count from 0.")
    declared, _, first = start.partition(b"\n")
    media_type = declared[:256].decode(errors="replace")
    # Any other type, such as HTML or SVG, could run as script in a browser.
    return await output.send(media_type if media_type in PICTURE_TYPES else "application/octet-stream", first, parts)


class _Output:
    def __init__(self, request: web.Request, job: JobRecord) -> None:
        self._request = request
        self._job = job
        self._state = job.state

    async def parts(self, channel: Channel, record: int | None = None) -> AsyncIterator[bytes]:
        """All of a channel as it stands, or one of its records."""
        parser, offset, number = LogParser(), 0, 0

        def wanted_from(block: bytes) -> bytes:
            nonlocal number
            wanted = []
            for piece in parser.feed(block):
                if piece.channel == channel:
                    if record in (None, number):
                        wanted.append(piece.data)
                    number += piece.ends_record
            return b"".join(wanted)

        while block := await ask(self._request, ReadLog(self._job.id, offset)):
            offset += len(block)
            if part := await asyncio.to_thread(wanted_from, block):
                yield part
            if record is not None and number > record:
                return
        if self._state == "completed" and offset < self._job.log_size:
            raise NotFound("This job's output is no longer on the hub's disk.")

    async def send(self, content_type: str, first: bytes, rest: AsyncIterator[bytes]) -> web.StreamResponse:
        first = first or await anext(rest, b"")
        headers = {
            **guard.HEADERS,
            "Content-Type": content_type,
            "Snippbot-State": self._state,
            "Snippbot-Dropped-Bytes": str(self._job.outcome.dropped_bytes if self._job.outcome else 0),
        }
        response = web.StreamResponse(headers=headers)
        with contextlib.suppress(ConnectionError):
            await response.prepare(self._request)
            await response.write(first)
            try:
                async for part in rest:
                    await response.write(part)
            except NotFound:  # pruned meanwhile; a clean ending would pass for the whole
                if self._request.transport:
                    self._request.transport.abort()
        return response
