"""A DataFrame for display, as a Python job attaches it. `worker/display.py` writes it."""

import msgspec

TABLE_TYPE = "application/vnd.snippbot.table+json"


class ShownFrame(msgspec.Struct):
    """Cut short and turned into text on the device."""

    columns: list[str]
    index: list[str]
    index_name: str
    rows: list[list[str]]
    shape: tuple[int, int]


def shown_frame(content: bytes) -> ShownFrame | None:
    """None if the device sent something malformed."""
    try:
        return msgspec.json.decode(content, type=ShownFrame)
    except (ValueError, RecursionError):
        return None
