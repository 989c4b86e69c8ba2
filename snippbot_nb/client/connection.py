"""The client's socket to the hub. It comes back by itself, repeats unanswered calls, and resumes jobs' output."""

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec

from snippbot_agent import __version__
from snippbot_agent.protocol import frames, limits
from snippbot_agent.protocol.calls import Failure, Follow, JobUpdate, SendInput, Unfollow, Welcome
from snippbot_agent.protocol.errors import (
    InvalidInput,
    LimitExceeded,
    LinkClosed,
    NotFound,
    ProtocolError,
    SnippbotError,
    VersionMismatch,
    rebuild,
)
from snippbot_agent.protocol.frames import Kind, Message
from snippbot_agent.support.dial import retry_delay
from snippbot_agent.support.system import system
from snippbot_agent.support.wire import Outbox
from snippbot_nb.client import loop
from snippbot_nb.client.endpoint import Endpoint, OwnHub
from snippbot_nb.client.errors import HubUnavailable
from snippbot_nb.client.feed import Feed

T = TypeVar("T")
_LONGEST_RETRY_S = 2


@dataclass
class _Call:
    frame: bytes
    reply: Future[bytes]
    patience_s: float  # how long it waits for a hub that is away
    repeatable: bool
    made_at: float = field(default_factory=system.clock)
    parts: list[memoryview] = field(default_factory=list)


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.loop = loop.background_loop()
        self.outbox: Outbox | None = None  # None while the hub is away
        self.closed = False
        self._pid = os.getpid()
        self._numbers = itertools.count()
        self._calls: dict[str, _Call] = {}
        self._feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()
        self._away_since = self._heard_at = system.clock()
        self._problem: SnippbotError = HubUnavailable("The connection to the hub dropped.")
        loop.run(self._open())

    def hub_time(self) -> float:
        return time.time() + self._clock_offset

    def call(self, message: Message, reply_type: type[T]) -> T:
        """Ask the hub and wait for its answer. Not for the background loop, which has `acall`."""
        return msgspec.json.decode(self.call_raw(message), type=reply_type)

    def call_raw(self, message: Message) -> bytes:
        return loop.result_of(self.start_call(message))

    async def acall(self, message: Message, reply_type: type[T]) -> T:
        return msgspec.json.decode(await asyncio.wrap_future(self.start_call(message)), type=reply_type)

    def start_call(
        self, message: Message, feeds: Sequence[Feed] = (), patience_s: float = limits.LOGIN_S
    ) -> Future[bytes]:
        """Send from any thread. News of `feeds` is taken from then on. A cancelled call is not sent again."""
        if self.closed:
            raise HubUnavailable("This connection is closed. Call snb.connect() for a new one.")
        if os.getpid() != self._pid:
            raise HubUnavailable("A connection does not survive a fork. Call snb.connect() in this process.")
        call_id = str(next(self._numbers))
        try:
            frame = frames.encode(message, call_id)
        except (TypeError, UnicodeError, OverflowError) as error:
            raise InvalidInput(f"An argument cannot be sent: {error}.") from None
        if len(frame) > limits.REQUEST_FRAME_BYTES:
            raise LimitExceeded(limits.REQUEST_TOO_LARGE)
        call = _Call(frame, Future(), patience_s, repeatable=not isinstance(message, SendInput))
        self.loop.call_soon_threadsafe(self._send, call_id, call, feeds)
        return call.reply

    def require_open(self) -> None:
        """Wait for a hub that is away, or raise HubUnavailable."""
        if not self.outbox:
            self.call_raw(Unfollow([]))

    def follow(self, feeds: Sequence[Feed]) -> None:
        """Have the hub send news of these jobs, from where each feed stands."""
        call = Follow({feed.id: feed.size if feed.wants_log else None for feed in feeds})
        self.start_call(call, feeds, float("inf")).add_done_callback(self._fail_unknown)

    def feed(self, job_id: str) -> Feed | None:
        return self._feeds.get(job_id)

    def problem(self, patience_s: float) -> SnippbotError | None:
        """Why the hub is away, if it has been for this long, or will not come back by itself."""
        if self.outbox:
            return None
        hopeless = self.closed or not isinstance(self._problem, LinkClosed)
        if hopeless or system.clock() - self._away_since > patience_s:
            kind = type(self._problem) if hopeless else HubUnavailable
            return kind(str(self._problem))
        return None

    def close(self) -> None:
        self.closed = True
        if os.getpid() == self._pid:
            self.loop.call_soon_threadsafe(self._task.cancel)

    async def _open(self) -> None:
        self._retry_now = asyncio.Event()
        for tries_left in (2, 1, 0) if isinstance(self.endpoint, OwnHub) else (0,):  # it may be just stopping
            try:
                outbox = await self._connect(revive=True)
                break
            except LinkClosed as error:
                if not tries_left:
                    raise HubUnavailable(f"{error} `snippbot-nb hub status` on its machine tells more.") from None
                await asyncio.sleep(0.3)
        self.outbox = outbox
        self._task = asyncio.create_task(self._stay_connected(outbox))

    async def _connect(self, *, revive: bool) -> Outbox:
        route, wire = await self.endpoint.open(revive=revive)
        outbox = Outbox(wire)
        try:
            async with asyncio.timeout(limits.LOGIN_S):
                first = frames.decode(await outbox.wire.receive()).message
            if isinstance(first, Failure):
                raise rebuild(first.kind, first.message)
            if not isinstance(first, Welcome):
                raise ProtocolError
            self._greeted(first)
        except BaseException as error:
            outbox.close()
            if isinstance(error, TimeoutError | ProtocolError):
                raise LinkClosed(f"What answers at {route.place} is not a hub, or is frozen.") from None
            raise
        return outbox

    def _greeted(self, welcome: Welcome) -> None:
        if welcome.protocol != limits.PROTOCOL_VERSION:
            remedy = (
                "Upgrade snippbot-nb here."
                if welcome.protocol > limits.PROTOCOL_VERSION
                else "Upgrade snippbot-nb on the hub's machine if need be, then restart the hub there: "
                "`snippbot-nb hub stop`, `snippbot-nb hub start`. Running jobs go on."
            )
            raise VersionMismatch(f"The hub is version {welcome.version} and this client {__version__}. {remedy}")
        self._clock_offset = 0.0 if isinstance(self.endpoint, OwnHub) else welcome.time - time.time()

    async def _stay_connected(self, outbox: Outbox) -> None:
        try:
            while True:
                await self._listen(outbox)
                outbox = await self._reconnect()
        finally:
            self._problem = HubUnavailable("This connection is closed. Call snb.connect() for a new one.")
            self._give_up_on_calls()

    async def _listen(self, outbox: Outbox) -> None:
        self._heard_at = system.clock()
        watchdog = asyncio.create_task(self._close_when_silent(outbox))
        try:
            while True:
                frame = await outbox.wire.receive()
                self._heard_at = system.clock()
                if frames.is_text(frame):
                    self._on_message(*frames.decode(frame))
                else:
                    self._on_chunk(frames.decode_chunk(frame))
        except (LinkClosed, ProtocolError) as error:
            self._problem = LinkClosed(str(error))
        finally:
            watchdog.cancel()
            outbox.close()
            self._away_since, self.outbox = system.clock(), None
            for call_id in [call_id for call_id, call in self._calls.items() if not call.repeatable]:
                self._answer(
                    call_id, HubUnavailable("The connection dropped, so the input may or may not have arrived.")
                )
            for feed in list(self._feeds.values()):
                if feed.pipe:
                    feed.pipe.break_off("The connection to the hub dropped.")

    async def _close_when_silent(self, outbox: Outbox) -> None:
        while system.clock() - self._heard_at < limits.SILENCE_S:
            await asyncio.sleep(limits.SILENCE_S / 10)
        outbox.close()

    async def _reconnect(self) -> Outbox:
        for failures in itertools.count():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(retry_delay(failures), _LONGEST_RETRY_S)):
                    await self._retry_now.wait()
            self._retry_now.clear()
            try:
                outbox = await self._connect(revive=False)
                break
            except (SnippbotError, OSError) as error:
                self._problem = error if isinstance(error, SnippbotError) else LinkClosed(str(error))
                self._give_up_on_calls()
        self.outbox = outbox
        self._calls = {call_id: call for call_id, call in self._calls.items() if not call.reply.done()}
        for call in self._calls.values():
            call.parts.clear()
            outbox.send_frame(call.frame)
        if unfinished := [feed for feed in list(self._feeds.values()) if not feed.done]:
            self.follow(unfinished)
        return outbox

    def _send(self, call_id: str, call: _Call, feeds: Sequence[Feed]) -> None:
        self._feeds.update({feed.id: feed for feed in feeds})
        self._calls[call_id] = call
        if self.outbox:
            self.outbox.send_frame(call.frame)
        else:
            self._retry_now.set()

    def _give_up_on_calls(self) -> None:
        for call_id, call in list(self._calls.items()):
            waited_enough = system.clock() - call.made_at > call.patience_s
            problem = self.problem(call.patience_s if waited_enough else float("inf"))
            if problem and (call.patience_s < float("inf") or self.closed):
                self._answer(call_id, problem)

    def _answer(self, call_id: str, answer: memoryview | Exception) -> None:
        if (call := self._calls.pop(call_id, None)) and call.reply.set_running_or_notify_cancel():
            if isinstance(answer, Exception):
                call.reply.set_exception(answer)
            else:
                call.reply.set_result(b"".join([*call.parts, answer]))

    def _on_message(self, message: Message, call_id: str) -> None:
        if isinstance(message, JobUpdate):
            if feed := self._feeds.get(message.job.id):
                feed.update(message.job, message.log)
        elif isinstance(message, Failure):
            self._answer(call_id, rebuild(message.kind, message.message))
        elif isinstance(message, Welcome):
            self._greeted(message)

    def _on_chunk(self, chunk: frames.Chunk) -> None:
        if chunk.kind is Kind.REPLY:
            self._answer(chunk.id, chunk.data)
        elif chunk.kind is Kind.REPLY_PART:
            if call := self._calls.get(chunk.id):
                call.parts.append(chunk.data)
        elif feed := self._feeds.get(chunk.id):
            if chunk.kind is Kind.OUTPUT:
                feed.add_output(chunk.offset, chunk.data)
            elif feed.pipe:
                feed.pipe.deliver(chunk)
        elif self.outbox:  # nobody holds this job any more
            if chunk.kind is Kind.OUTPUT:
                self.outbox.send(Unfollow([chunk.id]))
            elif chunk.kind is not Kind.PIPE_BROKEN:
                self.outbox.send_frame(frames.encode_chunk(Kind.PIPE_BROKEN, chunk.id))

    def _fail_unknown(self, reply: Future[Any]) -> None:
        for job_id in [] if reply.exception() else msgspec.json.decode(reply.result()):
            if (feed := self._feeds.get(job_id)) and feed.record:
                feed.fail(NotFound(f"The hub has no record of job {job_id}: it was pruned, or lost in a power cut."))
