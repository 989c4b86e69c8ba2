"""Relaying pipe frames, unparsed and unstored, between a job and the client that sent it."""

from snippbot_agent.protocol.frames import Chunk, Kind, encode_chunk
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.support.wire import Outbox
from snippbot_nb.hub.agents.link import DeviceLink
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.jobs.live import LiveJob, Watcher
from snippbot_nb.hub.jobs.reports import sent_job

_PIPE_KINDS = (Kind.PIPE, Kind.PIPE_CREDIT, Kind.PIPE_BROKEN)
# Only an end that ignores its window gets this far.
_MOST_QUEUED_BYTES = 128 * MIB


class PipeRelay:
    def open(self, job: LiveJob, owner: Watcher) -> None:
        if not owner.outbox.closed:
            job.pipe_owner, owner.pipes[job.record.id] = owner, job

    def from_device(self, device: Device, link: DeviceLink, chunk: Chunk, frame: bytes) -> bool:
        if not (job := sent_job(device, chunk.id)) or chunk.kind not in _PIPE_KINDS:
            return False
        if not job.pipe_owner:
            link.outbox.send_frame(encode_chunk(Kind.PIPE_BROKEN, chunk.id))
            return False
        self._relay(job, chunk, frame, job.pipe_owner.outbox)
        return True

    def from_client(self, client: Watcher, chunk: Chunk, frame: bytes) -> None:
        if (job := client.pipes.get(chunk.id)) and chunk.kind in _PIPE_KINDS:
            if chunk.kind is Kind.PIPE_BROKEN:
                self.close(job)
            elif job.device.link:
                self._relay(job, chunk, frame, job.device.link.outbox)

    def client_gone(self, client: Watcher) -> None:
        for job in list(client.pipes.values()):
            self.close(job)

    def close(self, job: LiveJob) -> None:
        """Tell both ends, after all that is queued for them."""
        if owner := job.pipe_owner:
            job.pipe_owner = None
            del owner.pipes[job.record.id]
            broken = encode_chunk(Kind.PIPE_BROKEN, job.record.id)
            owner.outbox.send_frame(broken, bulk=True)
            if job.device.link and job.record.state != "completed":
                job.device.link.outbox.send_frame(broken, bulk=True)

    def _relay(self, job: LiveJob, chunk: Chunk, frame: bytes, to: Outbox) -> None:
        job.pipe_in_use = True
        if to.queued_bytes > _MOST_QUEUED_BYTES:
            self.close(job)
        else:
            to.send_frame(frame, bulk=chunk.kind is not Kind.PIPE_CREDIT)
