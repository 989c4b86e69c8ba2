"""What kind of machine this is."""

import getpass
import platform
import socket
import time
from pathlib import Path
from typing import Any

import psutil

from snippbot_agent import __version__
from snippbot_agent.commands import Contract, JobContext, handles


class GetSystemInfo(
    Contract, name="get_system_info", capability="system.info", takes_slot=False, returns="A dict of facts."
):
    """Describe the device: its system, processors, memory, disk and addresses."""


@handles(GetSystemInfo)
def get_system_info(command: GetSystemInfo, job: JobContext) -> dict[str, Any]:
    memory, disk = psutil.virtual_memory(), psutil.disk_usage(str(Path.home()))
    return {
        "hostname": socket.gethostname(),
        "platform": platform.system().lower(),
        "release": platform.release(),
        "architecture": platform.machine(),
        "cpu_count": psutil.cpu_count(),
        "memory_total_bytes": memory.total,
        "memory_available_bytes": memory.available,
        "disk_total_bytes": disk.total,
        "disk_free_bytes": disk.free,
        "uptime_seconds": round(time.time() - psutil.boot_time()),
        "addresses": [
            address.address
            for addresses in psutil.net_if_addrs().values()
            for address in addresses
            if address.family in (socket.AF_INET, socket.AF_INET6)
        ],
        "user": _user(),
        "home": str(Path.home()),
        "python_version": platform.python_version(),
        "agent_version": __version__,
    }


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's uid may have no name
        return None
