"""Listing and ending sessions."""

from typing import Annotated, Any

from msgspec import Meta

from snippbot_agent.capabilities import SESSIONS
from snippbot_agent.commands import Contract, JobContext, handles
from snippbot_agent.protocol.names import checked_name
from snippbot_agent.sessions.roster import Roster

Name = Annotated[str, Meta(description="The session's name.")]


class ListSessions(Contract, name="list_sessions", capability=SESSIONS, takes_slot=False, returns="A row a session."):
    """List the shell and Python sessions."""


class CloseSession(Contract, name="close_session", capability=SESSIONS, takes_slot=False):
    """End a session and all that it left running. Cells that run or wait in it fail."""

    session: Name


class ResetSession(Contract, name="reset_session", capability=SESSIONS, takes_slot=False):
    """Make a session's next cell start afresh, in the same interpreter. It need not exist yet."""

    session: Name


@handles(ListSessions)
async def list_sessions(command: ListSessions, job: JobContext) -> list[dict[str, Any]]:
    return job.device.service(Roster).rows()


@handles(CloseSession)
async def close_session(command: CloseSession, job: JobContext) -> None:
    await job.device.service(Roster).end(checked_name(command.session, "session name"), keep_interpreter=False)


@handles(ResetSession)
async def reset_session(command: ResetSession, job: JobContext) -> None:
    await job.device.service(Roster).end(checked_name(command.session, "session name"), keep_interpreter=True)
