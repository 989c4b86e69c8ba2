"""What the capture commands give."""

import msgspec


class FramePart(msgspec.Struct, array_like=True):
    """On the pipe of a `watch_screen` job. The viewer answers each last part with an empty message."""

    jpeg: bytes
    last: bool
    note: str = ""  # why there is no picture for now


class PageContent(msgspec.Struct):
    """The result of `browser_navigate`."""

    url: str
    status: int | None
    title: str
    text: str
