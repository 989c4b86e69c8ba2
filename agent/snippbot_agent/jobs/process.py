"""Running a program as a job, with its output streamed."""

import asyncio
import errno
import fnmatch
import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from snippbot_agent.jobs.context import JobContext
from snippbot_agent.jobs.tree import JOB_VARIABLE, end_tree
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.protocol.log import Channel
from snippbot_agent.support.system import system

_SECRET_NAMES = ("*_KEY", "*_SECRET", "*_TOKEN", "*_PASSWORD")


@cache
def inherited_environment(*blocked: str) -> Mapping[str, str]:
    """The agent's own variables without its secrets, and without those that match `blocked`."""
    secret = re.compile("|".join(fnmatch.translate(name.strip()) for name in _SECRET_NAMES + blocked), re.IGNORECASE)
    kept = {name: value for name, value in os.environ.items() if not secret.match(name)}
    return {**system.JOB_ENVIRONMENT, **kept}


def job_variables(job: JobContext, given: Mapping[str, str | int | float]) -> dict[str, str]:
    """What a job sets on top of what it inherits."""
    for name, value in given.items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise CommandError(f"{name!r} cannot be set: a name holds no '=', and a variable no NUL character.")
    return {**{name: str(value) for name, value in given.items()}, JOB_VARIABLE: job.id}


def job_environment(job: JobContext, given: Mapping[str, str | int | float]) -> dict[str, str]:
    return {**inherited_environment(*job.device.config.blocked_env_vars), **job_variables(job, given)}


def working_folder(cwd: str) -> str:
    """`cwd` as an absolute path; a relative one starts from the home folder."""
    folder = os.path.join(os.path.expanduser("~"), os.path.expanduser(cwd))
    if not os.path.isdir(folder):
        raise CommandError(f"The folder {folder} does not exist on the device. Create it, or pass another cwd.")
    return folder


def read_paced(
    job: JobContext, fd: int, deliver: Callable[[memoryview], None], kind: type[system.PipeReader] = system.PipeReader
) -> system.PipeReader:
    """Read a pipe that feeds the job's output, no faster than the link takes it. Await `finish()` at the end."""

    def deliver_and_pace(data: memoryview) -> None:
        deliver(data)
        if job.congested:
            reader.pause()
            job.when_clear(reader.resume)

    reader = kind(fd, deliver_and_pace)
    return reader


def read_into(job: JobContext, channel: Channel, fd: int) -> system.PipeReader:
    return read_paced(job, fd, partial(job.write, channel))


async def run_process(
    job: JobContext, argv: Sequence[str], *, cwd: str, env: dict[str, str], stdin: bytes = b""
) -> int:
    """Its exit code. On timeout or cancel its whole tree ends; after a normal exit its children are left alone."""
    (stdout_read, stdout), (stderr_read, stderr) = os.pipe(), os.pipe()
    try:
        process = start_process(
            argv,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=cwd,
            env=env,
        )
    except CommandError:
        os.close(stdout_read)
        os.close(stderr_read)
        raise
    finally:
        os.close(stdout)
        os.close(stderr)
    readers = [read_into(job, Channel.STDOUT, stdout_read), read_into(job, Channel.STDERR, stderr_read)]
    try:
        return await supervise(job, process, stdin)
    finally:
        for reader in readers:
            await reader.finish()


def start_process(argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    try:
        return system.start_leader(argv, **options)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno == errno.E2BIG:
            raise CommandError("The command or its variables are too large. Pass large values as stdin.") from None
        raise CommandError(f"Cannot start {argv[0]}: {error}") from None


async def supervise(job: JobContext, process: "subprocess.Popen[bytes]", stdin: bytes) -> int:
    job.note_process(process.pid)
    feeding = asyncio.create_task(_feed(process, stdin)) if stdin else None
    try:
        return system.exit_code_of(await system.wait_for_exit(process))
    except asyncio.CancelledError:
        report_survivors(job, await end_tree(job.id, process.pid))
        process.poll()
        raise
    finally:
        if feeding:
            feeding.cancel()


def report_survivors(job: JobContext, pids: list[int]) -> None:
    if pids:
        job.print(f"The agent may not end these processes, which still run: {pids}", stderr=True)


async def _feed(process: "subprocess.Popen[bytes]", data: bytes) -> None:
    assert process.stdin
    with process.stdin:
        await system.write_all(process.stdin.fileno(), data)
