"""Sharing the hub."""

from snippbot_agent.protocol.tokens import CreateToken, ListTokens, RevokeToken, TokenRecord
from snippbot_nb.hub.service import Context, serves


@serves(CreateToken, needs="owner")
async def create_token(call: CreateToken, context: Context) -> str:
    hub = context.hub
    token = hub.access.create(call.name, read_only=call.read_only, pin=hub.certificate.pin)
    await hub.db.sync()
    return token


@serves(ListTokens, needs="owner")
async def list_tokens(call: ListTokens, context: Context) -> list[TokenRecord]:
    return context.hub.access.tokens()


@serves(RevokeToken, needs="owner")
async def revoke_token(call: RevokeToken, context: Context) -> None:
    hub = context.hub
    revoked = hub.access.revoke(call.name)
    hub.invites.close_all_of(revoked.name)
    try:
        await hub.db.sync()
    finally:  # last, so that it also catches a socket that was just opening
        for client in [client for client in hub.clients if client.caller == revoked]:
            client.outbox.close()
