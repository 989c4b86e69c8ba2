"""The hub's own certificate. Devices know the hub by its hash, so it is made once and kept."""

import ssl
from datetime import UTC, datetime
from pathlib import Path

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.support.files import write_private
from snippbot_agent.support.tls import pin_of


class Certificate:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            write_private(path, _new_key_and_certificate())
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.num_tickets = 0  # nobody resumes a session, and tickets cost time at each login
        try:
            self.context.load_cert_chain(path)
            pem = path.read_text()
            self.der = ssl.PEM_cert_to_DER_cert(pem[pem.index(ssl.PEM_HEADER) :])
        except (ssl.SSLError, ValueError):
            raise SnippbotError(
                f"{path} is damaged. Restore it from a backup, or delete it and pair every device again."
            ) from None
        self.pin = pin_of(self.der)


def _new_key_and_certificate() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "snippbot-nb hub")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(1970, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, tzinfo=UTC),
    ).sign(key, hashes.SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + certificate.public_bytes(Encoding.PEM)
