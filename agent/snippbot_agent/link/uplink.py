"""Staying logged in to the hub, and passing on what it says."""

import asyncio
import contextlib
import hashlib
import logging
import platform
import sqlite3
from collections.abc import Sequence

import msgspec
import psutil

from snippbot_agent import __version__
from snippbot_agent.device import DeviceContext
from snippbot_agent.heartbeat.pulse import Pulse
from snippbot_agent.jobs.runner import Runner
from snippbot_agent.link.pairing import ADDRESSES_KEY
from snippbot_agent.link.routes import login_routes, reach
from snippbot_agent.link.status import LinkStatus
from snippbot_agent.protocol import frames, limits, messages
from snippbot_agent.protocol.errors import LinkClosed, ProtocolError
from snippbot_agent.protocol.names import is_id
from snippbot_agent.registry import Registry
from snippbot_agent.support.dial import Route, retry_delay
from snippbot_agent.support.memory import reuse_buffers
from snippbot_agent.support.wire import Outbox, Refused, Wire, expect

log = logging.getLogger("snippbot")


class Uplink:
    def __init__(self, device: DeviceContext, runner: Runner, registry: Registry) -> None:
        self.route: Route | None = None  # set while logged in
        self.hub_version = ""
        self._device = device
        self._runner = runner
        self._registry = registry
        self._pulse = device.service(Pulse)
        self._addresses = device.spool.recall(ADDRESSES_KEY, list[str], [])
        self._failures = 0
        self._heard_at = 0.0
        reuse_buffers(2 * limits.MIB)
        self._routes()  # a bad address should stop the start, not be retried for ever

    async def run(self) -> None:
        """Returns only when the hub has revoked this device."""
        problem = ""
        while True:
            try:
                await self._session()
            except (LinkClosed, ProtocolError, TimeoutError) as error:
                said = str(error) or "The hub did not answer in time."
                revoked = isinstance(error, Refused) and error.revoked
                if self._runner.accepting and (said != problem or not self._failures):
                    log.warning("%s", said)
                    LinkStatus(problem=said, revoked=revoked).save(self._device.paths)
                problem = said
                if revoked:
                    return
            except Exception:  # a device behind NAT that gives up cannot be reached to be mended
                log.exception("The link failed unexpectedly.")
            await asyncio.sleep(retry_delay(self._failures))
            self._failures += 1

    def _routes(self) -> list[Route]:
        return login_routes(self._device.config, self._addresses)

    async def _session(self) -> None:
        route, wire, challenge = await reach(self._routes(), self._device.config.transport)
        outbox = Outbox(wire)
        try:
            async with asyncio.timeout(3 * limits.LOGIN_S):
                accepted = await self._log_in(wire, challenge)
            self._link_up(route, outbox, accepted)
            tasks = [self._listen(wire, outbox), self._watch_for_silence(outbox)]
            if wire.transport == "poll" and self._device.config.transport == "auto":
                tasks.append(self._watch_for_push())
            await _first_to_fail([asyncio.create_task(task) for task in tasks])
        finally:
            outbox.close()
            self.route = self._device.outbox = None
            self._runner.link_changed({})
            self._pulse.link_down()

    async def _log_in(self, wire: Wire, challenge: messages.AuthChallenge) -> messages.Accepted:
        token = self._device.config.device_token
        answer = messages.answer_to(challenge.nonce, token)
        await wire.write(frames.encode(messages.AuthResponse(token, answer, limits.PROTOCOL_VERSION)))
        await expect(wire, messages.AuthOk)
        hello = messages.Advertise(
            platform=platform.system().lower(),
            architecture=platform.machine(),
            python_version=platform.python_version(),
            version=__version__,
            run_id=self._device.run_id,
            machine=self._machine(),
            clock=self._device.clock(),
            commands=msgspec.Raw(msgspec.json.encode(self._registry.specs())),
            jobs=list(self._runner.jobs),
        )
        await wire.write(frames.encode(hello))
        return await expect(wire, messages.Accepted)

    def _machine(self) -> str:
        """Differs between a disk and its clone, as machine-id does not."""
        hardware = sorted(
            address.address
            for addresses in psutil.net_if_addrs().values()
            for address in addresses
            # Virtual interfaces come and go, and have the "locally administered" bit.
            if address.family == psutil.AF_LINK and address.address[1:2].lower() in "048c"
        )
        return hashlib.sha256(f"{hardware}{self._device.paths.config}".encode()).hexdigest()[:32]

    def _link_up(self, route: Route, outbox: Outbox, accepted: messages.Accepted) -> None:
        log.info("Connected to %s as %s, by %s.", route.place, accepted.name, outbox.wire.transport)
        self._failures, self._heard_at = 0, self._device.clock()
        self.route, self.hub_version, self._device.outbox = route, accepted.version, outbox
        if accepted.addresses != self._addresses:
            self._addresses = accepted.addresses
            with contextlib.suppress(sqlite3.OperationalError):
                self._device.spool.remember(ADDRESSES_KEY, accepted.addresses)
        LinkStatus(accepted.name, route.place, outbox.wire.transport).save(self._device.paths)
        self._runner.link_changed(accepted.resume)
        self._pulse.link_up(accepted.time)
        self._device.report()

    async def _listen(self, wire: Wire, outbox: Outbox) -> None:
        while True:
            frame = await wire.receive()
            self._heard_at = self._device.clock()
            if frames.is_text(frame):
                self._on_message(frames.decode(frame), outbox)
            elif (job := self._runner.jobs.get((chunk := frames.decode_chunk(frame)).id)) and job.pipe:
                job.pipe.deliver(chunk)

    def _on_message(self, received: frames.Received, outbox: Outbox) -> None:
        match message := received.message:
            case messages.ToolRequest():
                if not is_id(received.id):
                    raise ProtocolError("The hub sent a job with a malformed id.")
                self._runner.take(received.id, message)
            case messages.ToolStored():
                self._runner.forget(message.request_ids)
            case messages.OutputAck():
                self._runner.shipper.acknowledged(message.size)
            case messages.ToolCancel():
                self._runner.cancel(message.request_id)
            case messages.ToolInput():
                if (job := self._runner.jobs.get(message.request_id)) and not job.inputs.full():
                    job.inputs.put_nowait(message.data)
            case messages.HeartbeatAck():
                self._pulse.acknowledged(message)
            case messages.Ping():
                outbox.send(messages.Pong())
            case messages.AuthFailed():
                raise Refused(message)

    async def _watch_for_silence(self, outbox: Outbox) -> None:
        while True:
            await asyncio.sleep(limits.PING_AFTER_S / 4)
            silence = self._device.clock() - self._heard_at
            if silence > limits.SILENCE_S:
                raise LinkClosed(f"The hub has been silent for {silence:.0f} s.")
            if silence > limits.PING_AFTER_S:
                outbox.send(messages.Ping())

    async def _watch_for_push(self) -> None:
        while True:
            await asyncio.sleep(limits.RETRY_PUSH_S)
            with contextlib.suppress(LinkClosed):
                (await reach(self._routes(), "push"))[1].abort()
                if not any(job.pipe for job in self._runner.unfinished):  # a change of link breaks pipes
                    break
        raise LinkClosed("WebSockets work again, so polling ends.")


async def _first_to_fail(tasks: Sequence[asyncio.Task[None]]) -> None:
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
