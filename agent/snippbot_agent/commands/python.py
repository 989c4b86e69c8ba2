"""Running Python code."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from msgspec import Meta

from snippbot_agent.capabilities import PYTHON
from snippbot_agent.commands import SECRET, CommandError, Contract, Exit, JobContext, handles
from snippbot_agent.jobs.masking import masking
from snippbot_agent.protocol.errors import PipeBroken
from snippbot_agent.protocol.names import checked_name
from snippbot_agent.protocol.values import packed_size
from snippbot_agent.sessions.arguments import Cwd, Env, Pty, Secrets, Session, Stdin, cell_for
from snippbot_agent.sessions.cell import Cell
from snippbot_agent.sessions.records import Record
from snippbot_agent.sessions.roster import Roster, lane_of


class RunPython(
    Contract,
    name="python",
    capability=PYTHON,
    body="code",
    returns="Its output, its last expression, its figures and the pulled values.",
):
    """Run code in any Python 3.9 or newer on the device, as a notebook cell runs."""

    code: Annotated[str, Meta(description="The code.")]
    interpreter: Annotated[
        str, Meta(description="A Python, or its environment's folder. By default python3, or the session's.")
    ] = ""
    session: Session = ""
    cwd: Cwd = ""
    env: Env = {}
    stdin: Stdin = b""
    pty: Pty = False
    secrets: Secrets = {}
    push: Annotated[bytes, Meta(description="Variables to define first. The library packs them."), SECRET] = b""
    pull: Annotated[list[str], Meta(description="Variables to send back afterwards.")] = []

    def lane(self) -> str | None:
        return lane_of(self.session)


@handles(RunPython)
async def python(command: RunPython, job: JobContext) -> Exit:
    with masking(job, command.secrets.values()) as job:
        cell = cell_for(job, command.code, command)
        cell.pull = [_variable_name(name) for name in command.pull]
        async with _pushed_file(job, command.push) as cell.pushed:
            return await _run(command, cell)


async def _run(command: RunPython, cell: Cell) -> Exit:
    from snippbot_agent.sessions.python import DEFAULT_INTERPRETER, OneCellPython, Python, find_interpreter

    named = command.interpreter.strip()
    if not command.session:
        program = find_interpreter(named or DEFAULT_INTERPRETER, cell)
        return await OneCellPython(cell.job.id, cell, program).run_alone(cell)
    name, roster = checked_name(command.session, "session name"), cell.job.device.service(Roster)
    program = (not named and roster.python_of(name)) or find_interpreter(named or DEFAULT_INTERPRETER, cell)
    return await roster.run(name, Record("python", program), cell, lambda id: Python(id, cell, program))


def _variable_name(typed: str) -> str:
    if not typed.strip().isidentifier():
        raise CommandError(f"{typed!r} cannot be pulled, since it is not a variable's name. Assign it to one.")
    return typed.strip()


@asynccontextmanager
async def _pushed_file(job: JobContext, start: bytes) -> AsyncIterator[str]:
    """The values arrive whole before the interpreter sees any, so a cut link leaves a session as it was."""
    if not start:
        yield ""
        return
    try:
        left = packed_size(start) - len(start)
    except ValueError as error:
        raise CommandError(f"The pushed values cannot be read: {error}. Pass them as push= or --push.") from None
    path = job.scratch_path.with_suffix(".values")
    with job.scratch_file(path, start):
        if left > 0:
            try:
                with open(path, "ab") as file:
                    while left > 0:
                        left -= file.write(await job.pipe.receive())
                await job.pipe.finish()
            except PipeBroken:
                raise CommandError("The pushed values were cut off on the way, so the code did not run.") from None
        yield str(path)
