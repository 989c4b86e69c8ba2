"""Running a program as a job, with its output streamed."""

import asyncio
import fnmatch
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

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
    # On a pipe, Python would hold its output back until it exits.
    return {"PYTHONUNBUFFERED": "1", **kept}


def job_environment(job: JobContext, given: Mapping[str, str | int | float]) -> dict[str, str]:
    for name, value in given.items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise CommandError(f"{name!r} cannot be set: a name holds no '=', and a variable no NUL character.")
    inherited = inherited_environment(*job.device.config.blocked_env_vars)
    return {**inherited, **{name: str(value) for name, value in given.items()}, JOB_VARIABLE: job.id}


def working_folder(cwd: str) -> str:
    """`cwd` as an absolute path; a relative one starts from the home folder."""
    folder = os.path.join(Path.home(), os.path.expanduser(cwd))
    if not os.path.isdir(folder):
        raise CommandError(f"The folder {folder} does not exist on the device. Create it, or pass another cwd.")
    return folder


def read_into(job: JobContext, channel: Channel, fd: int) -> system.PipeReader:
    """Copy a pipe into the job's output, no faster than the link takes it. Await `finish()` at the end."""

    def deliver(data: memoryview) -> None:
        job.write(channel, data)
        if job.congested:
            reader.pause()
            job.when_clear(reader.resume)

    reader = system.PipeReader(fd, deliver)
    return reader


async def run_process(
    job: JobContext, argv: Sequence[str], *, cwd: str, env: dict[str, str], stdin: bytes = b""
) -> int:
    """Its exit code. On timeout or cancel its whole tree ends; after a normal exit its children are left alone."""
    (stdout_read, stdout), (stderr_read, stderr) = os.pipe(), os.pipe()
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=cwd,
            env=env,
            **system.OWN_GROUP,
        )
    except (OSError, ValueError) as error:
        os.close(stdout_read)
        os.close(stderr_read)
        raise CommandError(f"Cannot start {argv[0]}: {error}") from None
    finally:
        os.close(stdout)
        os.close(stderr)
    job.note_process(process.pid)
    readers = [read_into(job, Channel.STDOUT, stdout_read), read_into(job, Channel.STDERR, stderr_read)]
    feeding = asyncio.create_task(_feed(process, stdin)) if stdin else None
    try:
        return system.exit_code_of(await system.wait_for_exit(process))
    except asyncio.CancelledError:
        if survivors := await end_tree(job.id, process.pid):
            job.print(f"The agent may not end these processes, which still run: {survivors}", stderr=True)
        process.poll()
        raise
    finally:
        if feeding:
            feeding.cancel()
        for reader in readers:
            await reader.finish()


async def _feed(process: "subprocess.Popen[bytes]", data: bytes) -> None:
    assert process.stdin
    with process.stdin:
        await system.write_all(process.stdin.fileno(), data)
