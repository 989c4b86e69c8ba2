"""The lines that an invitation offers to paste on a device."""

import hashlib
import shlex
from base64 import b64encode
from collections.abc import Sequence

from snippbot_agent.protocol.messages import DEVICE_SOCKET_PATHS
from snippbot_agent.protocol.releases import INSTALLER_PATH
from snippbot_agent.support.dial import split_address
from snippbot_agent.support.gateway import hub_url

_HOSTS_IN_A_LINE = 3


def invitation_lines(
    code: str, addresses: Sequence[str], certificate: bytes, public_url: str | None
) -> tuple[str, str]:
    """One for a device that has the agent, and one that installs it first."""
    if public_url:
        socket_url = hub_url(public_url).geturl() + DEVICE_SOCKET_PATHS[0]
        # With no redirect allowed, a proxy's login page is an error instead of a script.
        flags, source = ["--url", socket_url], ["-fsSL", "--max-redirs", "0", public_url + INSTALLER_PATH]
    else:
        # -k turns off only the check by authorities. curl still checks the pin, before it sends anything.
        pinned = ["-fsSk", "--pinnedpubkey", f"sha256//{_public_key_hash(certificate)}"]
        flags, source = direct_flags(addresses), [*pinned, f"https://{addresses[0]}{INSTALLER_PATH}"]
    # A pipeline's exit code is its last program's, and python3 with nothing to run would succeed.
    fetch = f"(curl {shlex.join(source)} || echo 'exit(1)')"
    return pairing_line(flags, code), f"{fetch} | SNIPPBOT_CODE={code} python3 -I - {shlex.join(flags)}"


def pairing_line(flags: Sequence[str], code: str) -> str:
    return f"snippbot-device pair {shlex.join(flags)} --code {code} && snippbot-device start"


def direct_flags(addresses: Sequence[str]) -> list[str]:
    hosts = ",".join(split_address(address, 0)[0] for address in addresses[:_HOSTS_IN_A_LINE])
    return ["--host", hosts, "--port", str(split_address(addresses[0], 0)[1])]


def _public_key_hash(certificate: bytes) -> str:
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    key = x509.load_der_x509_certificate(certificate).public_key()
    return b64encode(
        hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    ).decode()
