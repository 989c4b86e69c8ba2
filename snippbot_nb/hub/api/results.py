"""A finished job's `result`, with at most a megabyte of its output."""

import re
from typing import Any

import msgspec

from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.studio import Tail
from snippbot_agent.support.studio.excerpt import Excerpt, Read
from snippbot_nb.hub.api.bodies import milliseconds

INLINE_BYTES = 1_000_000
_REST_OF_A_CHARACTER = re.compile(rb"[\x80-\xbf]{0,3}")


async def result_body(job: JobRecord, read: Read) -> dict[str, Any]:
    assert job.outcome
    excerpt, route = Excerpt(0, tail_bytes=INLINE_BYTES), f"/api/agents/commands/{job.id}"
    await excerpt.read(read, job.log_size, ended=True)
    # A flood on one stream leaves the other at least half.
    for_stderr = min(excerpt.stderr.size, max(INLINE_BYTES // 2, INLINE_BYTES - excerpt.stdout.size))
    shares = {"stdout": (excerpt.stdout, INLINE_BYTES - for_stderr), "stderr": (excerpt.stderr, for_stderr)}
    data = _as_json(excerpt.data) if excerpt.data_size <= INLINE_BYTES else None
    cut = [name for name, (tail, most) in shares.items() if tail.size > most]
    cut += ["data"] * (excerpt.data_size > 0 and data is None)
    dropped = job.outcome.dropped_bytes + max(0, job.log_size - excerpt.offset)
    return {
        "status": job.outcome.status,
        **{name: _ending(tail, most) for name, (tail, most) in shares.items()},
        "exitCode": job.outcome.exit_code,
        "duration": milliseconds(job.outcome.duration),
        "error": job.outcome.error,
        "data": data,
        "attachments": [
            {"mediaType": each.media_type, "size": each.size, "url": f"{route}/attachments/{number}"}
            for number, each in enumerate(excerpt.attachments)
        ],
        "truncated": bool(cut or dropped),
        "whole": {name: f"{route}/{name}" for name in cut},
        "droppedBytes": dropped,
    }


def _ending(tail: Tail, most: int) -> str:
    kept = tail.data[max(0, len(tail.data) - most) :]
    if tail.size > most and (partial := _REST_OF_A_CHARACTER.match(kept)):
        kept = kept[partial.end() :]
    return kept.decode(errors="replace")


def _as_json(data: bytes) -> msgspec.Raw | None:
    """A device's value goes into the reply as it is, so it must be one whole JSON value."""
    try:
        return msgspec.json.decode(data.decode(), type=msgspec.Raw)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
