"""The messages between an agent and the hub."""

import hashlib
import hmac
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from snippbot_agent.protocol.frames import Message, message
from snippbot_agent.protocol.lifecycle import Outcome, Seconds, Size
from snippbot_agent.protocol.names import Id, Short

TOKEN_HEADER = "Snippbot-Token"  # not Authorization, which a proxy in between may need
SESSION_HEADER = "Snippbot-Session"
SEQUENCE_HEADER = "Snippbot-Sequence"
DEVICE_SOCKET_PATHS = ("/device/ws", "/ws/device")
POLL_PATH = "/api/agent/commands"
POST_PATH = "/api/agent/commands/result"


@message("auth_challenge")
class AuthChallenge(Message):
    nonce: str
    protocol: int = 0


@message("auth_response")
class AuthResponse(Message):
    token: Short = ""
    hmac: Short = ""
    protocol: int = 0  # absent from a stock agent
    pairing_code: Short = ""  # from a stock agent only


def answer_to(nonce: str, token: str) -> str:
    return hmac.new(token.encode(), nonce.encode(), hashlib.sha256).hexdigest()


@message("auth_ok")
class AuthOk(Message):
    device_id: str
    device_token: str = ""  # to a stock agent only


@message("auth_failed")
class AuthFailed(Message):
    """A refusal, before or after login. It travels in band because proxies lose close codes."""

    reason: str
    revoked: bool = False


@message("capabilities_advertise")
class Advertise(Message):
    platform: Short = ""
    architecture: Short = ""
    python_version: Short = ""
    device_name: Short = ""
    capabilities: dict[str, Any] = {}  # from a stock agent only
    version: Short = ""
    run_id: Short = ""  # new each time the agent starts
    machine: Short = ""  # tells a cloned disk from its original
    clock: Seconds = 0  # seconds since this run started, sleep included
    commands: Raw = Raw(b"[]")  # list[CommandSpec]; raw, so that the hub parses each distinct set once
    jobs: list[Id] = []  # every job in the agent's spool


@message("capabilities_ack")
class Accepted(Message):
    accepted: bool
    name: str = ""
    time: float = 0
    version: str = ""
    addresses: list[str] = []  # HOST:PORT of the hub's TLS listener
    resume: dict[str, int] = {}  # for each unfinished job, how much of its log the hub has


@message("ping")
class Ping(Message):
    """Answered by Pong. Either side may send it."""


@message("pong")
class Pong(Message):
    pass


class Beat(Struct, array_like=True):
    time: Seconds  # on the hub's clock, as the agent last learned it
    figures: dict[Short, float | None]


@message("heartbeat")
class Heartbeat(Message):
    beats: list[Beat] = []
    clock: Seconds = 0
    backlog: bool = False  # taken while the hub was away


@message("heartbeat_ack")
class HeartbeatAck(Message):
    time: float = 0
    backlog: bool = False
    refused: bool = False  # the hub did not take the beats, so the agent keeps them


@message("facts")
class Facts(Message):
    """Things about a device that the hub keeps for when it is offline, such as its serial ports."""

    facts: dict[Short, Any]


@message("tool_request")
class ToolRequest(Message):
    """Run a job; the envelope's id is the job's."""

    tool_name: str
    tool_input: dict[str, Any]
    timeout_ms: int | None = None
    run_id: str = ""  # the one run of the agent that may take it
    start_by: float = 0  # on the agent's own clock, so that its wall clock does not matter
    pipe_window: int = 0


@message("tool_progress")
class ToolProgress(Message):
    """The agent has the job. Left out when the result follows within milliseconds."""

    request_id: Id
    running_for: Seconds | None = None  # None while it waits for a slot


@message("tool_result")
class ToolResult(Message):
    request_id: Id
    outcome: Outcome | None = None
    log_size: Size = 0
    log: Annotated[bytes, Meta(max_length=64 * 1024)] = b""  # the whole log, when it is short


@message("tool_cancel")
class ToolCancel(Message):
    request_id: str


@message("tool_input")
class ToolInput(Message):
    request_id: str
    data: bytes


@message("tool_stored")
class ToolStored(Message):
    """These jobs are safe on the hub's disk, or unknown to it; the agent may forget them."""

    request_ids: list[str]


@message("output_ack")
class OutputAck(Message):
    """This many more bytes of output may be sent."""

    size: int


@message("disconnect")
class Goodbye(Message):
    """From an agent that was stopped on purpose, so that the hub does not wait for it."""

    restarting: bool = False  # it will be back in a moment
