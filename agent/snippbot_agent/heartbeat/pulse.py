"""Taking heartbeats on time and sending them."""

import asyncio
import contextlib

from snippbot_agent.device import DeviceContext
from snippbot_agent.heartbeat.figures import Sampler
from snippbot_agent.protocol.messages import Beat, Heartbeat, HeartbeatAck
from snippbot_agent.support.threads import in_thread, spawn


class Pulse:
    """A device service. The link tells it of logins, drops and acknowledgements."""

    def __init__(self, device: DeviceContext) -> None:
        self._device = device
        self._sampler = Sampler(device)
        self._hub_time_at_start = 0.0
        self._now = asyncio.Event()
        self._task = spawn(self._beat())

    def link_up(self, hub_time: float) -> None:
        self._hub_time_at_start = hub_time - self._device.clock()
        self._now.set()

    def link_down(self) -> None:
        pass

    def acknowledged(self, ack: HeartbeatAck) -> None:
        self._hub_time_at_start = ack.time - self._device.clock()

    async def close(self) -> None:
        self._task.cancel()

    async def _beat(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._now.wait(), self._device.config.heartbeat_interval)
            self._now.clear()
            figures = await in_thread(self._sampler.sample)
            if outbox := self._device.outbox:
                clock = self._device.clock()
                outbox.send(Heartbeat([Beat(self._hub_time_at_start + clock, figures)], clock))
