"""Readings that may be slow or hang: sensors, and the scripts of tracked figures. No heartbeat waits long for one."""

import asyncio
import logging
import math
import os
import subprocess
from collections.abc import Awaitable, Callable, Collection

from snippbot_agent.device import DeviceContext
from snippbot_agent.heartbeat.figures import Figures
from snippbot_agent.jobs.process import inherited_environment
from snippbot_agent.jobs.tree import JOB_VARIABLE, end_tree
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.support.files import write_private
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import in_thread, spawn

SCRIPT_TIMEOUT_S = limits.DELIVERY_S / 2
_KEPT_BYTES = 4096


class Probe:
    """One reading is under way at a time, and each goes into one heartbeat: the first after it ends."""

    def __init__(self, name: str, read: Callable[[], Awaitable[Figures]]) -> None:
        self.name = name
        self.problem = ""  # with the last reading
        self.latest: Figures = {}
        self._read = read
        self._reading: asyncio.Task[None] | None = None
        self._figures: Figures = {}

    def start(self) -> asyncio.Task[None] | None:
        """A new reading, unless one is under way."""
        if self._reading and not self._reading.done():
            return None
        self._reading = spawn(self._take_reading())
        return self._reading

    def collect(self) -> Figures:
        figures, self._figures = self._figures, {}
        return figures

    async def stop(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.wait([self._reading])

    async def _take_reading(self) -> None:
        try:
            self._figures, self.problem = await self._read(), ""
            self.latest = self._figures
        except Exception as error:  # drivers fail in many ways, and none may stop the heartbeat
            if not self.problem:
                logging.getLogger("snippbot").info("No figure for %s: %s", self.name, error)
            self.problem = str(error)


def sensor(name: str, read: Callable[[], Figures]) -> Probe:
    return Probe(name, lambda: in_thread(read))


async def read_all(probes: Collection[Probe], patience_s: float) -> Figures:
    if started := [reading for probe in probes if (reading := probe.start())]:
        await asyncio.wait(started, timeout=patience_s)
    return {name: value for probe in probes for name, value in probe.collect().items()}


def mark_of(device: DeviceContext, name: str) -> str:
    """Stands for a job's id among a script's processes. It is the same in each run, which can thus end strays."""
    return f"track-{device.config.device_id}-{name.encode().hex()}"


async def run_script(device: DeviceContext, name: str, script: str) -> Figures:
    mark = mark_of(device, name)
    argv, file, content = system.script_command(script, device.spool.scratch / mark, login=False)
    if not file.exists() or file.read_bytes() != content:  # left in place, to spare a flash card
        write_private(file, content, sync=False)
    env = {**inherited_environment(*device.config.blocked_env_vars), JOB_VARIABLE: mark}
    stdout, stderr = _Capture(), _Capture()
    try:
        process = system.start_leader(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=stdout.fd,
            stderr=stderr.fd,
            cwd=os.path.expanduser("~"),
            env=env,
        )
        code = await _exit_code(process, mark)
    finally:
        await stdout.finish()
        await stderr.finish()
    if code:
        raise CommandError(f"it exited with {code}. {stderr.text()[-300:]}".strip())
    return {name: number_in(stdout.text())}


def number_in(output: str) -> float:
    """Only a lone number counts: picking one out of other text could pick the wrong one."""
    try:
        if math.isfinite(value := float(output.strip().removesuffix("%"))):
            return value
    except ValueError:
        pass
    raise CommandError(f"it printed {output.strip()[:80]!r}, and must print one number alone.")


async def _exit_code(process: "subprocess.Popen[bytes]", mark: str) -> int:
    try:
        async with asyncio.timeout(SCRIPT_TIMEOUT_S):
            return system.exit_code_of(await system.wait_for_exit(process))
    except TimeoutError:
        raise CommandError(f"it ran for more than {SCRIPT_TIMEOUT_S:g} s.") from None
    finally:
        if process.poll() is None:
            await end_tree(mark, process.pid)
            process.poll()


class _Capture:
    """The start of what is written to `fd`. A writer that goes on past it is made to wait."""

    def __init__(self) -> None:
        readable, self.fd = os.pipe()
        self._kept = b""
        self._reader = system.PipeReader(readable, self._keep)

    def text(self) -> str:
        return self._kept.decode("utf-8-sig", errors="replace")

    async def finish(self) -> None:
        os.close(self.fd)
        await self._reader.finish()

    def _keep(self, data: memoryview) -> None:
        self._kept += data[: _KEPT_BYTES - len(self._kept)]
        if len(self._kept) == _KEPT_BYTES:
            self._reader.pause()
