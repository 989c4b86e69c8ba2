"""The floor of free space below which the hub takes no new jobs or output."""

import asyncio
import logging
import os
import shutil
from pathlib import Path

from snippbot_agent.protocol.errors import LimitExceeded
from snippbot_agent.protocol.limits import MIB

FLOOR_BYTES = int(os.environ.get("SNIPPBOT_NB_MIN_FREE_MB", "256")) * MIB
_CHECK_EVERY_BYTES = 32 * MIB


class Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written = 0
        self.free_bytes = shutil.disk_usage(folder).free

    @property
    def low(self) -> bool:
        return self.free_bytes < FLOOR_BYTES

    def require_room(self) -> None:
        if self.low:
            raise LimitExceeded(
                f"The hub's disk has {self.free_bytes // MIB} MiB free, below its floor of {FLOOR_BYTES // MIB} MiB, "
                "so it takes no new jobs. Free some space, for example with hub.prune(before='30d')."
            )

    async def wrote(self, size: int) -> None:
        """Output can fill a disk between two regular checks."""
        self._written += size
        if self._written > _CHECK_EVERY_BYTES:
            await self.check()

    async def check(self) -> None:
        self._written, was_low = 0, self.low
        self.free_bytes = (await asyncio.to_thread(shutil.disk_usage, self._folder)).free
        if self.low and not was_low:
            logging.getLogger("snippbot").warning("The disk is nearly full: no new jobs or output are taken.")


def size_on_disk(*paths: Path) -> int:
    files = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
    total = 0
    for file in files:
        try:
            total += file.stat().st_size if file.is_file() else 0
        except FileNotFoundError:
            continue
    return total
