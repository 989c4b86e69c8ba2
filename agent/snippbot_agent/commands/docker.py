"""Containers, through the `docker` program."""

import asyncio
import contextlib
import re
import shutil
import subprocess
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from snippbot_agent.commands import SECRET, CommandError, Contract, Exit, JobContext, handles
from snippbot_agent.jobs.process import job_environment, run_process
from snippbot_agent.protocol.log import Channel
from snippbot_agent.protocol.rows import ContainerRow
from snippbot_agent.support.threads import finish_within

DOCKER = "execution.docker"
_MARK = "SNIPPBOT_DOCKER_JOB_ID"
# Ending `docker exec` leaves its processes running in the container. This runs there and ends those marked $1.
_END_MARKED = r"""
marked() { for p in /proc/[0-9]*; do tr '\0' '\n' <$p/environ | grep -qxF "$1" && echo ${p#/proc/}; done 2>/dev/null; }
kill -TERM $(marked "$1")
for second in 1 2; do [ -z "$(marked "$1")" ] && exit; sleep 1; done
kill -KILL $(marked "$1")
"""
_END_PATIENCE_S = 3.5


class _OnContainer(Contract):
    container: Annotated[str, Meta(description="Its name or id.")]


class DockerList(Contract, name="docker_list", capability=DOCKER, returns="A table, a row for each container."):
    """List Docker's containers."""

    all: Annotated[bool, Meta(description="Include those that are stopped.")] = True


class DockerStart(_OnContainer, name="docker_start", capability=DOCKER):
    """Start a container that is stopped."""


class DockerStop(_OnContainer, name="docker_stop", capability=DOCKER):
    """Stop a container."""

    grace: Annotated[int, Meta(ge=0, description="Seconds before it is killed; by default its own.")] | None = None


class DockerLogs(_OnContainer, name="docker_logs", capability=DOCKER, returns="The log, as stdout and stderr."):
    """Show a container's log."""

    tail: Annotated[int, Meta(ge=0, description="Only this many of the last lines.")] | None = None
    since: Annotated[str, Meta(description="Only from this time on, such as 10m or 2026-05-01T14:00:00.")] = ""
    timestamps: Annotated[bool, Meta(description="Start each line with its time.")] = False
    follow: Annotated[bool, Meta(description="Go on until the job is cancelled or times out.")] = False


class DockerExec(
    _OnContainer, name="docker_exec", capability=DOCKER, body="script", returns="Its output and exit code."
):
    """Run a script with sh in a running container."""

    script: Annotated[str, Meta(description="The script.")]
    cwd: Annotated[str, Meta(description="The folder in the container; by default its own.")] = ""
    user: Annotated[str, Meta(description="Whom to run it as; by default the container's user.")] = ""
    env: Annotated[dict[str, str | int | float], Meta(description="Variables to set."), SECRET] = {}
    stdin: Annotated[bytes, Meta(description="Its standard input."), SECRET] = b""


def _missing() -> str:
    if shutil.which("docker"):
        return ""
    return "It needs docker on the agent's PATH. Install, then restart the agent; on Debian: sudo apt install docker.io"


@handles(DockerList, missing=_missing)
async def docker_list(command: DockerList, job: JobContext) -> list[ContainerRow] | Exit:
    code, listing = await _ask(job, "ps", *["--all"] * command.all, "--no-trunc", "--format", "{{json .}}")
    if code:
        return _exit(job, code)
    return [_row(msgspec.json.decode(line)) for line in listing.splitlines() if line.strip()]


@handles(DockerStart, missing=_missing)
async def docker_start(command: DockerStart, job: JobContext) -> Exit:
    return await _run(job, "start", _name(command))


@handles(DockerStop, missing=_missing)
async def docker_stop(command: DockerStop, job: JobContext) -> Exit:
    # The long form of -t has changed its name between releases.
    return await _run(job, "stop", *([] if command.grace is None else ["-t", str(command.grace)]), _name(command))


@handles(DockerLogs, missing=_missing)
async def docker_logs(command: DockerLogs, job: JobContext) -> Exit:
    flags = _flags(tail=command.tail, since=command.since.strip(), timestamps=command.timestamps, follow=command.follow)
    return await _run(job, "logs", *flags, _name(command))


@handles(DockerExec, missing=_missing)
async def docker_exec(command: DockerExec, job: JobContext) -> Exit:
    container, mark = _name(command), f"{_MARK}={job.id}"
    variables = [f"{name}={value}" for name, value in command.env.items()]
    for name, line in zip(command.env, variables, strict=True):
        if not re.fullmatch(r"[^#=\s\0][^=\s\0]*", name) or re.search(r"[\r\n\0]", line):
            raise CommandError(f"{name!r} cannot be set: Docker takes a plain name, and a value of one line.")
    # In a file, where other users cannot read them as they could the arguments.
    with job.scratch_file(job.scratch_path, "\n".join([*variables, mark, ""]).encode()):
        user = _flags(user=command.user.strip())
        flags = _flags(interactive=bool(command.stdin), workdir=command.cwd, env_file=str(job.scratch_path))
        script = command.script.replace("\r\n", "\n")
        try:
            return await _run(job, "exec", *user, *flags, container, "sh", "-c", "--", script, stdin=command.stdin)
        except asyncio.CancelledError:
            ending = _ask(job, "exec", *user, container, "sh", "-c", "--", f"exec 2>&1; {_END_MARKED}", "sh", mark)
            with contextlib.suppress(TimeoutError):
                await finish_within(_END_PATIENCE_S, ending)
            raise


def _name(command: _OnContainer) -> str:
    name = command.container.strip().removeprefix("/")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
        raise CommandError(f"{command.container!r} is not a container's name or id. docker_list shows them.")
    return name


def _flags(**values: str | int | None) -> list[str]:
    """Each as one word, so that no value can pass for a flag."""
    given = {name.replace("_", "-"): value for name, value in values.items() if value not in (None, "")}
    return [
        f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items() if value is not False
    ]


def _row(container: dict[str, object]) -> ContainerRow:
    keys = ("Names", "ID", "Image", "State", "Status", "Ports", "Command", "CreatedAt")
    row = ContainerRow(*(str(container.get(key) or "") for key in keys))
    with contextlib.suppress(msgspec.DecodeError):  # Docker quotes it, in all but rare cases as JSON would
        row.command = msgspec.json.decode(row.command, type=str)
    return row


async def _run(job: JobContext, *arguments: str, stdin: bytes = b"") -> Exit:
    env = job_environment(job, {})
    return _exit(job, await run_process(job, ["docker", *arguments], cwd=str(Path.home()), env=env, stdin=stdin))


async def _ask(job: JobContext, *arguments: str) -> tuple[int, bytes]:
    """Its exit code and stdout, which stays out of the job's output."""
    process = await asyncio.create_subprocess_exec(
        *("docker", *arguments),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=job_environment(job, {}),
    )
    try:
        stdout, stderr = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    job.write(Channel.STDERR, stderr)
    return await process.wait(), stdout


def _exit(job: JobContext, code: int) -> Exit:
    said = job.stderr_tail.lower() if code else b""
    if b"permission denied while trying to connect" in said:
        return Exit(
            code, "Run `sudo usermod -aG docker $USER` as the agent's user, log in again and restart the agent."
        )
    if b"is the docker daemon running" in said or b"if the daemon is running" in said:
        return Exit(code, "Start Docker on the device: sudo systemctl start docker")
    return Exit(code)
