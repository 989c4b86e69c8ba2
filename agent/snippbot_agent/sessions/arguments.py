"""The arguments that `shell` and `python` share."""

from typing import Annotated, Protocol

from msgspec import Meta

from snippbot_agent.jobs.context import JobContext
from snippbot_agent.jobs.process import job_variables, working_folder
from snippbot_agent.jobs.terminal import TERMINAL_VARIABLES
from snippbot_agent.jobs.tree import JOB_VARIABLE
from snippbot_agent.protocol.contract import SECRET
from snippbot_agent.sessions.cell import Cell

Cwd = Annotated[str, Meta(description="The folder to run in. By default the home folder, or where the session is.")]
Env = Annotated[dict[str, str | int | float], Meta(description="Variables to set. A session keeps them."), SECRET]
Stdin = Annotated[bytes, Meta(description="Its standard input."), SECRET]
Session = Annotated[str, Meta(description="Run in the session of this name, which remembers from job to job.")]
Pty = Annotated[bool, Meta(description="Give it a terminal, into which job.send() types.")]
Secrets = Annotated[dict[str, str], Meta(description="Variables for this job alone, masked in its output."), SECRET]


class Arguments(Protocol):
    cwd: str
    env: dict[str, str | int | float]
    stdin: bytes
    pty: bool
    secrets: dict[str, str]


def cell_for(job: JobContext, text: str, given: Arguments) -> Cell:
    secrets = job_variables(job, given.secrets)
    del secrets[JOB_VARIABLE]
    env = job_variables(job, {**TERMINAL_VARIABLES, **given.env} if given.pty else given.env)
    return Cell(job, text, given.cwd and working_folder(given.cwd), env, secrets, given.stdin, given.pty)
