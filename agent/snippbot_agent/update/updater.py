"""Deciding when to update."""

import asyncio
import contextlib
import logging
from typing import TYPE_CHECKING

from snippbot_agent import __version__
from snippbot_agent.capabilities import UPDATE, turned_off
from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.runner import Runner
from snippbot_agent.link.pairing import ADDRESSES_KEY
from snippbot_agent.link.poll import http_request
from snippbot_agent.link.routes import login_routes
from snippbot_agent.link.uplink import Uplink
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import LinkClosed, SnippbotError
from snippbot_agent.protocol.releases import VERSION_PATH, WHEEL_PATH, is_newer
from snippbot_agent.support.dial import Route
from snippbot_agent.support.threads import in_thread

if TYPE_CHECKING:
    from snippbot_agent.update.releases import Release

log = logging.getLogger("snippbot")
_LOOK_EVERY_S = limits.POLL_S
_IDLE_FOR_S = limits.DELIVERY_S
_ASK_WHILE_OFFLINE_S = 2 * limits.DELIVERY_S
_AFTER_A_FAILURE_S = 60 * limits.DELIVERY_S


class Updater:
    def __init__(self, device: DeviceContext, runner: Runner, uplink: Uplink) -> None:
        self._device = device
        self._runner = runner
        self._uplink = uplink
        self._put_off: dict[str, float] = {}  # by version: until when
        self._ready: Release | None = None

    async def next_program(self) -> tuple[str, ...]:
        """Waits, usually for ever, until a newer version is ready and the agent is idle. Returns what runs it."""
        while True:
            route, version = await self._newer_version()
            try:
                release = self._ready = await self._prepare(route, version)
                await self._until_idle()
                log.info("Updating to %s.", version)
                return release.trial_program()
            except Exception as error:  # whatever goes wrong with an update, this version goes on
                self._put_off[version] = self._device.clock() + _AFTER_A_FAILURE_S
                log.warning("The hub has %s, and this agent stays at %s: %s", version, __version__, error)

    def is_idle(self) -> bool:
        last_job = self._runner.last_taken_at
        quiet = last_job is None or self._device.clock() > last_job + _IDLE_FOR_S
        return quiet and not self._runner.unfinished and not self._device.in_use

    def call_off(self) -> None:
        """The program that `next_program` gave will not run after all, which is no failure of that version."""
        if self._ready:
            self._ready.forget_trial()

    async def _newer_version(self) -> tuple[Route, str]:
        heard_at = self._device.clock()
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            offers = []
            if route := self._uplink.route:
                heard_at, offers = self._device.clock(), [(route, self._uplink.hub_version)]
            elif self._device.clock() > heard_at + _ASK_WHILE_OFFLINE_S:
                # A hub with a newer protocol refuses the login, which is when an update is needed most.
                routes = login_routes(self._device.config, self._device.spool.recall(ADDRESSES_KEY, list[str], []))
                offers = list(zip(routes, await asyncio.gather(*map(self._version_at, routes)), strict=True))
                heard_at = self._device.clock()
            for route, version in offers:
                if is_newer(version, __version__) and self._device.clock() >= self._put_off.get(version, 0):
                    return route, version

    async def _prepare(self, route: Route, version: str) -> "Release":
        config = self._device.config
        if not config.auto_update or turned_off(UPDATE, config):
            raise SnippbotError("its config turns updates off.")
        from snippbot_agent.update.releases import Release, why_not_updatable

        release = Release(version, self._device.paths)
        if reason := why_not_updatable():
            raise SnippbotError(f"{reason}, so it never updates itself.")
        if reason := release.recent_failure():
            raise SnippbotError(f"the new version was tried, and {reason}")
        log.info("Taking version %s once this device is idle.", version)
        await self._until_idle()
        await in_thread(lambda: release.unpack(http_request(route, WHEEL_PATH, {})))
        return release

    async def _version_at(self, route: Route) -> str:
        with contextlib.suppress(LinkClosed):
            return (await in_thread(lambda: http_request(route, VERSION_PATH, {}))).decode(errors="replace")
        return ""

    async def _until_idle(self) -> None:
        while not self.is_idle():
            await asyncio.sleep(_LOOK_EVERY_S)
