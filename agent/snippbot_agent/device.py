"""What lives as long as the agent, and is shared by its jobs."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast
from weakref import WeakValueDictionary

from snippbot_agent.config import Config
from snippbot_agent.jobs.spool import Spool
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol.messages import Facts
from snippbot_agent.protocol.names import new_id
from snippbot_agent.support.system import system
from snippbot_agent.support.wire import Outbox


class Service(Protocol):
    """State that outlasts a job, such as open serial ports."""

    async def close(self) -> None: ...


S = TypeVar("S", bound=Service)


class DeviceContext:
    def __init__(self, config: Config, paths: AgentPaths, spool: Spool) -> None:
        self.config = config
        self.paths = paths
        self.spool = spool
        self.run_id = new_id()
        self.outbox: Outbox | None = None  # set while logged in
        self.running_jobs = 0
        self._started = system.clock()
        self._services: dict[object, Service] = {}
        self._lanes: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._facts: dict[str, Any] = {}

    def clock(self) -> float:
        """Seconds since this run started."""
        return system.clock() - self._started

    def service(self, kind: Callable[["DeviceContext"], S]) -> S:
        """The one instance of `kind`, made on first use and closed when the agent stops."""
        if kind not in self._services:
            self._services[kind] = kind(self)
        return cast(S, self._services[kind])

    @property
    def in_use(self) -> bool:
        """Whether a service holds something that a restart would lose, which it says by its own `in_use`."""
        return any(getattr(service, "in_use", False) for service in self._services.values())

    def lane(self, name: str) -> asyncio.Lock:
        """Held by the running job of this lane; the others get it in the order that they arrived."""
        return self._lanes.setdefault(name, asyncio.Lock())

    def report(self, **facts: Any) -> None:
        """Have the hub keep these facts about the device. Call it on the event loop."""
        self._facts.update(facts)
        if self.outbox and self._facts:
            self.outbox.send(Facts(self._facts))

    async def close(self) -> None:
        for service in reversed(list(self._services.values())):
            try:
                await service.close()
            except Exception:
                logging.getLogger("snippbot").exception("%s did not close", type(service).__name__)
