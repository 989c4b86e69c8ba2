"""Inviting devices."""

import asyncio
import time

from snippbot_agent.protocol.calls import AwaitInvite, CloseInvite, DeviceRecord, Invite, InviteRecord
from snippbot_agent.support.dial import split_address
from snippbot_nb.hub.service import Context, serves

_HOSTS_IN_A_LINE = 3


@serves(Invite, needs="write")
async def invite(call: Invite, context: Context) -> InviteRecord:
    hub = context.hub
    await hub.listeners.open_tls()
    invitation = hub.invites.create(call)
    addresses = hub.listeners.addresses()
    hosts = ",".join(split_address(address, 0)[0] for address in addresses[:_HOSTS_IN_A_LINE])
    where = f"--host {hosts} --port {split_address(addresses[0], 0)[1]}"
    command = f"snippbot-device pair {where} --code {invitation.code} && snippbot-device start"
    await hub.db.commit()
    return InviteRecord(
        invitation.id, invitation.code, invitation.long, call.uses, invitation.expires_at, addresses, command
    )


@serves(AwaitInvite, needs="write")
async def await_invite(call: AwaitInvite, context: Context) -> DeviceRecord:
    device = await context.hub.invites.wait(call.invite_id, call.nth)
    # The pasted line starts the agent next; a device that is ready to use is the better answer.
    while not device.link and time.time() < device.expected_until:
        await asyncio.sleep(0.02)
    return device.record()


@serves(CloseInvite, needs="write")
async def close_invite(call: CloseInvite, context: Context) -> None:
    context.hub.invites.close(call.invite_id)
    await context.hub.db.sync()
