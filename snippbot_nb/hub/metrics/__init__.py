"""Heartbeats, stored and queried."""

from pathlib import Path

from snippbot_agent.protocol.messages import Heartbeat
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.disk import Disk


class Metrics:
    def __init__(self, folder: Path, disk: Disk) -> None:
        self._folder = folder

    async def load(self) -> None:
        pass

    def record(self, device: Device, heartbeat: Heartbeat) -> None:
        if heartbeat.beats and not heartbeat.backlog:
            device.figures = heartbeat.beats[-1].figures

    async def prune(self, before: float) -> None:
        pass

    async def close(self) -> None:
        pass
