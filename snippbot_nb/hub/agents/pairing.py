"""The hub's side of pairing."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from snippbot_agent.protocol import frames
from snippbot_agent.protocol.errors import PairingFailed
from snippbot_agent.protocol.pairing import (
    WRONG_CODE,
    Identity,
    PairConfirm,
    PairDone,
    PairOffers,
    PairStart,
    make_offer,
)
from snippbot_agent.support.wire import Wire, expect

if TYPE_CHECKING:
    from snippbot_nb.hub.core import Core

# One thread of its own: a stream of attempts must not crowd out the threads that write output.
_arithmetic = ThreadPoolExecutor(1, "pairing")


async def pair(hub: "Core", wire: Wire, start: PairStart) -> PairDone:
    with hub.invites.attempt(start.selector) as invitations:
        made = await asyncio.get_running_loop().run_in_executor(
            _arithmetic,
            lambda: [make_offer(each.code, start.element, hub.certificate.pin) for each in invitations],
        )
        await wire.write(frames.encode(PairOffers([offer for offer, _ in made])))
        confirm = await expect(wire, PairConfirm)
        if not 0 <= confirm.offer < len(made):
            raise PairingFailed(WRONG_CODE)
        key = made[confirm.offer][1]
        name = key.open("name", confirm.sealed_name, str)
    device, token = hub.invites.redeem(invitations[confirm.offer], name)
    await hub.db.sync()
    logging.getLogger("snippbot").info("%s has paired.", device.name)
    return PairDone(key.seal("identity", Identity(device.id, device.name, token, hub.listeners.offered_addresses())))
