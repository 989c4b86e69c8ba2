"""Having the system start the agent at boot, and again after a crash."""

import sys

import psutil

from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.service.base import Service
from snippbot_agent.service.launchd import Launchd
from snippbot_agent.service.systemd import Systemd

_KINDS: dict[str, type[Service]] = {"linux": Systemd, "darwin": Launchd}


def new_service(paths: AgentPaths, *, system_wide: bool | None) -> Service:
    """By default it is the whole system's for root, and the user's own for anyone else."""
    if not (kind := _KINDS.get(sys.platform)):
        raise InvalidInput(
            "Services need systemd or launchd. Here, have the system run `snippbot-device start` at login, "
            "as Windows's Task Scheduler can."
        )
    return kind(paths, system_wide=_is_root() if system_wide is None else system_wide)


def installed_service(paths: AgentPaths) -> Service | None:
    """The service that runs this config, if this user can manage it."""
    if not (kind := _KINDS.get(sys.platform)):
        return None
    services = [kind(paths, system_wide=system_wide) for system_wide in {False, _is_root()}]
    return next((service for service in services if service.is_installed()), None)


def _is_root() -> bool:
    return psutil.Process().username() == "root"
