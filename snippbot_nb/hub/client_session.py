"""One client's socket."""

import asyncio
import logging
import time
from typing import TYPE_CHECKING

import msgspec

from snippbot_agent import __version__
from snippbot_agent.protocol import frames, limits
from snippbot_agent.protocol.calls import Failure, Welcome
from snippbot_agent.protocol.errors import LinkClosed, ProtocolError, SnippbotError
from snippbot_agent.protocol.frames import Kind, Message
from snippbot_agent.support.wire import Outbox
from snippbot_nb.hub.access import Caller
from snippbot_nb.hub.jobs.live import Watcher
from snippbot_nb.hub.service import Context, serve

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core

log = logging.getLogger("snippbot")


class ClientSession:
    def __init__(self, hub: "Core", outbox: Outbox, caller: Caller) -> None:
        self.caller = caller
        self.outbox = outbox
        self._hub = hub
        self._watcher = Watcher(outbox)
        self._context = Context(hub, caller, self._watcher)
        self._calls: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        self._hub.clients.add(self)
        self.greet()
        try:
            while True:
                frame = await self.outbox.wire.receive()
                if frames.is_text(frame):
                    self._start_call(frame)
                else:
                    self._hub.jobs.pipes.from_client(self._watcher, frames.decode_chunk(frame), frame)
        except (LinkClosed, ProtocolError):
            pass
        finally:
            self._hub.clients.discard(self)
            self.outbox.close()
            self._hub.jobs.pipes.client_gone(self._watcher)
            self._watcher.unfollow(list(self._watcher.following))

    def greet(self) -> None:
        if not self.outbox.queued_bytes:  # a client that has stopped reading needs no pile of these
            self.outbox.send(Welcome(limits.PROTOCOL_VERSION, __version__, time.time(), self.caller.name))

    def _start_call(self, frame: bytes) -> None:
        try:
            call, call_id = frames.decode(frame)
        except ProtocolError as error:
            cause = str(error).removeprefix("Malformed message: ").replace("$.", "")
            return self.outbox.send(Failure("InvalidInput", f"Wrong argument: {cause}."), frames.id_in(frame))
        # Not cancelled when the socket closes: half a submission would be worse than a whole one.
        self._calls.add(task := asyncio.create_task(self._answer(call, call_id)))
        return task.add_done_callback(self._calls.discard)

    async def _answer(self, call: Message, call_id: str) -> None:
        try:
            reply = await serve(call, self._context)
            body = memoryview(reply if isinstance(reply, bytes | memoryview) else msgspec.json.encode(reply))
        except SnippbotError as error:
            return self.outbox.send(Failure(type(error).__name__, str(error)), call_id)
        except Exception as error:
            log.exception("%s failed", type(call).__name__)
            return self.outbox.send(Failure("", f"The hub failed: {error!r}. Its hub.log has more."), call_id)
        long = len(body) > limits.MIB
        while len(body) > limits.MIB:
            self.outbox.send_frame(frames.encode_chunk(Kind.REPLY_PART, call_id, 0, body[: limits.MIB]), bulk=True)
            body = body[limits.MIB :]
            await self.outbox.room(4 * limits.MIB)
        return self.outbox.send_frame(frames.encode_chunk(Kind.REPLY, call_id, 0, body), bulk=long)
