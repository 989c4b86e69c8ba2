"""The agent's side of pairing."""

import asyncio
import socket
from collections.abc import Sequence

from snippbot_agent.config import Config, update_config
from snippbot_agent.jobs.spool import Spool
from snippbot_agent.link.routes import direct_route, reach, tunnel_route
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol import frames, limits, pairing
from snippbot_agent.protocol.errors import InvalidInput, PairingFailed
from snippbot_agent.protocol.pairing import Identity, PairConfirm, PairDone, PairOffers, PairStart
from snippbot_agent.support.dial import join_address, split_address
from snippbot_agent.support.files import private_folder, write_private
from snippbot_agent.support.tls import checking_context
from snippbot_agent.support.wire import Refused, Wire, expect

ADDRESSES_KEY = "hub_addresses"


async def pair(paths: AgentPaths, config: Config, typed_code: str, addresses: Sequence[str] = ()) -> Identity:
    """Pair over the first of `addresses` that answers, or else over `daemon_url`, and save the result."""
    code = pairing.clean_code(typed_code)
    seen_pins = {address: set[str]() for address in addresses}
    routes = [
        direct_route(address, checking_context(lambda pin, seen=seen: not seen.add(pin)), {})  # type: ignore[misc]
        for address, seen in seen_pins.items()
    ] or [tunnel_route(config, {})]
    # Find out that nothing can be saved before the code is spent.
    private_folder(paths.folder)
    Spool(paths.spool).close()

    route, wire, _ = await reach(routes, config.transport)
    name = config.device_name or socket.gethostname().partition(".")[0]
    try:
        async with asyncio.timeout(3 * limits.LOGIN_S):
            identity, pin = await _exchange(wire, code, name, seen_pins.get(route.place))
    except Refused as refusal:
        raise PairingFailed(str(refusal)) from None
    except TimeoutError:
        raise PairingFailed(f"The hub at {route.place} stopped answering. Try again.") from None
    finally:
        wire.abort()

    where: dict[str, object] = {"daemon_url": None, "insecure": None}
    if not addresses:
        where = {"daemon_url": config.daemon_url, "insecure": config.insecure or None}
    # After a tunnel too, so that `configure --local` has somewhere to go.
    if direct := [route.place] if addresses else identity.addresses:
        where["daemon_host"], where["daemon_ws_port"] = split_address(direct[0], limits.DEFAULT_PORT)
    if config.is_stock:  # its token is good for another hub, and exists nowhere else
        write_private(paths.config.with_name(f"{paths.config.name}.stock"), paths.config.read_bytes())
    update_config(
        paths.config,
        **where,
        device_name=identity.name,
        device_id=identity.device_id,
        device_token=identity.token,
        hub_pin=pin,
    )
    spool = Spool(paths.spool)
    spool.remember(ADDRESSES_KEY, identity.addresses)
    spool.close()
    return identity


def addresses_from(hosts: Sequence[str], port: int) -> list[str]:
    """HOST:PORT for each host in `hosts`, whose items may be lists with commas and may carry their own port."""
    typed = [host for listed in hosts for host in listed.split(",") if host.strip()]
    if any("://" in host for host in typed):
        raise InvalidInput("--host takes a name or an address. For the URL of a tunnel or proxy, use --url.")
    return list(dict.fromkeys(join_address(*split_address(host, port)) for host in typed))


async def _exchange(wire: Wire, code: str, name: str, seen_pins: set[str] | None) -> tuple[Identity, str]:
    side = pairing.AgentSide(code)
    await wire.write(frames.encode(PairStart(side.element, limits.PROTOCOL_VERSION, pairing.selector_of(code))))
    index, key, pin = side.choose((await expect(wire, PairOffers)).offers)
    if seen_pins is not None and seen_pins != {pin}:
        raise PairingFailed(
            "Something between this device and the hub shows its own certificate, so pairing was stopped. "
            "If that is a tunnel or proxy that you trust, pair with --url instead."
        )
    await wire.write(frames.encode(PairConfirm(index, key.seal("name", name))))
    return key.open("identity", (await expect(wire, PairDone)).sealed_identity, Identity), pin
