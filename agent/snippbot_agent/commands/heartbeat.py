"""How often heartbeats come, and the user's own figures in them."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta

from snippbot_agent.capabilities import TRACK
from snippbot_agent.commands import Contract, JobContext, handles
from snippbot_agent.heartbeat.pulse import Pulse
from snippbot_agent.protocol.metrics import LONGEST_INTERVAL_S, SHORTEST_INTERVAL_S

_TRIAL_S = 1.0
Name = Annotated[str, Meta(description="The figure's name, which its column gets.")]


class SetHeartbeat(
    Contract, name="set_heartbeat", capability="system.info", takes_slot=False, returns="The `interval` in force."
):
    """Change how often the device sends a heartbeat, now and after a restart."""

    interval: (
        Annotated[
            float,
            Meta(
                ge=SHORTEST_INTERVAL_S,
                le=LONGEST_INTERVAL_S,
                description="Seconds between heartbeats. Without it, the agent's config applies again.",
            ),
        ]
        | None
    ) = None


class Track(
    Contract,
    name="track",
    capability=TRACK,
    body="script",
    takes_slot=False,
    returns="The first `value`, or the `problem` with it. Neither, if the script takes more than a second.",
):
    """Run a script at each heartbeat, and add the number that it prints as a figure."""

    name: Name
    script: Annotated[str, Meta(min_length=1, max_length=65536, description="A script that prints one number.")]

    def lane(self) -> str:
        return "tracking"


class Untrack(Contract, name="untrack", capability=TRACK, takes_slot=False):
    """Stop tracking a figure. Its past stays."""

    name: Name

    def lane(self) -> str:
        return "tracking"


@handles(SetHeartbeat)
async def set_heartbeat(command: SetHeartbeat, job: JobContext) -> dict[str, float]:
    return {"interval": job.device.service(Pulse).set_interval(command.interval)}


@handles(Track)
async def track(command: Track, job: JobContext) -> dict[str, Any]:
    pulse = job.device.service(Pulse)
    probe = await pulse.tracking.add(command.name.strip(), command.script)
    if reading := probe.start():
        await asyncio.wait([reading], timeout=_TRIAL_S)
    pulse.beat_now()
    return {"value": probe.latest.get(probe.name), "problem": probe.problem}


@handles(Untrack)
async def untrack(command: Untrack, job: JobContext) -> None:
    await job.device.service(Pulse).tracking.remove(command.name.strip())
