"""Stock Snippbot agents, which send no protocol version.

One has no queue, spool or deadlines, so its link stands in for them, and gives it one job at a time.
"""

import asyncio
import contextlib
import hmac
import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, cast

import msgspec

from snippbot_agent.protocol import contract, frames, limits, messages
from snippbot_agent.protocol.errors import CommandError, PairingFailed, ProtocolError, SnippbotError
from snippbot_agent.protocol.lifecycle import EXIT_CANNOT_START, EXIT_TIMEOUT, Outcome
from snippbot_agent.protocol.log import HEADER, Channel
from snippbot_agent.protocol.names import Short, new_id
from snippbot_agent.protocol.pairing import WRONG_CODE
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import spawn
from snippbot_agent.support.wire import Outbox
from snippbot_nb.hub.agents.link import DeviceLink
from snippbot_nb.hub.agents.stock_commands import (
    COMMANDS,
    TOO_LATE,
    UPGRADE,
    Answer,
    Done,
    StockCommand,
    catalog_for,
    in_bytes,
    timeout_refusal,
)
from snippbot_nb.hub.catalog import Catalog
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.sockets import SocketWire

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core

FRAME_BYTES = 25 * limits.MIB  # 2**20 characters on each of two streams, at up to 12 bytes each in JSON
_REQUEST_BYTES = 10 * limits.MIB  # it hangs up on more
_UNNAMED = "stock-agent"
_CUT = "A stock agent cuts output at 1,048,576 characters, so its end is missing."
_NEVER_SENT = Outcome("undelivered", error="The stock agent's link dropped before its turn.", offline=True)

Figure = Annotated[float, msgspec.Meta(ge=0, le=1e12)] | None


class _Envelope(msgspec.Struct):
    type: str
    timestamp: datetime
    payload: dict[str, Any] = {}


class _Abilities(msgspec.Struct):
    tools: list[str] = []
    version: Short = ""


class _Heartbeat(msgspec.Struct):
    cpu_percent: Figure = None
    memory_percent: Figure = None
    memory_available_gb: Figure = None
    active_tasks: Figure = None


class _NotStarted(Exception):
    """The job certainly did not run."""


async def pair(hub: "Core", code: str) -> messages.AuthOk:
    typed = re.sub(r"[\s-]", "", code).encode()
    with hub.invites.attempt(stock=True) as invitations:
        if not (matching := [each for each in invitations if hmac.compare_digest(each.code.encode(), typed)]):
            raise PairingFailed(WRONG_CODE)
    device, token = hub.invites.redeem(matching[0], _UNNAMED)
    await hub.db.sync()
    return messages.AuthOk(device.id, token)


class StockLink(DeviceLink):
    """Each connection is a run of its own, so no job is ever sent on a second one."""

    def __init__(self, hub: "Core", device: Device, outbox: Outbox) -> None:
        super().__init__(outbox, new_id())
        assert isinstance(outbox.wire, SocketWire)
        self._hub, self._device, self._wire = hub, device, outbox.wire
        self._waiting: dict[str, tuple[messages.ToolRequest, float]] = {}  # with the time left to start each
        self._running = ""  # the job that the agent has been sent
        self._answers: dict[str, asyncio.Future[Answer]] = {}
        self._news = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._calendar_offset = 0.0

    def introduction(self, frame: bytes) -> tuple[messages.Advertise, Catalog]:
        """Its `capabilities_advertise`, as our own agent would have put it."""
        with _well_formed():
            self._open(frame)
            said = frames.decode(frame).message
            if not isinstance(said, messages.Advertise):
                raise ValueError("a login goes on with capabilities_advertise")
            abilities = msgspec.convert(said.capabilities, _Abilities)
        said.platform, said.version, said.jobs = said.platform.lower(), f"snippbot-device {abilities.version}", []
        return said, catalog_for(abilities.tools)

    def start(self, hello: messages.Advertise) -> None:
        device = self._device
        if device.last_seen is None and re.fullmatch(rf"{_UNNAMED}(-\d+)?", device.name):  # it pairs without a name
            self._hub.devices.rename(device, self._hub.devices.free_name(hello.device_name))
        self._wire.on_pong = self._heard
        self._tasks = [spawn(self._work()), spawn(self._keep_alive())]

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        if not self._hub.stopping:  # its next login ends them
            lost = "The link dropped, and a stock agent keeps no result. The job may have run, or still be running."
            self._end(self._running, Outcome("lost", error=lost))
            for job_id in self._waiting:
                self._end(job_id, _NEVER_SENT)

    def send(self, message: frames.Message, id: str = "") -> None:
        match message:
            case messages.ToolRequest():
                if self._waiting:  # later, as an agent's word would come
                    waits = messages.ToolProgress(id)
                    asyncio.get_running_loop().call_soon(self._hub.jobs.reports.progress, self._device, waits)
                self._waiting[id] = message, message.start_by - self.agent_clock()
                self._news.set()
            case messages.ToolCancel() if message.request_id != self._running:
                self._end(message.request_id, Outcome("cancelled"))
            case messages.Ping():
                spawn(self._wire.ping())
            case messages.Accepted():
                super().send(message)

    def why_no_cancel(self, job_id: str) -> str:
        refusal = f"{self._device.name} is a stock agent, which cannot cancel a running job. It runs to its timeout."
        return refusal if job_id == self._running else ""

    def on_frame(self, frame: bytes) -> bool:
        """Returns whether it moved a job forward."""
        with _well_formed():
            envelope = self._open(frame)
            if envelope.type == "tool_result":
                answer = msgspec.convert(envelope.payload, Answer)
                if (awaited := self._answers.pop(answer.request_id, None)) and not awaited.done():
                    awaited.set_result(answer)
                    return True
            elif envelope.type == "heartbeat":
                self._record(msgspec.convert(envelope.payload, _Heartbeat))
        return False

    async def call(self, job_id: str, tool: str, tool_input: dict[str, Any]) -> Answer:
        frame = frames.encode(messages.ToolRequest(tool, tool_input), request_id := new_id())
        if len(frame) > _REQUEST_BYTES:
            raise CommandError(f"A stock agent takes at most 10 MiB in a request, once escaped as JSON. {UPGRADE}")
        if job_id not in self._device.jobs:
            raise _NotStarted
        self._running = job_id
        self._answers[request_id] = answered = asyncio.get_running_loop().create_future()
        self.outbox.send_frame(frame)
        self._hub.jobs.reports.progress(self._device, messages.ToolProgress(job_id, 0))
        answer: Answer = await answered
        if answer.error.strip() == TOO_LATE:
            raise _NotStarted
        return answer

    def _open(self, frame: bytes) -> _Envelope:
        envelope = msgspec.convert(json.loads(frame), _Envelope)  # msgspec's parser refuses an undecodable file name
        self._calendar_offset = envelope.timestamp.timestamp() - system.clock()
        return envelope

    def _record(self, beat: _Heartbeat) -> None:
        figures = {
            "cpu_percent": beat.cpu_percent,
            "memory_percent": beat.memory_percent,
            "memory_available_bytes": in_bytes(beat.memory_available_gb),
            "running_jobs": beat.active_tasks,
        }
        self._hub.metrics.record(self._device, messages.Heartbeat([messages.Beat(time.time(), figures)]))
        super().send(messages.HeartbeatAck())

    def _heard(self) -> None:
        self.heard_at = system.clock()
        self._news.set()

    async def _keep_alive(self) -> None:
        """Its heartbeats may be further apart than the silence that we allow."""
        while True:
            await asyncio.sleep(limits.PING_AFTER_S)
            await self._wire.ping()

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._news.clear()
            await self._news.wait()

    async def _work(self) -> None:
        while True:
            await self._until(lambda: self._waiting)
            job_id, (request, time_left) = next(iter(self._waiting.items()))
            if job := self._device.jobs.get(job_id):
                outcome, log = await self._attempt(job_id, request, time_left)
                self._end(job_id, outcome, log)
            self._running = ""
            del self._waiting[job_id]
            if job:
                await job.log.make_durable()  # or a full disk would leave result after result in memory

    async def _attempt(self, job_id: str, request: messages.ToolRequest, time_left: float) -> tuple[Outcome, bytes]:
        began = system.clock()
        try:
            command = self._command_of(request)
            # What is written into a stalled link could arrive at any time.
            await self._wire.ping()
            await self._until(lambda: self.heard_at > began)
            if system.clock() > began + time_left:
                raise _NotStarted
            start_by = int(began + time_left + self._calendar_offset) + 1
            on_windows = self._device.details.platform == "windows"
            done = await command.run(_Turn(self, job_id, request.timeout_ms, start_by, on_windows))
            return _ending(done, request.timeout_ms, system.clock() - began)
        except _NotStarted:
            return Outcome("undelivered", error="It reached the device after its deadline, so it was not started."), b""
        except (SnippbotError, msgspec.ValidationError, RecursionError) as error:
            said = str(error).encode(errors="replace")
            return Outcome("error", EXIT_CANNOT_START, error=said.decode()[:8000]), _record_of(Channel.STDERR, said)

    def _command_of(self, request: messages.ToolRequest) -> StockCommand:
        """Checked again here: a job that was queued before the first login met no catalog."""
        assert self._device.catalog
        spec = self._device.catalog.commands.get(request.tool_name)
        if not spec or spec.unavailable:
            raise CommandError(f"A stock agent cannot run {request.tool_name}. {spec.unavailable if spec else UPGRADE}")
        if refusal := timeout_refusal(request.tool_name, request.timeout_ms):
            raise refusal
        return cast(StockCommand, contract.parse(COMMANDS[spec.name], spec, request.tool_input))

    def _end(self, job_id: str, outcome: Outcome, log: bytes = b"") -> None:
        if job := self._device.jobs.get(job_id):
            if len(log) > limits.INLINE_OUTPUT_BYTES:
                job.log.append(memoryview(log), lambda size: None)
            else:
                job.log.short, job.log.size = log, len(log)
            self._hub.jobs.end(job, outcome)


@dataclass
class _Turn:
    link: StockLink
    job_id: str
    timeout_ms: int | None
    start_by: int
    on_windows: bool

    async def call(self, tool: str, **tool_input: Any) -> Answer:
        return await self.link.call(self.job_id, tool, tool_input)


def _ending(done: Done, timeout_ms: int | None, duration: float) -> tuple[Outcome, bytes]:
    outcome = Outcome("error" if done.exit_code else "success", done.exit_code, duration)
    if done.timed_out:
        done.stderr = f"Command timed out after {timeout_ms}ms"
        outcome = Outcome("timeout", EXIT_TIMEOUT, duration, f"{done.stderr}. A stock agent drops its output so far.")
    if done.cut:
        outcome.error, outcome.dropped_bytes = _CUT, 1  # it does not say how much
        done.stderr += f"\n[{_CUT}]\n"
    data = "" if done.data is None else json.dumps(done.data, ensure_ascii=False)
    texts = ((Channel.STDOUT, done.stdout), (Channel.STDERR, done.stderr), (Channel.DATA, data))
    return outcome, b"".join(_record_of(channel, text.encode(errors="replace")) for channel, text in texts if text)


def _record_of(channel: Channel, content: bytes) -> bytes:
    return HEADER.pack(channel, len(content)) + content


@contextlib.contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError, OverflowError, msgspec.MsgspecError) as error:
        raise ProtocolError(f"Malformed message: {error}") from None
