"""Telling a retry from another request that reuses its commandId."""

import asyncio
import hashlib
import os
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from snippbot_agent.protocol.calls import FoundJobs
from snippbot_agent.support.studio.guard import Conflict
from snippbot_nb.hub.api.bodies import Order

_MOST_REMEMBERED = 50_000
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Repeats:
    """History holds no secret, nor a hash that one could be guessed from. So digests of them stay in memory."""

    def __init__(self) -> None:
        self._key = os.urandom(32)
        self._digests: dict[str, bytes] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def one_at_a_time(self, command_id: str) -> asyncio.Lock:
        return self._locks.setdefault(command_id, asyncio.Lock())

    def remember(self, command_id: str, order: Order) -> None:
        if len(self._digests) >= _MOST_REMEMBERED:
            del self._digests[next(iter(self._digests))]
        self._digests[command_id] = self._digest(order.args or {})

    def require_same(self, order: Order, first: FoundJobs) -> list[str]:
        """Returns the secret arguments whose values can no longer be compared."""
        job, args = first.jobs[0], order.args or {}
        public = {name: value for name, value in args.items() if name not in first.withheld}
        digest = self._digests.get(job.id)
        same = {
            "agentId": order.agent_id == job.device_id,
            "command": order.command == job.command,
            "timeout": order.timeout == first.timeout_ms,
            "label": order.label == job.label,
            "args": _sorted_json(public) == _sorted_json(first.args)
            and all(args.get(name) for name in first.withheld)
            and digest in (None, self._digest(args)),
        }
        if different := [name for name, equal in same.items() if not equal]:
            raise Conflict(
                f"The commandId {job.id} was first sent with other values for {', '.join(different)}, "
                "so this request was not run. Use a new commandId for each job."
            )
        return [] if digest else first.withheld

    def _digest(self, args: dict[str, Any]) -> bytes:
        return hashlib.blake2b(_sorted_json(args), key=self._key, digest_size=16).digest()
