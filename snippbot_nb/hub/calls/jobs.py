"""Sending, finding, following and stopping jobs."""

from snippbot_agent.protocol.calls import Cancel, FindJobs, Follow, FoundJobs, SendInput, Submit, Unfollow
from snippbot_agent.protocol.errors import InvalidInput, NotFound
from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.messages import ToolInput
from snippbot_nb.hub.jobs import intake
from snippbot_nb.hub.service import Context, serves


@serves(Submit, needs="write")
async def submit(call: Submit, context: Context) -> list[JobRecord]:
    return [job.record for job in await intake.take(call, context)]


@serves(FindJobs, needs="read")
async def find_jobs(call: FindJobs, context: Context) -> FoundJobs:
    board, key = context.hub.jobs, call.key.strip()
    jobs = await board.find([key]) or await board.current(
        "request = (SELECT max(number) FROM requests WHERE label = ?)", key
    )
    if not jobs or not (stored := await board.store.find("number = ?", jobs[0].number, with_args=True)):
        raise NotFound(f"No job has the id or label {key!r}. hub.history() lists them.")
    request = stored[0].request
    return FoundJobs([job.record for job in jobs], request.args, request.withheld, request.timeout_ms)


@serves(Follow, needs="read")
async def follow(call: Follow, context: Context) -> list[str]:
    """Replies with the ids that the hub does not know."""
    assert context.watcher
    found = await context.hub.jobs.find(call.offsets)
    for job in found:
        context.watcher.follow(job, call.offsets[job.record.id]).send_update()
    return list(call.offsets.keys() - {job.record.id for job in found})


@serves(Unfollow, needs="read")
async def unfollow(call: Unfollow, context: Context) -> None:
    assert context.watcher
    context.watcher.unfollow(call.job_ids)


@serves(Cancel, needs="write")
async def cancel(call: Cancel, context: Context) -> list[str]:
    board = context.hub.jobs
    return await board.cancel(await board.find(call.job_ids))


@serves(SendInput, needs="write")
async def send_input(call: SendInput, context: Context) -> None:
    job = context.hub.jobs.live.get(call.job_id)
    if not job or job.record.state == "completed":
        raise InvalidInput("The job has ended, so it takes no more input.")
    if job.held or not job.device.link:
        raise InvalidInput(f"{job.device.name} is offline. Send the input again when it is back.")
    job.device.link.send(ToolInput(call.job_id, call.data))
