"""What a cell brings to its session, and the streams that are its alone."""

import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from snippbot_agent.jobs.context import JobContext
from snippbot_agent.jobs.process import read_paced
from snippbot_agent.jobs.terminal import terminal_for
from snippbot_agent.protocol.log import Channel
from snippbot_agent.support.system import system

if sys.platform == "win32":
    from snippbot_agent.support.windows_outlet import Outlet
else:
    from snippbot_agent.support.posix_outlet import Outlet


@dataclass
class Cell:
    job: JobContext
    text: str
    cwd: str  # an existing folder, or "" to stay where the session is
    env: dict[str, str]  # set from now on
    secrets: dict[str, str]  # set for this cell only
    stdin: bytes
    pty: bool
    login: bool = False
    pushed: str = ""  # the file of packed values
    pull: list[str] = field(default_factory=list)


class Streams:
    """New pipes for each cell, so that what an earlier one left running cannot write into a later one."""

    def __init__(self, job: JobContext, stack: AsyncExitStack) -> None:
        self.job = job
        self.stack = stack
        self.stdin = self.stdout = self.stderr = os.devnull
        self.readers: list[system.PipeReader] = []
        self._stem = str(job.scratch_path)

    def outlet(self, name: str, deliver: Callable[[memoryview], None]) -> str:
        """The address of a pipe that is read until the cell ends."""
        outlet = Outlet(f"{self._stem}.{name}")
        self.readers.append(reader := read_paced(self.job, outlet.fd, deliver))
        self.stack.push_async_callback(reader.finish)
        self.stack.callback(outlet.close)  # runs first, so that the reader usually finds the pipe's end at once
        return outlet.address

    def file(self, name: str, content: bytes) -> str:
        """The path of a private file that lasts until the cell ends."""
        path = self.job.scratch_path.with_suffix(f".{name}")
        self.stack.enter_context(self.job.scratch_file(path, content))
        return str(path)

    def let_some_through(self) -> None:
        """A process that waits for a slow link cannot wind up."""
        for reader in self.readers:
            reader.resume()


@asynccontextmanager
async def streams_for(cell: Cell) -> AsyncIterator[Streams]:
    async with AsyncExitStack() as stack:
        streams = Streams(cell.job, stack)
        if cell.pty:
            terminal = await stack.enter_async_context(terminal_for(cell.job))
            streams.stdin = streams.stdout = streams.stderr = terminal.path
            streams.readers.append(terminal.reader)
        else:
            streams.stdout = streams.outlet("out", partial(cell.job.write, Channel.STDOUT))
            streams.stderr = streams.outlet("err", partial(cell.job.write, Channel.STDERR))
        if cell.stdin:
            streams.stdin = streams.file("in", cell.stdin)
        yield streams
