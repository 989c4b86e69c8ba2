"""What a client asks of the hub, and what the hub tells it unasked.

A call's envelope id comes back on its reply (binary frames of JSON or Arrow) or on its Failure.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

from snippbot_agent.protocol.frames import Message, message
from snippbot_agent.protocol.lifecycle import JobRecord, Seconds, Size
from snippbot_agent.protocol.limits import PIPE_WINDOW_BYTES
from snippbot_agent.protocol.names import Id, Short

CLIENT_SOCKET_PATH = "/client/ws"


@message("welcome")
class Welcome(Message):
    """The hub's first message, repeated as a keep-alive that carries its clock."""

    protocol: int
    version: str
    time: float
    user: str


@message("failure")
class Failure(Message):
    kind: str
    message: str


@message("job_update")
class JobUpdate(Message):
    job: JobRecord
    log: bytes = b""  # the whole log, when it is short


class DeviceRecord(Struct):
    id: str
    name: str
    tags: list[str] = []
    online: bool = False
    transport: str | None = None  # "push" or "poll"
    blocked: bool = False
    platform: str = ""
    architecture: str = ""
    python_version: str = ""
    agent_version: str = ""
    capabilities: list[str] = []
    last_seen: float | None = None
    paired_at: float = 0
    open_jobs: int = 0
    conflict: str = ""
    figures: dict[str, float | None] = {}  # from its latest heartbeat
    facts: dict[str, Any] = {}


@message("list_devices")
class ListDevices(Message):
    """Replies with list[DeviceRecord]. A target that matches nothing is an error; None lists all there are."""

    target: str | None = None


@message("list_commands")
class ListCommands(Message):
    """Replies with list[CommandSpec]: each command that any of the target's devices knows."""

    target: str


@message("edit_device")
class EditDevice(Message):
    """Replies with the DeviceRecord."""

    device_id: str
    name: str | None = None
    add_tags: list[str] = []
    remove_tags: list[str] = []
    blocked: bool | None = None


@message("revoke_device")
class RevokeDevice(Message):
    device_id: str


@message("invite")
class Invite(Message):
    """Replies with an InviteRecord."""

    tags: list[str] = []
    uses: Annotated[int, Meta(ge=1, le=100_000)] = 1
    ttl: Annotated[float, Meta(gt=0, le=366 * 86400)] = 300
    replaces: str | None = None  # the device whose name and history the new one takes over
    stock: bool = False


class InviteRecord(Struct):
    id: str
    code: str
    long: bool
    uses: int
    expires_at: float
    addresses: list[str]
    command: str  # pairs and starts an installed agent
    install_command: str = ""  # installs it first


@message("await_invite")
class AwaitInvite(Message):
    """Replies with the DeviceRecord of the invitation's `nth` device, once that has paired."""

    invite_id: str
    nth: Size = 0


@message("close_invite")
class CloseInvite(Message):
    invite_id: str


@message("submit")
class Submit(Message):
    """Replies with list[JobRecord]. Sending it again is harmless: an id that the hub knows is not run anew."""

    command: Short
    args: dict[str, Any]
    jobs: Annotated[dict[Id, str], Meta(min_length=1)]  # job id to device id
    sent_at: float  # on the hub's clock
    timeout_ms: Annotated[int, Meta(gt=0, le=10**13)] | None = None
    label: Short | None = None
    queue_for: Seconds | None = None
    with_log: bool = False  # send the output too, not only changes of state
    pipe_window: Annotated[int, Meta(ge=0, le=PIPE_WINDOW_BYTES)] = 0


@message("find_jobs")
class FindJobs(Message):
    """Replies with FoundJobs: the job with this id, or those of the newest request with this label."""

    key: str


class FoundJobs(Struct):
    jobs: list[JobRecord]
    args: dict[str, Any]  # without secrets
    withheld: list[str]  # the arguments that were secrets
    timeout_ms: int | None


@message("follow")
class Follow(Message):
    """Send these jobs' changes, and each one's log from its offset unless that is None."""

    offsets: dict[Id, Size | None]


@message("unfollow")
class Unfollow(Message):
    job_ids: list[str]


@message("cancel")
class Cancel(Message):
    """Replies with the names of the devices that cannot be told until they reconnect."""

    job_ids: list[str]


@message("send_input")
class SendInput(Message):
    job_id: str
    data: Annotated[bytes, Meta(max_length=1024 * 1024)]


@message("history")
class History(Message):
    """Replies with a HistoryPage, newest job first."""

    target: str | None = None
    since: float | None = None
    label: str | None = None
    limit: Annotated[int, Meta(ge=1, le=50_000)] = 50_000
    before: int | None = None  # the `next` of the page before


class HistoryPage(Struct):
    columns: dict[str, list[Any]]
    next: int | None


@message("prune")
class Prune(Message):
    """Forget finished jobs from before this time. Replies with Pruned."""

    before: float


class Pruned(Struct):
    jobs: int
    output_bytes: int


@message("hub_status")
class GetStatus(Message):
    """Replies with HubStatus."""


class HubStatus(Struct):
    version: str
    pid: int
    started_at: float
    home: str
    listen: str | None  # None until the first pairing opens it
    local: str
    pin: str
    devices: int
    online: int
    open_jobs: int
    disk_bytes: dict[str, int]
    free_bytes: int
    disk_low: bool
