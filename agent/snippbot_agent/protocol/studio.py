"""The calls behind the panel, the two web pages and the HTTP API. Each reply stays small, whatever the fleet or job."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from snippbot_agent.protocol import calls, frames
from snippbot_agent.protocol.errors import InvalidInput, ProtocolError
from snippbot_agent.protocol.frames import Message, message
from snippbot_agent.protocol.lifecycle import JobRecord, Size
from snippbot_agent.protocol.names import Short

LONGEST_WAIT_S = 60


@message("browse_devices")
class BrowseDevices(Message):
    """Replies with a DevicePage of those that match every word of `query`."""

    query: Short = ""
    start: Size = 0
    limit: Annotated[int, Meta(ge=0, le=200)] = 50
    with_names: bool = False


class DevicePage(Struct):
    devices: list[calls.DeviceRecord]
    matching: int
    paired: int
    online: int
    time: float  # the hub's clock, for a submission's `sent_at`
    user: str = ""
    read_only: bool = False
    names: dict[str, str] = {}  # by id, of all that match, if asked for


@message("await_job")
class AwaitJob(Message):
    """Replies with the JobRecord once the job has ended, or after `wait` seconds."""

    job_id: Short
    wait: Annotated[float, Meta(ge=0, le=LONGEST_WAIT_S)] = 0


@message("read_log")
class ReadLog(Message):
    """Replies with the next block of a job's log, as it is; with nothing at its end."""

    job_id: Short
    offset: Size


@message("view_job")
class ViewJob(Message):
    """Replies with a JobView of what the job has added since `offset`. It waits as AwaitJob does."""

    job_id: Short
    offset: Size = 0  # the `offset` of the view before
    wait: Annotated[float, Meta(ge=0, le=LONGEST_WAIT_S)] = 0


class Tail(Struct):
    """The end of a stream."""

    data: bytes = b""
    size: int = 0  # with what came before `data`


class Sheet(Struct):
    """A command's return value, as text to show. Fields are rows of name and value; text is one cell."""

    kind: Literal["table", "fields", "text"]
    rows: list[list[str]]
    columns: list[str] = []
    note: str = ""  # what is left out


class Attached(Struct):
    media_type: str
    size: int
    picture: bytes = b""  # its content, if it is a picture that is safe and small enough to show
    table: Sheet | None = None  # its cells, if it is a DataFrame


class JobView(Struct):
    job: JobRecord
    offset: int
    stdout: Tail
    stderr: Tail
    data: Sheet | None
    attachments: list[Attached]


@message("view_fleet")
class ViewFleet(Message):
    """Replies with a FleetView of all the jobs that were sent together with this one."""

    job_id: Short
    only: Short | None = None  # a status, or the state of an unfinished job


class FleetRow(Struct):
    id: str
    device: str
    stage: str  # its status, or its state until it has one
    exit_code: int | None
    duration: float | None
    last_line: str


class FleetView(Struct):
    counts: dict[str, int]  # by stage
    rows: list[FleetRow]  # the first few, failures before the rest


@message("open_studio")
class OpenStudio(Message):
    """Replies with a StudioTicket."""


class StudioTicket(Struct):
    ticket: str
    local: str  # HOST:PORT of the plain listener


_FROM_PAGES = (
    *(BrowseDevices, ViewJob, ViewFleet),
    *(calls.ListCommands, calls.EditDevice, calls.RevokeDevice, calls.Invite, calls.AwaitInvite, calls.CloseInvite),
    *(calls.Submit, calls.Cancel, calls.SendInput, calls.FindJobs, calls.History),
)


def call_from_page(envelope: bytes) -> Message:
    """The call in an envelope from the widget or a page, which may make only these."""
    try:
        call = frames.decode(envelope).message
    except ProtocolError as error:
        raise InvalidInput(str(error).replace("$.", "")) from None
    if not isinstance(call, _FROM_PAGES):
        raise InvalidInput("A page cannot make this call. If snippbot-nb was upgraded, reload the page.")
    return call
