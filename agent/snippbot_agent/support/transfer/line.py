"""A job's pipe, for code that also waits on the disk and so runs in a thread."""

import asyncio
import hashlib
import os
import time
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import msgspec

from snippbot_agent.protocol.errors import PipeBroken, ProtocolError
from snippbot_agent.protocol.limits import CHUNK_BYTES, KILL_AFTER_S
from snippbot_agent.support.pipe import Pipe
from snippbot_agent.support.threads import in_thread
from snippbot_agent.support.transfer.messages import PipeMessage, Progress

T = TypeVar("T")
_REPORT_EVERY_S = 0.1
EXIT_INTERRUPTED = 75
"""The exit code of a job whose pipe broke. Trying again may work."""


class Line:
    def __init__(self, pipe: Pipe, loop: asyncio.AbstractEventLoop, patience_s: float | None = None) -> None:
        self.done_bytes = self.total_bytes = 0  # for a progress bar
        self._pipe = pipe
        self._loop = loop
        self._patience_s = patience_s
        self._stopped = False
        self._fetched: deque[memoryview] = deque()
        self._reported_at = time.monotonic()

    def send(self, message: PipeMessage) -> None:
        self.check()
        self._wait(self._pipe.send(msgspec.msgpack.encode(message)))

    def receive(self, kind: Any) -> Any:
        """The next message, which must be of this class or union."""
        self.check()
        if not self._fetched:
            self._fetched += self._wait(self._next_messages())
        return decode(self._fetched.popleft(), kind)

    def report_progress(self) -> None:
        if time.monotonic() > self._reported_at + _REPORT_EVERY_S:
            self._reported_at = time.monotonic()
            self.send(Progress(self.done_bytes))

    def stop(self) -> None:
        """From any thread: break the pipe, and make the work that uses it raise PipeBroken."""
        self._stopped = True
        self._loop.call_soon_threadsafe(self._pipe.close)

    def check(self) -> None:
        if self._stopped:
            raise PipeBroken("The transfer was stopped.")

    def digest(self, fd: int, size: int) -> bytes:
        """The SHA-256 of up to `size` bytes from the start of a file. `stop` interrupts it."""
        os.lseek(fd, 0, os.SEEK_SET)
        digest = hashlib.sha256()
        while size and (data := os.read(fd, min(size, CHUNK_BYTES))):
            self.check()
            digest.update(data)
            size -= len(data)
        return digest.digest()

    async def run(self, work: Callable[[], T]) -> T:
        """Do `work` in a thread. A cancel stops it, and gives it time to tidy up."""
        working = asyncio.ensure_future(in_thread(work))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            self.stop()
            working.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([working], timeout=KILL_AFTER_S)
            raise

    async def _next_messages(self) -> list[memoryview]:
        """Several if they are there, since each trip to the loop's thread leaves the disk idle."""
        messages = [await self._pipe.receive()]
        size = len(messages[0])
        while self._pipe.has_message and size < 2 * CHUNK_BYTES:
            messages.append(await self._pipe.receive())
            size += len(messages[-1])
        return messages

    def _wait(self, step: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(step, self._loop).result(self._patience_s)
        except TimeoutError:
            raise PipeBroken("The other end has gone silent.") from None


def decode(data: Any, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(f"The other end sent a malformed message: {error}.") from None
