"""TLS contexts for a hub that is known by its certificate's hash (its pin), not by a name or a date."""

import hashlib
import ssl
from collections.abc import Callable
from functools import cache


class WrongHub(ssl.SSLError):
    def __str__(self) -> str:
        return "its certificate is not that of the paired hub, so nothing was sent to it"


def pin_of(certificate_der: bytes) -> str:
    return hashlib.sha256(certificate_der).hexdigest()


def checking_context(accept: Callable[[str], bool]) -> ssl.SSLContext:
    """A context whose handshake fails, before any data is sent, unless `accept` takes the peer's pin."""

    def check(peer: ssl.SSLObject | ssl.SSLSocket) -> None:
        if not accept(pin_of(peer.getpeercert(binary_form=True) or b"")):
            raise WrongHub

    class CheckedObject(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            check(self)

    class CheckedSocket(ssl.SSLSocket):
        def do_handshake(self, block: bool = False) -> None:
            super().do_handshake(block)
            check(self)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.sslobject_class = CheckedObject
    context.sslsocket_class = CheckedSocket
    return context


@cache
def pinned_context(pin: str) -> ssl.SSLContext:
    return checking_context(lambda seen: seen == pin)


@cache
def public_context() -> ssl.SSLContext:
    """For a tunnel or proxy, whose certificate the system's authorities vouch for."""
    return ssl.create_default_context()
