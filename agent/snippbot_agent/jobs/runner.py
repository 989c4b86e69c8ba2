"""Taking jobs, at most once each, and running them."""

import asyncio
import contextlib
import logging
import shutil
from collections import OrderedDict
from functools import partial

import msgspec

from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.context import Exit, JobContext
from snippbot_agent.jobs.job import Job, disk_failure
from snippbot_agent.jobs.job_log import JobLog
from snippbot_agent.jobs.shipper import Shipper
from snippbot_agent.jobs.tree import end_strays
from snippbot_agent.protocol import contract, limits
from snippbot_agent.protocol.errors import CommandError, SnippbotError, suggest
from snippbot_agent.protocol.lifecycle import EXIT_CANNOT_START, EXIT_TIMEOUT, Outcome, Status
from snippbot_agent.protocol.log import Channel
from snippbot_agent.protocol.messages import ToolRequest, ToolResult
from snippbot_agent.registry import Registry
from snippbot_agent.sessions.records import end_left_over_sessions
from snippbot_agent.support.files import private_folder
from snippbot_agent.support.memory import give_back_memory
from snippbot_agent.support.pipe import Pipe

log = logging.getLogger("snippbot")


class Runner:
    def __init__(self, device: DeviceContext, registry: Registry) -> None:
        self.jobs: dict[str, Job] = {}
        self.shipper = Shipper(device)
        self.accepting = True
        self.last_taken_at: float | None = None
        self._device = device
        self._registry = registry
        self._slots = asyncio.Semaphore(device.config.max_concurrent_tasks)
        self._forgotten: OrderedDict[str, float] = OrderedDict()  # kept until a repeat would be too late anyway

    async def recover(self) -> None:
        """Take over the last run's spool: its results still go out, and what it left running is ended."""
        spool = self._device.spool
        spooled = spool.jobs()
        await end_strays([job for job in spooled if not job.outcome])
        await end_left_over_sessions(spool)
        for found in spooled:
            job = Job(found.id, JobLog.recovered(spool.logs, found.id, found.short_log), self.shipper.changed)
            job.outcome = found.outcome or Outcome("lost", error="The agent restarted before the job ended.")
            spool.finish_job(job.id, job.outcome, job.log.short)
            self.jobs[job.id] = job
        shutil.rmtree(spool.scratch, ignore_errors=True)
        private_folder(spool.scratch)

    def take(self, job_id: str, request: ToolRequest) -> None:
        if job_id in self.jobs or request.run_id != self._device.run_id:
            return None
        if job_id in self._forgotten:
            repeat = Outcome("lost", error="A job with this id has run before, so it was not run again.")
            return self._device.outbox.send(ToolResult(job_id, repeat)) if self._device.outbox else None
        job = self.jobs[job_id] = Job(job_id, JobLog(self._device.spool.logs, job_id), self.shipper.changed)
        job.sent, self.last_taken_at = 0, self._device.clock()
        if self._device.clock() > request.start_by:
            late = "It reached the device after its deadline, so it was not started."
            return self._finish(job, Outcome("undelivered", error=late))
        if not self.accepting:
            return self._finish(job, Outcome("undelivered", error="The agent was stopping.", offline=True))
        job.task = asyncio.create_task(self._run(job, request))
        job.task.add_done_callback(partial(self._on_done, job))
        return self.shipper.changed(job)

    def cancel(self, job_id: str) -> None:
        if job := self.jobs.get(job_id):
            job.stop(Outcome("cancelled"))

    def forget(self, job_ids: list[str]) -> None:
        now, gone, was_bulky = self._device.clock(), [], False
        for job in filter(None, map(self.jobs.get, job_ids)):
            job.unwanted = True
            if job.outcome:
                job.log.delete()
                del self.jobs[job.id]
                self._forgotten[job.id] = now + limits.DELIVERY_S
                gone.append(job.id)
                was_bulky = was_bulky or bool(job.pipe) or job.log.size > limits.MIB
        self._device.spool.forget_jobs(gone)
        if was_bulky and not self.jobs:
            give_back_memory()
        while self._forgotten and next(iter(self._forgotten.values())) < now:
            self._forgotten.popitem(last=False)

    def link_changed(self, resume: dict[str, int]) -> None:
        for job in self.jobs.values():
            if job.pipe:
                job.pipe.break_off("The link to the hub dropped.")
        self.shipper.restart(self.jobs.values(), resume)

    @property
    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs.values() if not job.outcome]

    async def stop_all(self) -> None:
        self.accepting = False
        jobs = self.unfinished
        for job in jobs:
            status: Status = "undelivered" if job.started is None else "lost"
            job.stop(Outcome(status, error="The agent was stopped before the job ended."))
        if tasks := [job.task for job in jobs if job.task]:
            await asyncio.wait(tasks, timeout=limits.KILL_AFTER_S + 5)

    async def _run(self, job: Job, request: ToolRequest) -> Outcome:
        command = self._registry.commands.get(request.tool_name)
        if not command:
            raise CommandError(
                f"This device has no command {request.tool_name!r}. "
                + suggest(request.tool_name, self._registry.commands)
            )
        if command.spec.unavailable:
            raise CommandError(f"{command.spec.name} is unavailable. {command.spec.unavailable}")
        arguments = contract.parse(command.contract, command.spec, request.tool_input)
        lane = arguments.lane()
        async with (
            self._device.lane(lane) if lane else contextlib.nullcontext(),
            self._slots if command.contract.declared.takes_slot else contextlib.nullcontext(),
        ):
            log.debug("Job %s: %s", job.id, request.tool_name)
            timer = self._start(job, request)
            try:
                returned = await command.run(arguments, JobContext(job, self._device))
            finally:
                self._device.running_jobs -= 1
                if timer:
                    timer.cancel()
        ending = returned if isinstance(returned, Exit) else Exit(0, data=returned)
        if ending.data is not None:
            job.append(Channel.DATA, msgspec.json.encode(ending.data))
        return Outcome("error" if ending.code else "success", ending.code, error=ending.hint)

    def _start(self, job: Job, request: ToolRequest) -> asyncio.TimerHandle | None:
        job.started = self._device.clock()
        self._device.running_jobs += 1
        if request.pipe_window:
            job.pipe = Pipe(job.id, self._device.outbox, request.pipe_window, on_device=True)
        self.shipper.changed(job)
        cap = self._device.config.max_timeout
        capped = cap is not None and (request.timeout_ms is None or request.timeout_ms > cap * 1000)
        timeout_ms = round(cap * 1000) if cap and capped else request.timeout_ms
        if timeout_ms is None:
            return None
        message = f"Command timed out after {timeout_ms}ms"
        outcome = Outcome("timeout", EXIT_TIMEOUT, error=message + (", the device's max_timeout" if capped else ""))
        return asyncio.get_running_loop().call_later(timeout_ms / 1000, job.stop, outcome)

    def _on_done(self, job: Job, task: asyncio.Task[Outcome]) -> None:
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        outcome = job.stopped_as or (_failure(job, error) if error else task.result())
        if job.started is not None:
            outcome.duration = self._device.clock() - job.started
        if outcome.exit_code in (EXIT_CANNOT_START, EXIT_TIMEOUT) and outcome.error:
            said = outcome.error.partition(",")[0] if outcome.status == "timeout" else outcome.error
            new_line = "" if job.stderr_tail[-1:] in (b"", b"\n") else "\n"
            job.append(Channel.STDERR, (new_line + said).encode(errors="replace"))
        self._finish(job, outcome)

    def _finish(self, job: Job, outcome: Outcome) -> None:
        try:
            job.log.close()
        except OSError as error:
            outcome = disk_failure(error)
        # The hub refuses a malformed result, and this one would then be resent for ever.
        outcome.error = outcome.error[:8000].encode(errors="replace").decode()
        outcome.dropped_bytes = job.log.dropped_bytes
        job.outcome, job.task = outcome, None
        self._device.spool.finish_job(job.id, outcome, job.log.short)
        self.shipper.changed(job)
        if job.unwanted:
            self.forget([job.id])


def _failure(job: Job, error: BaseException) -> Outcome:
    message = str(error)
    if not isinstance(error, SnippbotError | OSError | msgspec.ValidationError):
        log.error("Job %s failed in its handler", job.id, exc_info=error)
        message = f"{type(error).__name__}: {error} (the traceback is in the device's agent.log)"
    return Outcome("error", EXIT_CANNOT_START, error=message)
