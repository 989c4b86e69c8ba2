"""What a handler gets and gives."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.job import Job, disk_failure
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.protocol.limits import KIB, MIB
from snippbot_agent.protocol.log import Attachment, Channel
from snippbot_agent.support.files import private_opener
from snippbot_agent.support.pipe import Pipe


@dataclass
class Exit:
    """Return this from a handler to set an exit code. Anything but 0 makes the job an `error`."""

    code: int
    hint: str = ""
    data: Any = None


class JobContext:
    """A running job. `write`, `print` and `attach` work from any thread; the rest only on the event loop."""

    def __init__(self, job: Job, device: DeviceContext) -> None:
        self.id = job.id
        self.device = device
        self._job = job
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()

    def write(self, channel: Channel, data: bytes | memoryview) -> None:
        if threading.get_ident() != self._loop_thread:
            asyncio.run_coroutine_threadsafe(self._write_and_drain(channel, data), self._loop).result()
        elif channel in (Channel.STDOUT, Channel.STDERR):
            for start in range(0, len(data), MIB):
                self._job.append(channel, data[start : start + MIB])
        else:
            self._job.append(channel, data)

    def print(self, text: str, *, stderr: bool = False) -> None:
        self.write(Channel.STDERR if stderr else Channel.STDOUT, f"{text}\n".encode(errors="replace"))

    def attach(self, media_type: str, content: bytes) -> None:
        """Add a picture or other binary value to the result."""
        self.write(Channel.ATTACHMENT, Attachment(media_type, content).pack())

    @property
    def stderr_tail(self) -> bytes:
        return self._job.stderr_tail

    @property
    def congested(self) -> bool:
        """Whether the link is far behind the output. A producer should then wait for `when_clear` or `drain`."""
        return self._job.congested

    def when_clear(self, resume: Callable[[], object]) -> None:
        self._job.on_clear.append(resume)

    async def drain(self) -> None:
        if self.congested:
            clear = asyncio.Event()
            self.when_clear(clear.set)
            await clear.wait()

    @property
    def pipe(self) -> Pipe:
        """The stream to and from the client that sent the job."""
        if not self._job.pipe:
            raise CommandError("This needs a stream from the caller. Call it through its library method.")
        return self._job.pipe

    async def next_input(self) -> bytes:
        """The next thing that the caller passes to `job.send`."""
        return await self._job.inputs.get()

    def note_process(self, pid: int) -> None:
        """Record the job's process, so that the agent's next run can end it if this one is killed."""
        self.device.spool.note_process(self.id, pid, time.time())

    @cached_property
    def scratch_path(self) -> Path:
        """A private path, named for the job. Whatever is left there goes when the agent next starts."""
        return self.device.spool.scratch / self.id

    @contextmanager
    def scratch_file(self, path: Path, content: bytes) -> Iterator[None]:
        try:
            try:
                with open(path, "wb", buffering=KIB, opener=private_opener) as file:
                    file.write(content)
            except OSError as error:
                raise CommandError(disk_failure(error).error) from None
            yield
        finally:
            with suppress(OSError):  # on Windows, a background child may have it open
                path.unlink()

    async def _write_and_drain(self, channel: Channel, data: bytes | memoryview) -> None:
        self.write(channel, data)
        await self.drain()
