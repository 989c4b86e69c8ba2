"""How the hub itself is doing."""

import asyncio
import os

from snippbot_agent import __version__
from snippbot_agent.protocol.calls import GetStatus, HubStatus
from snippbot_nb.home import HubHome
from snippbot_nb.hub.disk import size_on_disk
from snippbot_nb.hub.service import Context, serves


@serves(GetStatus, needs="read")
async def get_status(call: GetStatus, context: Context) -> HubStatus:
    hub, settings = context.hub, context.hub.listeners.settings
    return HubStatus(
        version=__version__,
        pid=os.getpid(),
        started_at=hub.started_at,
        home=str(hub.home.folder),
        listen=settings.listen if settings.listening else None,
        local=settings.local or "",
        pin=hub.certificate.pin,
        devices=sum(not device.revoked for device in hub.devices.by_id.values()),
        online=len(hub.online),
        open_jobs=len(hub.jobs.live),
        disk_bytes=await asyncio.to_thread(_disk_in_use, hub.home),
        free_bytes=hub.disk.free_bytes,
        disk_low=hub.disk.low,
    )


def _disk_in_use(home: HubHome) -> dict[str, int]:
    return {
        "history": size_on_disk(*home.folder.glob(f"{home.database.name}*")),
        "output": size_on_disk(home.output),
        "metrics": size_on_disk(home.metrics),
    }
