"""What ids, device names and tags may look like."""

import os
import re
import time
from typing import Annotated

from msgspec import Meta

from snippbot_agent.protocol.errors import InvalidInput

# An id names files on both sides, so nothing else is ever accepted as one.
_ID = re.compile(r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,63}\Z")
Id = Annotated[str, Meta(pattern=_ID.pattern)]
Short = Annotated[str, Meta(max_length=256)]

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,62}")


def new_id() -> str:
    """A unique id. Time comes first, which keeps the database's index compact."""
    return f"{time.time_ns() // 1_000_000:011x}{os.urandom(6).hex()}"


def is_id(text: str) -> bool:
    return bool(_ID.match(text))


def checked_name(name: str, what: str = "device name") -> str:
    name = name.strip()
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            f"{name!r} cannot be a {what}. Use up to 63 letters, digits, '.', '_' and '-', "
            "starting with a letter or digit."
        )
    if name.lower() == "all" and what == "device name":
        raise InvalidInput("'all' means every device, so it cannot name one. Choose another name.")
    return name


def name_from(text: str) -> str:
    """A valid device name close to `text`, such as a host name with spaces or accents."""
    import unicodedata

    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", plain).strip(".-")[:56]
    return name if name and name.lower() != "all" else "device"
