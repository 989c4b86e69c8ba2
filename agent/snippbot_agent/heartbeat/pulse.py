"""Taking heartbeats on time."""

import asyncio
import contextlib
import logging
from importlib.util import find_spec

from snippbot_agent.device import DeviceContext
from snippbot_agent.heartbeat import figures
from snippbot_agent.heartbeat.container import Container
from snippbot_agent.heartbeat.courier import Courier
from snippbot_agent.heartbeat.gpu import Gpus
from snippbot_agent.heartbeat.probes import read_all, sensor
from snippbot_agent.heartbeat.tracking import Tracking
from snippbot_agent.protocol.messages import HeartbeatAck
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import spawn

_KEY = "heartbeat_interval"
_PATIENCE_S = 0.5  # for probes; what they find later goes into the next beat


class Pulse:
    """A device service. The link tells it of logins, drops and acknowledgements."""

    def __init__(self, device: DeviceContext) -> None:
        self._device = device
        self.tracking = Tracking(device)
        self._sampler = figures.Sampler(Container())
        self._sensors = [
            sensor("the disk", figures.disk_space),
            sensor("swap", figures.swap),
            sensor("temperature", figures.temperature),
            sensor("the battery", figures.battery),
            *([sensor("the GPU", Gpus().sample)] if find_spec("pynvml") else []),
        ]
        # What was set from a notebook holds until the config's own value is edited.
        configured = device.config.heartbeat_interval
        chosen, configured_then = device.spool.recall(_KEY, tuple[float, float], (configured, configured))
        self._courier = Courier(device, chosen if configured_then == configured else configured)
        self._now = asyncio.Event()
        self._task = spawn(self._keep_beating())

    def set_interval(self, seconds: float | None) -> float:
        configured = self._device.config.heartbeat_interval
        self._device.spool.remember(_KEY, (seconds or configured, configured))
        self._courier.interval_s = seconds or configured
        self.beat_now()
        return self._courier.interval_s

    def beat_now(self) -> None:
        self._now.set()

    def link_up(self, hub_time: float) -> None:
        self._courier.link_up(hub_time)
        self.beat_now()

    def link_down(self) -> None:
        self._courier.link_down()

    def acknowledged(self, ack: HeartbeatAck) -> None:
        self._courier.acknowledged(ack)

    async def close(self) -> None:
        self._task.cancel()
        await self.tracking.close()
        self._courier.link_down()

    async def _keep_beating(self) -> None:
        await self.tracking.end_strays()
        due = system.clock()
        while True:
            due += self._courier.interval_s
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._now.wait(), max(0, due - system.clock()))
            # After a sleep it goes on from now, with no burst to catch up.
            if self._now.is_set() or system.clock() > due + self._courier.interval_s / 2:
                due = system.clock()
            self._now.clear()
            await self._beat()

    async def _beat(self) -> None:
        try:
            measured = await self._sampler.sample()
        except Exception as error:  # as when the agent is out of file handles, or /proc is hidden from it
            logging.getLogger("snippbot").debug("Cannot measure the system: %r", error)
            measured = {}
        clock = system.clock()
        measured["running_jobs"] = self._device.running_jobs
        if self._courier.latency_ms is not None:
            measured["latency_ms"] = self._courier.latency_ms
        measured |= dict.fromkeys(self.tracking.probes)
        probes = [*self._sensors, *self.tracking.probes.values()]
        measured |= await read_all(probes, min(_PATIENCE_S, self._courier.interval_s / 2))
        self._courier.send(clock, measured)
