"""The unfinished jobs: delivering each at most once, and ending it."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Iterable

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import CommandUnavailable, LimitExceeded
from snippbot_agent.protocol.lifecycle import Fate, Outcome, fate_at_login
from snippbot_agent.protocol.messages import ToolCancel, ToolRequest, ToolStored
from snippbot_agent.support.threads import spawn
from snippbot_nb.home import HubHome
from snippbot_nb.hub.agents.link import DeviceLink
from snippbot_nb.hub.database import AMONG, Database, as_json
from snippbot_nb.hub.devices import Device, Devices
from snippbot_nb.hub.disk import Disk
from snippbot_nb.hub.jobs.live import LiveJob
from snippbot_nb.hub.jobs.pipes import PipeRelay
from snippbot_nb.hub.jobs.reports import Reports
from snippbot_nb.hub.jobs.store import JobStore

LARGE_REQUEST_BYTES = 16 * limits.KIB
_SYNC_EVERY_S = 0.25
_TOO_LATE = "It did not reach the device by its deadline, so it never ran."


class JobBoard:
    def __init__(self, home: HubHome, db: Database, disk: Disk, devices: Devices) -> None:
        self.live: dict[str, LiveJob] = {}  # until the job's ending has been handed to the database
        self.store = JobStore(home, db, disk, devices)
        self.reports = Reports(self)
        self.pipes = PipeRelay()
        self._db = db
        self._settling: set[asyncio.Task[None]] = set()
        self._large_sends = asyncio.Semaphore(16)  # each device needs its own copy, so a fleet takes turns
        self._releasing: set[Device] = set()
        self._to_acknowledge: dict[Device, list[str]] = {}

    async def load(self) -> None:
        for job in await self.store.unfinished():
            self.add(job)
            if job.device.revoked:
                self.abandon(job.device)
            elif job.run_id is None:
                self.hold(job, job.request.deadline)
            else:
                job.record.waiting, job.record.silent_since = "link", time.time()

    async def find(self, job_ids: Collection[str]) -> list[LiveJob]:
        """These jobs, live or stored; ids that the hub does not know are left out."""
        found = {job_id: self.live[job_id] for job_id in job_ids if job_id in self.live}
        if stored := [job_id for job_id in job_ids if job_id not in found]:
            found |= {job.record.id: job for job in await self.current(f"id {AMONG}", as_json(stored))}
        return list(found.values())

    async def current(self, condition: str, *values: object) -> list[LiveJob]:
        """The jobs that meet an SQL condition, with the live object for each that is unfinished."""
        while True:
            jobs = [self.live.get(job.record.id, job) for job in await self.store.find(condition, *values)]
            # A job that ended while the query ran is neither live nor, in these rows, complete.
            if all(job.record.state == "completed" or job.record.id in self.live for job in jobs):
                return jobs
            await self._db.commit()  # raises if a full disk is why

    def add(self, job: LiveJob) -> None:
        self.live[job.record.id] = job.device.jobs[job.record.id] = job
        job.request.pending_jobs += job.record.state == "pending"

    def send(self, job: LiveJob, link: DeviceLink) -> None:
        """Only for a job that is committed to this link's run."""
        request, time_left = job.request, job.request.deadline - time.time()
        if time_left <= 0:
            return self.end(job, Outcome("undelivered", error=_TOO_LATE))
        if not all(name in request.args for name in request.withheld):
            lacking = f"The hub lost its {' and '.join(request.withheld)}, so it was not run. Send it again."
            return self.end(job, Outcome("undelivered", error=lacking))
        job.held = False
        if job.expiry:
            job.expiry.cancel()
        start_by = link.agent_clock() + min(time_left, limits.DELIVERY_S)
        link.send(
            ToolRequest(request.command, request.args, request.timeout_ms, link.run_id, start_by, request.pipe_window),
            job.record.id,
        )
        if job.record.waiting:
            job.record.waiting = job.record.silent_since = None
            job.publish()
        return None

    def hold(self, job: LiveJob, until: float) -> None:
        """Keep a job that was never sent until its device can take it, or give up at `until`."""
        job.held = job.device.has_backlog = True
        job.record.waiting = None if job.device.link else "device"
        if job.expiry:
            job.expiry.cancel()
        job.expiry = asyncio.get_running_loop().call_later(max(0, until - time.time()), self._expire, job)
        self._release_backlog(job.device)

    def resume_offsets(self, device: Device, agent_has: Collection[str]) -> dict[str, int]:
        return {job_id: job.log.size for job_id, job in device.jobs.items() if job_id in agent_has and not job.held}

    def link_up(self, device: Device, link: DeviceLink, agent_has: Collection[str]) -> None:
        for job in [job for job in device.jobs.values() if not job.held]:
            fate = fate_at_login(
                job.record,
                sent_to_run=job.run_id or "",
                run=link.run_id,
                agent_has=agent_has,
                deadline=job.request.deadline,
                now=time.time(),
            )
            if fate is Fate.RESEND:
                self.send(job, link)
            elif fate is Fate.LOST:
                self.end(job, Outcome("lost", error="The agent restarted before the job's end was known."))
            elif fate is Fate.UNDELIVERED:
                self.end(job, Outcome("undelivered", error=_TOO_LATE))
            elif fate is Fate.CANCELLED:
                self.end(job, Outcome("cancelled"))
            else:
                job.record.waiting = job.record.silent_since = None
                job.publish()
                if job.record.cancel_requested:
                    link.send(ToolCancel(job.record.id))
        self.acknowledge(device, (job_id for job_id in agent_has if job_id not in self.live))
        self._release_backlog(device)

    def link_down(self, device: Device) -> None:
        for job in device.jobs.values():
            job.record.waiting = "device" if job.held else "link"
            job.record.silent_since = None if job.held else job.record.silent_since or device.last_seen
            if job.pipe_in_use:
                self.pipes.close(job)
            job.publish()

    def abandon(self, device: Device, why: str = "The device was revoked.") -> None:
        for job in list(device.jobs.values()):
            self.end(job, Outcome("undelivered" if job.held else "lost", error=why))

    async def cancel(self, jobs: Iterable[LiveJob]) -> list[str]:
        """Returns the names of the devices that cannot be told yet."""
        unreached, refusals = [], []
        for job in jobs:
            if job.held:
                self.end(job, Outcome("cancelled"))
            elif job.device.link and (refusal := job.device.link.why_no_cancel(job.record.id)):
                refusals.append(refusal)
            elif job.record.state != "completed":
                job.record.cancel_requested = True
                self.store.save(job)
                if job.device.link:
                    job.device.link.send(ToolCancel(job.record.id))
                else:
                    unreached.append(job.device.name)
        with contextlib.suppress(LimitExceeded):  # a full disk is no reason to go on running
            await self._db.sync()
        if refusals:
            raise CommandUnavailable(" ".join(refusals[:5]))
        return unreached

    def leaves_pending(self, job: LiveJob) -> None:
        if job.record.state == "pending":
            job.request.pending_jobs -= 1
            if not job.request.pending_jobs:
                self.store.drop_arguments(job.request)

    def end(self, job: LiveJob, outcome: Outcome, *, by_agent: bool = False) -> None:
        if job.device.jobs.pop(job.record.id, None) is not job:
            return
        self.leaves_pending(job)
        job.held = False
        if job.expiry:
            job.expiry.cancel()
        job.record.complete(outcome, job.log.size, time.time())
        self.pipes.close(job)
        if by_agent:  # the agent tells it again if the hub dies now, so the client need not wait for the disk
            job.publish()
        if by_agent and (job.log.short or not job.log.size):
            self._file_away(job)
        else:
            self._settling.add(task := spawn(self._settle(job, by_agent)))
            task.add_done_callback(self._settling.discard)

    async def settled(self) -> None:
        """Wait until the endings that clients were told are in the database too. A full disk may prevent that."""
        if self._settling:
            await asyncio.wait(self._settling, timeout=10)

    def acknowledge(self, device: Device, job_ids: Iterable[str]) -> None:
        """Let the agent forget these jobs, once all that is written so far is synced."""
        if job_ids := list(job_ids):
            if not self._to_acknowledge:
                spawn(self._acknowledge_after_sync())
            self._to_acknowledge.setdefault(device, []).extend(job_ids)

    def _file_away(self, job: LiveJob) -> None:
        self.store.save(job)
        del self.live[job.record.id]
        if job.run_id:
            self.acknowledge(job.device, [job.record.id])

    async def _settle(self, job: LiveJob, published: bool) -> None:
        await job.log.make_durable()
        self._file_away(job)
        if not published:  # nobody else remembers this ending; unsynced, a cancelled job could still run
            with contextlib.suppress(LimitExceeded):
                await self._db.sync()
            job.publish()

    async def _sync_when_possible(self) -> None:
        while True:
            with contextlib.suppress(LimitExceeded):
                return await self._db.sync()
            await asyncio.sleep(1)

    async def _acknowledge_after_sync(self) -> None:
        await asyncio.sleep(_SYNC_EVERY_S)
        due, self._to_acknowledge = self._to_acknowledge, {}
        await self._sync_when_possible()
        for device, job_ids in due.items():
            if device.link:
                device.link.send(ToolStored(job_ids))

    def _expire(self, job: LiveJob) -> None:
        if job.held and not job.device.link:
            self.end(job, offline_outcome(job.device))

    def _release_backlog(self, device: Device) -> None:
        if device.link and device.has_backlog and device not in self._releasing:
            self._releasing.add(device)
            spawn(self._send_held(device))

    async def _send_held(self, device: Device) -> None:
        """A job that had to wait is on the disk for certain, so its run must be too before it is sent."""
        while (link := device.link) and (held := [job for job in device.jobs.values() if job.held]):
            for job in held:
                job.run_id = link.run_id
                self.store.save(job)
            await self._sync_when_possible()
            for job in held:
                large = job.request.size > LARGE_REQUEST_BYTES
                async with self._large_sends if large else contextlib.nullcontext():
                    if job.held and device.link is link:
                        self.send(job, link)
                    if large:
                        await link.outbox.room(LARGE_REQUEST_BYTES)
        self._releasing.discard(device)
        device.has_backlog = False
        for job in [job for job in device.jobs.values() if job.held]:  # the link dropped meanwhile
            job.run_id = None
            self.store.save(job)
            self.hold(job, job.request.deadline)


def offline_outcome(device: Device) -> Outcome:
    if device.details.blocked:
        return Outcome("undelivered", error=f"{device.name} is blocked. Call .unblock() on it first.")
    seen = "has not connected yet"
    if device.last_seen:
        seen = f"is offline; it was last seen {describe_age(time.time() - device.last_seen)} ago"
    return Outcome(
        "undelivered",
        error=f"{device.name} {seen}. Run `snippbot-device status` on it, or pass queue_for= to wait for it.",
        offline=True,
    )


def describe_age(seconds: float) -> str:
    size, unit = next(
        step for step in [(86400, "days"), (3600, "h"), (60, "min"), (1, "s")] if seconds >= 2 * step[0] or step[0] == 1
    )
    return f"{max(seconds, 0) / size:.0f} {unit}"
