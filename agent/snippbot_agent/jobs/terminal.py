"""Giving a job a terminal, into which `job.send` types."""

import asyncio
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from snippbot_agent.jobs.context import JobContext
from snippbot_agent.jobs.process import read_paced, start_process, supervise
from snippbot_agent.protocol.log import Channel
from snippbot_agent.support.system import system

if sys.platform == "win32":
    from snippbot_agent.support.windows_terminal import ON_TERMINAL, TerminalReader, open_terminal
else:
    from snippbot_agent.support.posix_terminal import ON_TERMINAL, TerminalReader, open_terminal

# A pager would wait for a key that nobody expects to press.
TERMINAL_VARIABLES = {"TERM": "xterm-256color", "PAGER": "cat", "GIT_PAGER": "cat"}


class Terminal(NamedTuple):
    fd: int
    path: str
    reader: system.PipeReader


@asynccontextmanager
async def terminal_for(job: JobContext) -> AsyncIterator[Terminal]:
    """A new terminal, all of whose output is the job's stdout."""
    ours, theirs, path = open_terminal()
    keyboard = os.dup(ours)
    reader = read_paced(job, ours, lambda data: job.write(Channel.STDOUT, data), TerminalReader)
    typing = asyncio.create_task(_type(job, keyboard))
    try:
        yield Terminal(theirs, path, reader)
    finally:
        typing.cancel()
        try:
            await reader.finish()
            await asyncio.wait([typing])
        finally:
            os.close(keyboard)
            os.close(theirs)


async def run_on_terminal(job: JobContext, argv: Sequence[str], *, cwd: str, env: dict[str, str], stdin: bytes) -> int:
    """Like `run_process`. Given `stdin`, it reads that as it would read a pipe, and the terminal is /dev/tty."""
    async with terminal_for(job) as terminal:
        process = start_process(
            argv,
            stdin=subprocess.PIPE if stdin else terminal.fd,
            stdout=terminal.fd,
            stderr=terminal.fd,
            cwd=cwd,
            env=env,
            **ON_TERMINAL,
        )
        return await supervise(job, process, stdin)


async def _type(job: JobContext, keyboard: int) -> None:
    while True:
        await system.write_all(keyboard, await job.next_input())
