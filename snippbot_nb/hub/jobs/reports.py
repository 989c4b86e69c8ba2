"""What devices say about their jobs. A job is looked up among its device's own, so none can speak for another.

Each method returns whether the report moved a job forward.
"""

import time
from functools import partial
from typing import TYPE_CHECKING

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import ProtocolError
from snippbot_agent.protocol.frames import Chunk
from snippbot_agent.protocol.messages import ToolProgress, ToolResult
from snippbot_nb.hub.agents.link import DeviceLink
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.jobs.live import LiveJob

if TYPE_CHECKING:
    from snippbot_nb.hub.jobs.board import JobBoard


def sent_job(device: Device, job_id: str) -> LiveJob | None:
    job = device.jobs.get(job_id)
    return job if job and not job.held else None


class Reports:
    def __init__(self, board: "JobBoard") -> None:
        self._board = board

    def progress(self, device: Device, report: ToolProgress) -> bool:
        if not (job := sent_job(device, report.request_id)):
            return False
        record = job.record
        before = record.state, record.waiting, record.started_at
        self._board.leaves_pending(job)
        record.claim(None if report.running_for is None else max(record.created_at, time.time() - report.running_for))
        if before == (record.state, record.waiting, record.started_at):
            return False
        self._board.store.save(job)
        job.publish()
        return True

    def output(self, device: Device, link: DeviceLink, chunk: Chunk, frame: bytes) -> bool:
        size = len(chunk.data)
        link.took_output(size)
        if not (job := sent_job(device, chunk.id)) or not size:
            link.stored_output(size)
            return False
        if chunk.offset != job.log.size:
            raise ProtocolError(f"Output came at offset {chunk.offset}, where {job.log.size} was due.")
        if job.log.size + size > limits.OUTPUT_BYTES + limits.MIB:
            raise ProtocolError("A job's output is past the limit.")
        job.log.on_stall = job.log.on_stall or partial(_show_stall, job)
        job.log.append(chunk.data, link.stored_output)
        for follower in list(job.followers.values()):
            follower.on_output(chunk.offset, size, frame)
        return True

    def result(self, device: Device, report: ToolResult) -> bool:
        if not report.outcome:
            raise ProtocolError("A result has no outcome.")
        if not (job := sent_job(device, report.request_id)):
            if report.request_id not in self._board.live:
                self._board.acknowledge(device, [report.request_id])
            return False
        if not job.log.size:
            job.log.short, job.log.size = report.log, len(report.log)
        report.outcome.dropped_bytes += max(0, report.log_size - job.log.size)
        self._board.end(job, report.outcome, by_agent=True)
        return True


def _show_stall(job: LiveJob, stalled: bool) -> None:
    if job.record.state != "completed" and job.record.waiting != "link":
        job.record.waiting = "disk" if stalled else None
        job.publish()
