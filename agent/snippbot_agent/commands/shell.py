"""Running a script."""

from typing import Annotated

from msgspec import Meta

from snippbot_agent.capabilities import SHELL
from snippbot_agent.commands import SECRET, Contract, Exit, JobContext, handles
from snippbot_agent.jobs.process import job_environment, run_process, working_folder
from snippbot_agent.support.system import system

_NEEDS_TERMINAL = (b"/dev/tty", b"terminal is required", b"no tty present", b"not a terminal", b"not a tty")


class Shell(Contract, name="shell", capability=SHELL, body="script", returns="Its output and exit code."):
    """Run a script with bash, or with the interpreter that its first line names."""

    script: Annotated[str, Meta(description="The script.")]
    cwd: Annotated[str, Meta(description="The folder to run it in.")] = "~"
    env: Annotated[dict[str, str | int | float], Meta(description="Variables to set."), SECRET] = {}
    stdin: Annotated[bytes, Meta(description="Its standard input."), SECRET] = b""
    login: Annotated[bool, Meta(description="Read the login profile first, for its PATH.")] = False


@handles(Shell)
async def shell(command: Shell, job: JobContext) -> Exit:
    cwd, env = working_folder(command.cwd), job_environment(job, command.env)
    argv, file, content = system.script_command(command.script, job.scratch_path, login=command.login)
    with job.scratch_file(file, content):
        code = await run_process(job, argv, cwd=cwd, env=env, stdin=command.stdin)
    return Exit(code, hint=_hint(command, code, job.stderr_tail))


def _hint(command: Shell, code: int, stderr: bytes) -> str:
    if code and any(sign in stderr.lower() for sign in _NEEDS_TERMINAL):
        return "It wants a terminal, and a job has none. Give it its answer through stdin, as with `sudo -S`."
    if code == 127 and not command.login:
        return "A program was not found. If a login profile puts it on PATH, pass login=True (--login)."
    return ""
