"""A job's log in the hub."""

import asyncio
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from snippbot_agent.support.files import write_whole
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import spawn
from snippbot_nb.hub.database import sync_file
from snippbot_nb.hub.disk import Disk

T = TypeVar("T")


def log_path(output_folder: Path, job_number: int) -> str:
    # Named by number: ids that differ only in case would share a file on macOS and Windows.
    return f"{output_folder}/{job_number // 1000}/{job_number}"


class LogFile:
    """Appends return at once. The bytes wait in memory, within the device's window, while a thread writes them."""

    def __init__(self, path: str, disk: Disk, size: int = 0, short: bytes = b"") -> None:
        self.path = path
        self.size = size
        self.short = short  # the whole log, when it is kept in the job's row and has no file
        self.on_stall: Callable[[bool], None] | None = None
        self._disk = disk
        self._written = size
        self._unwritten: list[tuple[memoryview, Callable[[int], None]]] = []
        self._writing: asyncio.Task[None] | None = None

    def append(self, data: memoryview, on_written: Callable[[int], None]) -> None:
        self._unwritten.append((data, on_written))
        self.size += len(data)
        self._writing = self._writing or spawn(self._write_all())

    async def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes. Nothing, short of the end, means that the file is gone."""
        if self.short:
            return self.short[offset : offset + size]
        if offset < self._written:
            return await _patiently(partial(self._read, offset, min(size, self._written - offset))) or b""
        position = self._written
        for data, _ in self._unwritten:
            if offset < position + len(data):
                return bytes(data[offset - position :][:size])
            position += len(data)
        return b""

    async def make_durable(self) -> None:
        while self._writing:
            await asyncio.shield(self._writing)
        if self.size and not self.short:
            await _patiently(self._sync)

    async def _write_all(self) -> None:
        stalled = False
        while batch := self._unwritten[:]:
            written = not self._disk.low and await asyncio.to_thread(self._write, [data for data, _ in batch])
            if stalled == written and self.on_stall:
                self.on_stall(stalled := not written)
            if not written:
                await asyncio.sleep(0.5)
                continue
            del self._unwritten[: len(batch)]
            size = sum(len(data) for data, _ in batch)
            self._written += size
            for data, on_written in batch:
                on_written(len(data))
            await self._disk.wrote(size)
        self._writing = None

    def _write(self, parts: list[memoryview]) -> bool:
        try:
            if not self._written:
                os.makedirs(os.path.dirname(self.path), exist_ok=True)
            with open(self.path, "r+b" if self._written else "wb", buffering=0) as file:
                file.seek(self._written)
                for part in parts:
                    write_whole(file.fileno(), part)
        except OSError as error:
            logging.getLogger("snippbot").warning("Cannot store output, and will try again: %s", error)
            return False
        return True

    def _read(self, offset: int, size: int) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            file.seek(offset)
            return file.read(size)

    def _sync(self) -> None:
        sync_file(Path(self.path))
        system.sync_folder(Path(self.path).parent)


async def _patiently(work: Callable[[], T]) -> T | None:
    """None if the file is gone. Other errors, such as too many open files, may pass."""
    while True:
        try:
            return await asyncio.to_thread(work)
        except FileNotFoundError:
            return None
        except OSError as error:
            logging.getLogger("snippbot").warning("Cannot use stored output, and will try again: %s", error)
            await asyncio.sleep(1)
