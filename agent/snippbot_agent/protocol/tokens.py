"""Tokens that let other people and programs use a hub, and the calls that manage them."""

import re
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode

from msgspec import Struct

from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.frames import Message, message
from snippbot_agent.protocol.names import Short

_TOKEN = re.compile(r"snb_[\w-]{32}\.([\w-]{43})", re.ASCII)


def new_token(pin: str) -> str:
    """A secret, then the hub's pin, so that its holder can tell the hub from an impostor."""
    return f"snb_{secrets.token_urlsafe(24)}.{urlsafe_b64encode(bytes.fromhex(pin)).decode().rstrip('=')}"


def pin_in(token: str) -> str:
    if not (whole := _TOKEN.fullmatch(token)):
        raise InvalidInput(
            "That is not a whole token, which starts with snb_ and has 80 characters. "
            "Copy it again, or ask the hub's owner for one from `snippbot-nb token create NAME`."
        )
    return urlsafe_b64decode(f"{whole[1]}=").hex()


class TokenRecord(Struct):
    name: str
    read_only: bool
    created_at: float


@message("create_token")
class CreateToken(Message):
    """Replies with the token, which the hub does not keep."""

    name: Short
    read_only: bool = False


@message("list_tokens")
class ListTokens(Message):
    """Replies with list[TokenRecord]."""


@message("revoke_token")
class RevokeToken(Message):
    name: Short
