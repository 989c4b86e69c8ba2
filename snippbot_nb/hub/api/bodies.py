"""The JSON that the HTTP API takes and gives. Names are camelCase, durations milliseconds, and times ISO 8601."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from snippbot_agent.protocol.calls import DeviceRecord
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.limits import DEFAULT_TIMEOUT_S
from snippbot_agent.protocol.names import Id, Short
from snippbot_agent.protocol.studio import LONGEST_WAIT_S

T = TypeVar("T")
Milliseconds = Annotated[int, Meta(gt=0, le=10**13)]


class Strict(Struct, rename="camel", forbid_unknown_fields=True):
    """A misspelt `timeout` must not pass for the default."""


class Order(Strict):
    agent_id: Short
    command: Short
    args: dict[str, Any] | None = None
    timeout: Milliseconds | None = round(DEFAULT_TIMEOUT_S * 1000)
    command_id: Id | None = None
    label: Short | None = None
    queue_for: Milliseconds | None = None


class Wait(Strict):
    wait: Annotated[int, Meta(ge=0, le=LONGEST_WAIT_S * 1000)] = 0


class Among(Strict):
    target: str | None = None


class HistoryQuery(Among):
    label: str | None = None
    since: datetime | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100
    before: Annotated[int, Meta(ge=0, le=2**53)] | None = None


def parse_body(body: bytes, kind: type[T]) -> T:
    return _checked("body", kind, lambda: msgspec.json.decode(body, type=kind))


def parse_query(request: web.Request, kind: type[T]) -> T:
    query = dict(request.query)
    if since := query.get("since"):  # the "+" of a time zone arrives as a space unless it was escaped
        query["since"] = re.sub(r"(:\d\d[.\d]*) (\d\d:?\d\d)$", r"\1+\2", since)
    return _checked("query", kind, lambda: msgspec.convert(query, kind, strict=False))


def _checked(what: str, kind: type[T], parse: Callable[[], T]) -> T:
    try:
        return parse()
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        names = ", ".join(field.encode_name for field in msgspec.structs.fields(kind))  # type: ignore[arg-type]
        raise InvalidInput(f"The {what} is wrong: {str(error).replace('$.', '')}. It takes: {names}.") from None


def moment(unix_seconds: float | None) -> datetime | None:
    return None if unix_seconds is None else datetime.fromtimestamp(unix_seconds, UTC)


def milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def agent_body(device: DeviceRecord) -> dict[str, Any]:
    return {
        "agentId": device.id,
        "name": device.name,
        "online": device.online,
        "transport": device.transport,
        "blocked": device.blocked,
        "conflict": device.conflict,
        "tags": device.tags,
        "platform": device.platform,
        "architecture": device.architecture,
        "agentVersion": device.agent_version,
        "capabilities": device.capabilities,
        "lastSeen": moment(device.last_seen),
        "pairedAt": moment(device.paired_at),
        "openJobs": device.open_jobs,
        "figures": device.figures,
        "facts": device.facts,
    }


def job_body(job: JobRecord) -> dict[str, Any]:
    return {
        "commandId": job.id,
        "agentId": job.device_id,
        "agent": job.device,
        "command": job.command,
        "state": job.state,
        "waiting": job.waiting,
        "cancelRequested": job.cancel_requested,
        "label": job.label,
        "user": job.user,
        "createdAt": moment(job.created_at),
        "startedAt": moment(job.started_at),
        "finishedAt": moment(job.finished_at),
    }


def history_rows(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [
        {
            "commandId": row["id"],
            "agent": row["device"],
            **{name: row[name] for name in ("command", "state", "status", "label", "user", "summary")},
            "exitCode": row["exit_code"],
            "duration": milliseconds(row["duration"]),
            "createdAt": moment(row["created_at"]),
        }
        for row in (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    ]
