"""Turning a short code into a shared key with SPAKE2, without the code crossing the wire.

The agent sends PairStart. The hub answers with one offer for each open code, each sealing its pin under the key
that code would give. The agent opens one, checks the pin and confirms; only then does the hub issue a token.
"""

import re
import secrets
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from snippbot_agent.protocol.errors import InvalidInput, PairingFailed
from snippbot_agent.protocol.frames import Message, message
from snippbot_agent.protocol.limits import OPEN_CODES
from snippbot_agent.protocol.names import Short

_LONG_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_LOOKALIKES = str.maketrans("OIL", "011")
_LONG_LENGTH = 24
_SELECTOR_LENGTH = 4
_IDS = {"idA": b"snippbot-nb agent", "idB": b"snippbot-nb hub"}

WRONG_CODE = "The code is wrong, used or expired. Get a new one with hub.pair() and try again."


@message("pair_start")
class PairStart(Message):
    element: Annotated[bytes, Meta(max_length=64)]
    protocol: int
    selector: Short = ""  # the public head of a long code


class Offer(Struct):
    element: bytes
    sealed_pin: bytes


@message("pair_offers")
class PairOffers(Message):
    # Each offer is one guess at the code for a false hub, hence the bound.
    offers: Annotated[list[Offer], Meta(max_length=OPEN_CODES)]


@message("pair_confirm")
class PairConfirm(Message):
    offer: int
    sealed_name: bytes


@message("pair_done")
class PairDone(Message):
    sealed_identity: bytes


class Identity(Struct):
    device_id: str
    name: str
    token: str
    addresses: list[str]


def new_code(*, long: bool) -> str:
    if long:
        return "".join(secrets.choice(_LONG_ALPHABET) for _ in range(_LONG_LENGTH))
    return f"{secrets.randbelow(10**6):06d}"


def clean_code(typed: str) -> str:
    """The code as the hub made it, from the code as a person typed it."""
    code = re.sub(r"[\s.\-\u2010-\u2015'\"]", "", typed).upper().translate(_LOOKALIKES)
    if re.fullmatch(f"[0-9]{{6}}|[{_LONG_ALPHABET}]{{{_LONG_LENGTH}}}", code):
        return code
    raise InvalidInput(
        f"A pairing code has six digits, or {_LONG_LENGTH} letters and digits. Copy it again from hub.pair()."
    )


def selector_of(code: str) -> str:
    return code[:_SELECTOR_LENGTH] if len(code) == _LONG_LENGTH else ""


T = TypeVar("T")


class Key:
    """Seals each step's message. A step's name is its nonce, so each is used once for a key."""

    def __init__(self, secret: bytes) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

        self._cipher = ChaCha20Poly1305(secret)

    def seal(self, step: str, value: object) -> bytes:
        return self._cipher.encrypt(step.encode().ljust(12), msgspec.json.encode(value), None)

    def open(self, step: str, sealed: bytes, kind: type[T]) -> T:
        from cryptography.exceptions import InvalidTag

        try:
            return msgspec.json.decode(self._cipher.decrypt(step.encode().ljust(12), sealed, None), type=kind)
        except (InvalidTag, msgspec.DecodeError):
            raise PairingFailed(WRONG_CODE) from None


def _finish(side: object, element: bytes) -> Key:
    try:
        return Key(side.finish(element))  # type: ignore[attr-defined]
    except Exception:  # spake2 raises ValueError, AssertionError and its own kinds on a bad element
        raise PairingFailed("The peer's pairing message is malformed.") from None


def make_offer(code: str, agent_element: bytes, pin: str) -> tuple[Offer, Key]:
    from spake2 import SPAKE2_B

    side = SPAKE2_B(code.encode(), **_IDS)
    element = side.start()
    key = _finish(side, agent_element)
    return Offer(element, key.seal("pin", pin)), key


class AgentSide:
    def __init__(self, code: str) -> None:
        from spake2 import SPAKE2_A

        self._side = SPAKE2_A(code.encode(), **_IDS)
        self.element: bytes = self._side.start()

    def choose(self, offers: list[Offer]) -> tuple[int, Key, str]:
        """The index of the offer that was made with our code, its key, and the hub's pin."""
        state = self._side.serialize()
        for index, offer in enumerate(offers):
            key = _finish(self._side.from_serialized(state), offer.element)
            try:
                return index, key, key.open("pin", offer.sealed_pin, str)
            except PairingFailed:
                continue
        raise PairingFailed(WRONG_CODE)
