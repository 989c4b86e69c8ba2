"""The user's own figures, remembered across restarts."""

import asyncio
from functools import partial

from snippbot_agent.capabilities import TRACK, turned_off
from snippbot_agent.device import DeviceContext
from snippbot_agent.heartbeat.probes import Probe, mark_of, run_script
from snippbot_agent.jobs.spool import SpooledJob
from snippbot_agent.jobs.tree import end_strays
from snippbot_agent.protocol.errors import CommandError, suggest
from snippbot_agent.protocol.metrics import TRACKED_AT_ONCE, can_be_tracked

_KEY = "tracked"


class Tracking:
    def __init__(self, device: DeviceContext) -> None:
        self._device = device
        self._scripts = {} if turned_off(TRACK, device.config) else device.spool.recall(_KEY, dict[str, str], {})
        self.probes = {name: self._probe(name) for name in self._scripts}
        device.report(tracked=list(self._scripts))

    async def end_strays(self) -> None:
        """Those of an agent that was killed in the middle of a reading."""
        await end_strays([SpooledJob(mark_of(self._device, name), None, None, None, b"") for name in self._scripts])

    async def add(self, name: str, script: str) -> Probe:
        if not can_be_tracked(name):
            raise CommandError(
                f"{name!r} cannot name a figure. Use up to 64 letters, digits, '_', '.' and '-', starting with a "
                "letter, and not the name of a built-in column."
            )
        if name not in self._scripts and len(self._scripts) >= TRACKED_AT_ONCE:
            raise CommandError(f"A device tracks at most {TRACKED_AT_ONCE} figures. Untrack one first.")
        await self._change(name, self._scripts | {name: script})
        return self.probes[name]

    async def remove(self, name: str) -> None:
        if name not in self._scripts:
            raise CommandError(f"No figure named {name!r} is tracked. {suggest(name, self._scripts)}")
        await self._change(name, {other: script for other, script in self._scripts.items() if other != name})

    async def close(self) -> None:
        await asyncio.gather(*(probe.stop() for probe in self.probes.values()))

    async def _change(self, name: str, scripts: dict[str, str]) -> None:
        self._device.spool.remember(_KEY, scripts)
        self._scripts = scripts
        self._device.report(tracked=list(scripts))
        try:
            if old := self.probes.pop(name, None):
                await old.stop()
        finally:
            if name in scripts:
                self.probes[name] = self._probe(name)

    def _probe(self, name: str) -> Probe:
        return Probe(name, partial(run_script, self._device, name, self._scripts[name]))
