"""One agent's connection, by either transport: its login, then all that it says."""

import asyncio
import hmac
import logging
import secrets
import time
from typing import TYPE_CHECKING

import msgspec

from snippbot_agent import __version__
from snippbot_agent.protocol import frames, limits, messages
from snippbot_agent.protocol.errors import (
    LimitExceeded,
    LinkClosed,
    PermissionDenied,
    ProtocolError,
    SnippbotError,
    VersionMismatch,
)
from snippbot_agent.protocol.frames import Kind
from snippbot_agent.protocol.pairing import PairStart
from snippbot_agent.support.system import system
from snippbot_agent.support.wire import Outbox, Wire, expect
from snippbot_nb.hub.agents import presence, stock
from snippbot_nb.hub.agents.link import DeviceLink, hang_up
from snippbot_nb.hub.agents.pairing import pair
from snippbot_nb.hub.agents.stock import StockLink
from snippbot_nb.hub.catalog import Catalog, catalog_of, require_shallow
from snippbot_nb.hub.devices import Device
from snippbot_nb.hub.sockets import SocketWire

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core

log = logging.getLogger("snippbot")


class Revoked(PermissionDenied):
    """Tells the agent to give up for good."""


async def serve_agent(hub: "Core", wire: Wire, header_device: Device | None, *, on_local: bool) -> None:
    """`header_device` is the device whose token came with the request, which set the wire's size limit."""
    outbox = Outbox(wire)
    try:
        nonce = secrets.token_hex(16)
        async with asyncio.timeout(limits.LOGIN_S):
            await wire.write(frames.encode(messages.AuthChallenge(nonce, limits.PROTOCOL_VERSION)))
            first = frames.decode(await wire.receive()).message
            if not isinstance(first, PairStart | messages.AuthResponse):
                raise PermissionDenied("Log in or pair first.")
            if first.protocol:
                _require_our_protocol(first.protocol)
            if isinstance(first, PairStart):
                return await hang_up(outbox, await pair(hub, wire, first))
        if first.protocol:
            device = authenticate(hub, first, nonce)
            if device is not header_device or device.details.stock:
                raise PermissionDenied(f"The token must also travel in the {messages.TOKEN_HEADER} header.")
        elif not (on_local and isinstance(wire, SocketWire)):
            raise PermissionDenied("A stock agent connects only to the hub's --local listener, or a tunnel to it.")
        elif first.pairing_code:
            return await hang_up(outbox, await stock.pair(hub, first.pairing_code))
        elif (device := authenticate(hub, first, nonce)).details.stock:
            hub.listeners.strangers.admit(wire.request)
            wire.end_probation()
        else:
            raise PermissionDenied("This token is not a stock agent's. Pair it with a code from hub.pair(stock=True).")
        link = await _log_in(hub, device, outbox)
        try:
            await _listen(hub, device, link)
        except ProtocolError as error:
            log.warning("Dropping %s: %r", device.name, str(error))
            await hang_up(outbox, messages.AuthFailed(str(error)))
        finally:
            presence.go_offline(hub, device, link)
            if isinstance(link, StockLink):
                link.stop()
    except (LinkClosed, TimeoutError):
        pass
    except SnippbotError as error:
        await hang_up(outbox, messages.AuthFailed(str(error), revoked=isinstance(error, Revoked)))
    finally:
        outbox.close()


def authenticate(hub: "Core", response: messages.AuthResponse, nonce: str) -> Device:
    device = hub.devices.with_token(response.token)
    answer = messages.answer_to(nonce, response.token)
    if not device or not hmac.compare_digest(response.hmac.encode(), answer.encode()):
        raise PermissionDenied("The hub does not know this device's token. Pair it again.")
    if device.revoked:
        raise Revoked(presence.REVOKED)
    if device.details.blocked:
        raise PermissionDenied(presence.BLOCKED)
    return device


def _require_our_protocol(protocol: int) -> None:
    if protocol != limits.PROTOCOL_VERSION:
        raise VersionMismatch(
            f"The hub ({__version__}) speaks protocol {limits.PROTOCOL_VERSION} and this agent {protocol}. "
            f"Upgrade the {'hub' if protocol > limits.PROTOCOL_VERSION else 'agent'}."
        )


async def _log_in(hub: "Core", device: Device, outbox: Outbox) -> DeviceLink:
    token_hash = device.token_hash
    async with asyncio.timeout(3 * limits.LOGIN_S):
        await outbox.wire.write(frames.encode(messages.AuthOk(device.id)))
        link, hello, catalog = await _introduction(hub, device, outbox)
    if device.pace.charge(len(catalog.source)):
        raise LimitExceeded("This device has sent too much, or logged in too often. It may try again shortly.")
    await presence.refuse_clone(hub, device, link)
    details = device.details
    if device.revoked or details.blocked or device.token_hash != token_hash:
        raise PermissionDenied("This device lost its access while it was logging in.")
    hub.devices.set_catalog(device, catalog)
    details.platform, details.architecture = hello.platform, hello.architecture
    details.python_version, details.agent_version = hello.python_version, hello.version
    if isinstance(link, StockLink):
        link.start(hello)
    presence.go_online(hub, device, link, set(hello.jobs))
    return link


async def _introduction(hub: "Core", device: Device, outbox: Outbox) -> tuple[DeviceLink, messages.Advertise, Catalog]:
    if device.details.stock:
        link = StockLink(hub, device, outbox)
        return link, *link.introduction(await outbox.wire.receive())
    hello = await expect(outbox.wire, messages.Advertise)
    if not hello.run_id:
        raise ProtocolError("The login has no run_id.")
    return DeviceLink(outbox, hello.run_id, hello.machine, hello.clock), hello, catalog_of(bytes(hello.commands))


async def _listen(hub: "Core", device: Device, link: DeviceLink) -> None:
    while True:
        frame = await link.outbox.wire.receive()
        if device.link is not link:
            return await link.outbox.room()  # for the refusal that may be on its way out
        link.heard_at = system.clock()
        if isinstance(link, StockLink):
            asked = link.on_frame(frame)
        elif frames.is_text(frame):
            asked = _on_message(hub, device, link, frames.decode(frame).message)
        elif (chunk := frames.decode_chunk(frame)).kind is Kind.OUTPUT:
            asked = hub.jobs.reports.output(device, link, chunk, frame)
        else:
            asked = hub.jobs.pipes.from_device(device, link, chunk, frame)
        if not asked:
            if ahead_s := device.pace.charge(len(frame)):
                await asyncio.sleep(ahead_s)
            if link.outbox.queued_bytes > 256 * limits.MIB:
                raise ProtocolError("The device talks, but does not read.")


def _on_message(hub: "Core", device: Device, link: DeviceLink, message: frames.Message) -> bool:
    """Returns whether it moved a job forward."""
    match message:
        case messages.ToolResult():
            return hub.jobs.reports.result(device, message)
        case messages.ToolProgress():
            return hub.jobs.reports.progress(device, message)
        case messages.Heartbeat():
            link.saw_clock(message.clock)
            taken = hub.metrics.record(device, message)
            link.send(messages.HeartbeatAck(time.time(), message.backlog, refused=not taken))
        case messages.Ping():
            link.send(messages.Pong())
        case messages.Facts():
            facts = device.details.facts | message.facts
            require_shallow(facts, "A fact")
            if facts != device.details.facts and len(msgspec.json.encode(facts)) <= limits.FACTS_BYTES:
                device.details.facts = facts
                hub.devices.save(device)
        case messages.Goodbye():
            presence.go_offline(hub, device, link, expected_back=message.restarting)
    return False
