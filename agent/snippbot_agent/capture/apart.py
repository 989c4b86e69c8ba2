"""Capturing in a process of its own.

OpenCV and Playwright would each more than double the agent's memory for good, and a driver that hangs in a thread
cannot be stopped.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from snippbot_agent.protocol.errors import CommandError

if TYPE_CHECKING:
    from snippbot_agent.jobs.context import JobContext


class Capture(msgspec.Struct):
    media_type: str = ""
    picture: bytes = b""
    data: Any = None
    error: str = ""


async def capture_apart(job: "JobContext", module: str, arguments: dict[str, Any], env: dict[str, str]) -> Any:
    """Run `module`, which calls `serve`; attach its picture and return its data."""
    from snippbot_agent.jobs.process import job_environment, run_process

    argv = [sys.executable, "-P", "-m", module, str(job.scratch_path)]
    with job.scratch_file(job.scratch_path, b""):
        code = await run_process(
            job, argv, cwd=str(Path.home()), env=job_environment(job, env), stdin=msgspec.msgpack.encode(arguments)
        )
        if code:
            raise CommandError(f"The program that takes the picture ended with code {code}; its stderr tells why.")
        capture = msgspec.msgpack.decode(job.scratch_path.read_bytes(), type=Capture)
    if capture.picture:
        job.attach(capture.media_type, capture.picture)
    if capture.error:
        raise CommandError(capture.error)
    return capture.data


def serve(take: Callable[..., Capture]) -> None:
    try:
        capture = take(**msgspec.msgpack.decode(sys.stdin.buffer.read()))
    except CommandError as error:
        capture = Capture(error=str(error))
    Path(sys.argv[1]).write_bytes(msgspec.msgpack.encode(capture))
