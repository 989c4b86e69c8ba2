"""Running a script."""

import re
from typing import Annotated

from msgspec import Meta

from snippbot_agent.capabilities import SHELL
from snippbot_agent.commands import Contract, Exit, JobContext, handles
from snippbot_agent.jobs.masking import masking
from snippbot_agent.jobs.process import job_environment, run_process, working_folder
from snippbot_agent.jobs.terminal import TERMINAL_VARIABLES, run_on_terminal
from snippbot_agent.protocol.names import checked_name
from snippbot_agent.sessions.arguments import Cwd, Env, Pty, Secrets, Session, Stdin, cell_for
from snippbot_agent.sessions.records import Record
from snippbot_agent.sessions.roster import Roster, lane_of
from snippbot_agent.support.system import system

_NEEDS_TERMINAL = re.compile(rb"/dev/tty\b|terminal is required|no tty present|not a terminal|not a tty", re.IGNORECASE)


class Shell(Contract, name="shell", capability=SHELL, body="script", returns="Its output and exit code."):
    """Run a script with bash, or with the interpreter that its first line names.

    On Windows it runs with PowerShell, and a first line of `#!cmd` selects cmd.
    """

    script: Annotated[str, Meta(description="The script.")]
    cwd: Cwd = ""
    env: Env = {}
    stdin: Stdin = b""
    login: Annotated[bool, Meta(description="Read the login profile first, for its PATH.")] = False
    session: Session = ""
    pty: Pty = False
    secrets: Secrets = {}

    def lane(self) -> str | None:
        return lane_of(self.session)


@handles(Shell)
async def shell(command: Shell, job: JobContext) -> Exit:
    with masking(job, command.secrets.values()) as job:
        ending = await (_in_session if command.session else _alone)(command, job)
    ending.hint = ending.hint or _hint(command, ending.code, job.stderr_tail)
    return ending


async def _alone(command: Shell, job: JobContext) -> Exit:
    run, defaults = (run_on_terminal, TERMINAL_VARIABLES) if command.pty else (run_process, {})
    cwd, env = working_folder(command.cwd), job_environment(job, {**defaults, **command.env, **command.secrets})
    argv, file, content = system.script_command(command.script, job.scratch_path, login=command.login)
    with job.scratch_file(file, content):
        return Exit(await run(job, argv, cwd=cwd, env=env, stdin=command.stdin))


async def _in_session(command: Shell, job: JobContext) -> Exit:
    name, cell = checked_name(command.session, "session name"), cell_for(job, command.script, command)
    cell.login = command.login
    from snippbot_agent.sessions.bash import Bash

    return await job.device.service(Roster).run(name, Record("shell", "bash"), cell, lambda id: Bash(id, cell))


def _hint(command: Shell, code: int, stderr: bytes) -> str:
    if code and _NEEDS_TERMINAL.search(stderr):
        return (
            "It wants a terminal. Pass pty=True (--pty) and answer it with job.send(), "
            "or have it read its answer from stdin, as `sudo -S` does."
        )
    if code == 127 and not command.login:
        return "A program was not found. If a login profile puts it on PATH, pass login=True (--login)."
    return ""
