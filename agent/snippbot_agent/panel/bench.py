"""The page's calls, answered by a runner of the panel's own, whose jobs go to no hub."""

import asyncio
import contextlib
import socket
import time
from dataclasses import dataclass
from typing import Any

from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.job import Job
from snippbot_agent.jobs.runner import Runner
from snippbot_agent.protocol import calls, limits, schema
from snippbot_agent.protocol.errors import CommandUnavailable, InvalidInput, LimitExceeded, NotFound, suggest
from snippbot_agent.protocol.frames import Message
from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.messages import ToolRequest
from snippbot_agent.protocol.names import name_from
from snippbot_agent.protocol.studio import BrowseDevices, DevicePage, JobView, ViewJob
from snippbot_agent.registry import Registry
from snippbot_agent.support.studio.results import view_of

DEVICE_ID = "local"
_MOST_JOBS = 100
_MOST_LOG_BYTES = limits.OUTPUT_BYTES
# These change the running agent, which is another process.
_FOR_THE_AGENT = ("set_heartbeat", "track", "untrack")


@dataclass
class _Entry:
    number: int
    job: Job
    found: calls.FoundJobs


class Bench:
    def __init__(self, device: DeviceContext, registry: Registry, runner: Runner) -> None:
        self.name = device.config.device_name or name_from(socket.gethostname())
        self._device = device
        self._runner = runner
        self._specs = {spec.name: spec for spec in registry.specs() if spec.name not in _FOR_THE_AGENT}
        self._entries: dict[str, _Entry] = {}  # oldest first
        self._taken = 0

    async def answer(self, call: Message) -> Any:
        match call:
            case BrowseDevices():
                return DevicePage([calls.DeviceRecord(DEVICE_ID, self.name, online=True)], 1, 1, 1, time.time())
            case calls.ListCommands():
                return list(self._specs.values())
            case calls.Submit():
                return [self._submit(job_id, call) for job_id in call.jobs]
            case ViewJob():
                return await self._view(self._entry(call.job_id), call)
            case calls.Cancel():
                for job_id in call.job_ids:
                    self._runner.cancel(job_id)
                return []
            case calls.SendInput():
                if (job := self._entry(call.job_id).job).outcome or job.inputs.full():
                    raise InvalidInput("The job takes no more input.")
                return job.inputs.put_nowait(call.data)
            case calls.FindJobs():
                return self._entry(call.key).found
            case calls.History():
                return self._history(call)
        raise InvalidInput("That needs a hub. Do it from `snippbot-nb studio`.")

    def _submit(self, job_id: str, call: calls.Submit) -> JobRecord:
        if job_id in self._entries:
            return self._record(self._entries[job_id])
        if not (spec := self._specs.get(call.command)):
            raise NotFound(f"This device has no command {call.command!r}. {suggest(call.command, self._specs)}")
        if spec.unavailable:
            raise CommandUnavailable(f"This device cannot run {spec.name}. {spec.unavailable}")
        if schema.size_of(call.args) > limits.REQUEST_BYTES:
            raise LimitExceeded(limits.REQUEST_TOO_LARGE)
        if len(self._runner.unfinished) >= limits.WAITING_JOBS:
            raise LimitExceeded(f"{limits.WAITING_JOBS:,} jobs are unfinished, which is the limit. Cancel some.")
        schema.validate(spec.parameters, call.args, spec.name)
        self._forget_oldest()
        start_by = self._device.clock() + limits.DELIVERY_S - max(0, time.time() - call.sent_at)
        self._runner.take(job_id, ToolRequest(spec.name, call.args, call.timeout_ms, self._device.run_id, start_by))
        self._runner.link_changed({})  # as with the link down: output is spooled, and waits for no reader

        record = JobRecord(job_id, DEVICE_ID, self.name, spec.name, time.time(), label=call.label)
        withheld = [name for name, value in call.args.items() if value and spec.parameters.properties[name].write_only]
        public = {name: value for name, value in call.args.items() if name not in withheld}
        self._taken += 1
        found = calls.FoundJobs([record], public, withheld, call.timeout_ms)
        self._entries[job_id] = _Entry(self._taken, self._runner.jobs[job_id], found)
        return record

    def _forget_oldest(self) -> None:
        finished = [entry.job for entry in self._entries.values() if entry.job.outcome]
        while len(finished) >= _MOST_JOBS or sum(job.log.size for job in finished) > _MOST_LOG_BYTES:
            job = finished.pop(0)
            del self._entries[job.id]
            self._runner.forget([job.id])

    def _entry(self, job_id: str) -> _Entry:
        if job_id not in self._entries:
            raise NotFound(f"The panel no longer has this job. It keeps the last {_MOST_JOBS}, while it runs.")
        return self._entries[job_id]

    def _record(self, entry: _Entry) -> JobRecord:
        job, record, now = entry.job, entry.found.jobs[0], time.time()
        record.claim(None if job.started is None else now - (self._device.clock() - job.started))
        record.cancel_requested = bool(job.stopped_as and job.stopped_as.status == "cancelled")
        if job.outcome:
            record.complete(job.outcome, job.log.size, now)
        return record

    async def _view(self, entry: _Entry, call: ViewJob) -> JobView:
        job = entry.job

        async def read(offset: int) -> bytes:
            with contextlib.suppress(FileNotFoundError):
                return job.log.read(offset, limits.MIB)
            return b""

        if job.task and call.wait:
            await asyncio.wait([job.task], timeout=call.wait)
        return await view_of(self._record(entry), read, call.offset, job.log.size)

    def _history(self, call: calls.History) -> calls.HistoryPage:
        older = [entry for entry in reversed(self._entries.values()) if entry.number < (call.before or self._taken + 1)]
        rows = [self._history_row(entry) for entry in older[: call.limit]]
        columns = {name: [row[name] for row in rows] for name in (rows[0] if rows else ["id"])}
        return calls.HistoryPage(columns, older[call.limit - 1].number if len(older) > call.limit else None)

    def _history_row(self, entry: _Entry) -> dict[str, Any]:
        record, args = self._record(entry), entry.found.args
        summary = args.get(self._specs[record.command].body or "") or " ".join(map(str, args.values()))
        return {
            **{name: getattr(record, name) for name in ("id", "device", "command", "state", "created_at", "label")},
            **{name: getattr(record.outcome, name, None) for name in ("status", "exit_code", "duration")},
            "summary": str(summary)[:200],
        }
