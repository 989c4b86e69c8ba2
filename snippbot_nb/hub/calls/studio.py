"""Searching the devices a page at a time, and making a link to the studio."""

import fnmatch
import re
import time
from collections.abc import Callable

from snippbot_agent.protocol.studio import BrowseDevices, DevicePage, OpenStudio, StudioTicket
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.service import Context, serves
from snippbot_nb.hub.web import page_tokens

_STATES: dict[str, Callable[[Device], bool]] = {
    "online": lambda device: device.link is not None,
    "offline": lambda device: device.link is None,
    "blocked": lambda device: device.details.blocked,
    "busy": lambda device: bool(device.jobs),
    "all": lambda device: True,
}


@serves(BrowseDevices, needs="read")
async def browse_devices(call: BrowseDevices, context: Context) -> DevicePage:
    hub = context.hub
    found = everyone = hub.devices.all()
    for word in re.sub(r"\btag:\s+", "tag:", call.query.lower()).split():
        found = list(filter(_test_for(word), found))
    return DevicePage(
        devices=[device.record() for device in found[call.start : call.start + call.limit]],
        matching=len(found),
        paired=len(everyone),
        online=len(hub.online),
        time=time.time(),
        user=context.caller.name,
        read_only=context.caller.read_only,
        names={device.id: device.name for device in found} if call.with_names else {},
    )


@serves(OpenStudio, needs="read")
async def open_studio(call: OpenStudio, context: Context) -> StudioTicket:
    """The page can do what the caller can, no more."""
    return StudioTicket(page_tokens.ticket_for(context.caller), context.hub.listeners.settings.local or "")


def _test_for(word: str) -> Callable[[Device], bool]:
    if word in _STATES:
        return _STATES[word]
    if word.startswith("tag:"):
        return lambda device: word[4:] in device.details.tags
    if "*" in word or "?" in word:
        matches = re.compile(fnmatch.translate(word), re.IGNORECASE).match
        return lambda device: bool(matches(device.name))
    return lambda device: (
        word in device.name.lower()
        or word in (device.id, device.details.platform, device.details.architecture)
        or word in " ".join(device.details.tags)
    )
