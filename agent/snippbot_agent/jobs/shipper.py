"""Sending jobs' progress, output and results up whichever link there is."""

import asyncio
import contextlib
from collections.abc import Iterable

from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.job import Job
from snippbot_agent.protocol import frames
from snippbot_agent.protocol.frames import Kind
from snippbot_agent.protocol.limits import CHUNK_BYTES, KIB, OUTPUT_WINDOW_BYTES
from snippbot_agent.protocol.messages import ToolProgress, ToolResult
from snippbot_agent.support.threads import spawn
from snippbot_agent.support.wire import Outbox

# A job that ends within this time costs one message, and a chatty one is sent in fewer, larger frames.
_GATHER_S = 0.05
# Nothing overtakes a frame once it has begun, so on a slow link frames must be small.
_FRAME_S = 0.05
_SMALLEST_FRAME_BYTES = 32 * KIB


class Shipper:
    def __init__(self, device: DeviceContext) -> None:
        self._device = device
        self._due: dict[str, Job] = {}  # taken in turns, so that no job's flood holds up another
        self._unacknowledged = 0
        self._frame_bytes, self._acknowledged_at = _SMALLEST_FRAME_BYTES, 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._awaiting_room: asyncio.Task[None] | None = None

    def restart(self, jobs: Iterable[Job], resume: dict[str, int]) -> None:
        """The link came or went. `resume` says what the hub wants, and from where."""
        self._due.clear()
        self._unacknowledged, self._frame_bytes = 0, _SMALLEST_FRAME_BYTES
        for job in jobs:
            job.sent, job.announced = resume.get(job.id), None
            job.wake_producers()
            self.changed(job)

    def changed(self, job: Job) -> None:
        if job.sent is None:
            if job.log.short and not job.outcome:  # nobody is listening, and it must outlive the agent
                with contextlib.suppress(OSError):
                    job.log.move_to_file()
            return
        self._due[job.id] = job
        if job.outcome or job.log.size - job.sent >= CHUNK_BYTES:
            self._ship(only=job)
        if self._due and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_GATHER_S, self._on_timer)

    def acknowledged(self, size: int) -> None:
        self._unacknowledged -= size
        now = self._device.clock()
        rate = size / max(now - self._acknowledged_at, 1e-6)
        # After a pause the rate says little, so frames shrink by at most half at a time.
        fitting = max(rate * _FRAME_S, self._frame_bytes / 2, _SMALLEST_FRAME_BYTES)
        self._frame_bytes, self._acknowledged_at = int(min(fitting, CHUNK_BYTES)), now
        self._ship()

    def _on_timer(self) -> None:
        self._timer = None
        self._ship()

    def _ship(self, only: Job | None = None) -> None:
        turn = [only] if only else list(self._due.values())
        while turn and (outbox := self._device.outbox) and not outbox.closed:
            turn = [job for job in turn if self._ship_one(job, outbox)]

    def _ship_one(self, job: Job, outbox: Outbox) -> bool:
        """Send the next thing that `job` has. Returns whether it may have more."""
        assert job.sent is not None
        rides_with_result = job.outcome is not None and not job.log.in_file and not job.sent
        if job.announced != (running := job.started is not None) and not job.outcome:
            job.announced = running
            running_for = None if job.started is None else self._device.clock() - job.started
            outbox.send(ToolProgress(job.id, running_for))
        if job.sent < job.log.size and not rides_with_result:
            return self._has_room(outbox) and self._send_output(job, job.sent, outbox)
        del self._due[job.id]
        if job.outcome:
            result = ToolResult(job.id, job.outcome, job.log.size, job.log.short if rides_with_result else b"")
            # Behind the job's own bulk data, if it had any.
            outbox.send_frame(frames.encode(result), bulk=bool(job.sent or job.pipe))
            job.sent = None
        return False

    def _has_room(self, outbox: Outbox) -> bool:
        """Output waits in the spool, not in the outbox: a few buffers, used over and over, stay in the CPU's cache."""
        if self._unacknowledged >= OUTPUT_WINDOW_BYTES:
            return False
        if outbox.queued_bytes >= self._frame_bytes:
            self._awaiting_room = self._awaiting_room or spawn(self._ship_when_room(outbox))
            return False
        return True

    async def _ship_when_room(self, outbox: Outbox) -> None:
        await outbox.room(self._frame_bytes)
        self._awaiting_room = None
        self._ship()

    def _send_output(self, job: Job, offset: int, outbox: Outbox) -> bool:
        data = b""
        with contextlib.suppress(OSError):  # on a full disk, a short log goes out from memory
            if not job.outcome:
                job.log.move_to_file()
        with contextlib.suppress(OSError):
            data = job.log.read(offset, self._frame_bytes)
        if not data:  # the spool file was deleted or is unreadable; say so rather than hang
            job.log.dropped_bytes += job.log.size - offset
            if job.outcome:
                job.outcome.dropped_bytes += job.log.size - offset
            job.log.size = offset
            return True
        outbox.send_frame(frames.encode_chunk(Kind.OUTPUT, job.id, offset, data), bulk=True)
        job.sent = offset + len(data)
        self._unacknowledged += len(data)
        self._due[job.id] = self._due.pop(job.id)
        job.wake_producers()
        return True
