"""The HTTP API for jobs: sending, asking after, cancelling and listing them."""

import asyncio
import time
from datetime import UTC
from typing import Any

import msgspec
from aiohttp import web

from snippbot_agent.protocol.calls import Cancel, FindJobs, FoundJobs, History, HistoryPage, Submit
from snippbot_agent.protocol.errors import NotFound
from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.names import new_id
from snippbot_agent.protocol.studio import AwaitJob, ReadLog
from snippbot_nb.hub.api.bodies import HistoryQuery, Order, Wait, history_rows, job_body, parse_body, parse_query
from snippbot_nb.hub.api.repeats import Repeats
from snippbot_nb.hub.api.results import result_body
from snippbot_nb.hub.routes.api_devices import one_device
from snippbot_nb.hub.web import ask, body_of, reply

routes = web.RouteTableDef()
_repeats = Repeats()


@routes.post("/api/agents/command")
async def send(request: web.Request) -> web.Response:
    wait_ms, order = parse_query(request, Wait).wait, parse_body(await body_of(request), Order)
    if order.command_id:
        async with _repeats.one_at_a_time(order.command_id):
            job, about_repeat = await _send_once(request, order, order.command_id)
    else:
        job, about_repeat = await _submit(request, order, new_id()), {}
    if wait_ms:
        job = await ask(request, AwaitJob(job.id, wait_ms / 1000))
    return reply(await _described(request, job) | about_repeat)


@routes.get("/api/agents/commands/{id}")
async def job(request: web.Request) -> web.Response:
    return reply(await _described(request, await _awaited(request, parse_query(request, Wait))))


@routes.post("/api/agents/commands/{id}/cancel")
async def cancel(request: web.Request) -> web.Response:
    wait = parse_query(request, Wait)
    unreached = await ask(request, Cancel([request.match_info["id"]]))
    return reply(await _described(request, await _awaited(request, wait)) | {"delivered": not unreached})


@routes.get("/api/agents/commands")
async def history(request: web.Request) -> web.Response:
    query = parse_query(request, HistoryQuery)
    since = query.since.replace(tzinfo=query.since.tzinfo or UTC).timestamp() if query.since else None
    found = await ask(request, History(query.target or None, since, query.label, query.limit, query.before))
    page = msgspec.json.decode(msgspec.json.encode(found), type=HistoryPage)
    return reply({"commands": await asyncio.to_thread(history_rows, page.columns), "next": page.next})


async def _submit(request: web.Request, order: Order, job_id: str) -> JobRecord:
    jobs = {job_id: (await one_device(request, order.agent_id)).id}
    queue_for = order.queue_for / 1000 if order.queue_for else None
    call = Submit(order.command, order.args or {}, jobs, time.time(), order.timeout, order.label, queue_for)
    records: list[JobRecord] = await ask(request, call)
    return records[0]


async def _send_once(request: web.Request, order: Order, job_id: str) -> tuple[JobRecord, dict[str, Any]]:
    try:
        await ask(request, AwaitJob(job_id))  # by id alone, where FindJobs would take a label too
    except NotFound:
        job = await _submit(request, order, job_id)
        _repeats.remember(job_id, order)
        return job, {"repeated": False}
    first: FoundJobs = await ask(request, FindJobs(job_id))
    job = first.jobs[0]
    await ask(request, Cancel([]))  # only for its check of permission: a reader must not get to guess at secrets
    if order.agent_id.strip().lower() in (job.device_id, job.device.lower()):
        order.agent_id = job.device_id
    return job, {"repeated": True, "notCompared": _repeats.require_same(order, first)}


async def _awaited(request: web.Request, wait: Wait) -> JobRecord:
    record: JobRecord = await ask(request, AwaitJob(request.match_info["id"], wait.wait / 1000))
    return record


async def _described(request: web.Request, job: JobRecord) -> dict[str, Any]:
    body = job_body(job)
    if job.outcome:
        body["result"] = await result_body(job, lambda offset: ask(request, ReadLog(job.id, offset)))
    return body
