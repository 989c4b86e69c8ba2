"""Inviting devices."""

import asyncio
import time

from snippbot_agent.protocol.calls import AwaitInvite, CloseInvite, DeviceRecord, Invite, InviteRecord
from snippbot_nb.hub.invitation_lines import direct_flags, invitation_lines, pairing_line
from snippbot_nb.hub.service import Context, serves


@serves(Invite, needs="write")
async def invite(call: Invite, context: Context) -> InviteRecord:
    hub = context.hub
    if not call.stock:
        await hub.listeners.open_tls()
    invitation, settings = hub.invites.create(call, context.caller.name), hub.listeners.settings
    if call.stock:  # it sends the code and its token in clear, so it stays on loopback
        addresses = [settings.local or ""]
        lines = pairing_line(direct_flags(addresses), invitation.code), ""
    else:
        addresses = hub.listeners.addresses()
        lines = invitation_lines(invitation.code, addresses, hub.certificate.der, settings.public_url)
    await hub.db.commit()
    return InviteRecord(
        invitation.id, invitation.code, invitation.long, call.uses, invitation.expires_at, addresses, *lines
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
