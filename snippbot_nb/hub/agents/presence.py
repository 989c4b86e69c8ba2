"""Devices coming online and going offline."""

import logging
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from snippbot_agent import __version__
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import PermissionDenied
from snippbot_agent.protocol.messages import Accepted
from snippbot_agent.support.system import system
from snippbot_nb.hub.agents.link import DeviceLink
from snippbot_nb.hub.devices import Device

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core

log = logging.getLogger("snippbot")
BLOCKED = "This device is blocked. It can connect again after device.unblock() on the hub."
REVOKED = "This device was revoked. To use it again, pair it again."
_PROBE_S = 3
_REMEMBERED_CLONES = 100


async def refuse_clone(hub: "Core", device: Device, link: DeviceLink) -> None:
    """Of two agents with one identity, the one that was online first keeps it, also after a hub restart."""
    clones = device.details.clones
    if link.run_id not in clones and link.machine not in clones:
        while (holder := device.link) and holder.run_id != link.run_id:
            if await holder.answers(_PROBE_S):
                break
            go_offline(hub, device, holder)
        else:
            return
        clones += [link.run_id] + [link.machine] * (link.machine not in ("", holder.machine))
        del clones[:-_REMEMBERED_CLONES]
        hub.devices.save(device)
        await hub.db.sync()
    device.conflict_seen_at = time.time()
    raise PermissionDenied(
        f"Identity conflict: another agent is already {device.name}. Was this disk cloned? "
        "Run `snippbot-device stop` here, then pair this machine as a device of its own."
    )


def go_online(hub: "Core", device: Device, link: DeviceLink, agent_has: Collection[str] = ()) -> None:
    if device.link:
        go_offline(hub, device, device.link)
    device.link, device.last_seen = link, time.time()
    hub.online.add(device)
    hub.devices.save(device)
    resume = hub.jobs.resume_offsets(device, agent_has)
    link.send(Accepted(True, device.name, time.time(), __version__, hub.listeners.offered_addresses(), resume))
    hub.jobs.link_up(device, link, agent_has)
    log.info("%s is online, by %s.", device.name, link.outbox.wire.transport)


def go_offline(hub: "Core", device: Device, link: DeviceLink, *, expected_back: bool = True) -> None:
    link.outbox.close()
    _detach(hub, device, link, expected_back=expected_back)


def throw_out(hub: "Core", device: Device) -> None:
    """Close the link of a device that was just blocked or revoked."""
    if link := device.link:
        link.refuse(REVOKED if device.revoked else BLOCKED, revoked=device.revoked)
        _detach(hub, device, link, expected_back=False)


def drop_silent(hub: "Core") -> None:
    heard_by = system.clock() - limits.SILENCE_S
    for device in [device for device in hub.online if device.link and device.link.heard_at < heard_by]:
        assert device.link
        go_offline(hub, device, device.link)


def _detach(hub: "Core", device: Device, link: DeviceLink, *, expected_back: bool) -> None:
    # An old socket's close must not mark its successor offline, and a stopping hub expects everyone back.
    if device.link is not link or hub.stopping:
        return
    device.link, device.last_seen = None, link.last_seen
    device.expected_until = time.time() + limits.LINK_GRACE_S if expected_back else 0
    hub.online.discard(device)
    hub.devices.save(device)
    hub.jobs.link_down(device)
    log.info("%s is offline.", device.name)
