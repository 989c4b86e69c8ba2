"""The URL and headers of a tunnel or proxy in front of the hub, as people type them."""

import re
from collections.abc import Iterable
from urllib.parse import SplitResult, urlsplit

from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.messages import DEVICE_SOCKET_PATHS

_SOCKET_SCHEMES = {"ws": "ws", "http": "ws", "wss": "wss", "https": "wss"}
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OURS = re.compile(r"host|connection|upgrade|origin|content-.*|user-agent|sec-websocket-.*|snippbot-.*", re.IGNORECASE)


def hub_url(typed: str) -> SplitResult:
    """With the scheme ws or wss, and a path that ends where the hub's own paths begin."""
    typed = typed.strip()
    try:
        url = urlsplit(typed if "://" in typed else f"wss://{typed}")
        scheme = _SOCKET_SCHEMES[url.scheme]
        if not url.hostname or url.port == 0 or not re.fullmatch(r"[!-~]+", typed):
            raise ValueError
    except (KeyError, ValueError):
        raise InvalidInput(
            "The hub's URL must look like https://hub.example.com or wss://hub.example.com/device/ws."
        ) from None
    if "@" in url.netloc:
        raise InvalidInput("Leave the user name and password out of the URL. Send them in an Authorization header.")
    path = url.path.rstrip("/")
    for end in DEVICE_SOCKET_PATHS:
        path = path.removesuffix(end)
    return url._replace(scheme=scheme, path=path, fragment="")


def checked_header(name: str, value: str) -> tuple[str, str]:
    """The errors never quote the value, which is usually a secret."""
    name, value = name.strip(), value.strip()
    if not _NAME.fullmatch(name):
        raise InvalidInput("A header's name holds letters, digits and '-', as in Authorization or X-Api-Key.")
    if _OURS.fullmatch(name):
        raise InvalidInput(f"The header {name} is set by snippbot-nb itself. Leave it out.")
    if not re.fullmatch(r"[ -~]+", value):
        raise InvalidInput(f"The value of {name} must be one line of plain ASCII, and not empty. Copy it again.")
    return name, value


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Lines of `Name: value`."""
    return dict(checked_header(*line.partition(":")[::2]) for line in lines if line.strip())
