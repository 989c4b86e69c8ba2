"""A DataFrame for display, as a Python job attaches it. `worker/display.py` writes it."""

from msgspec import Struct

TABLE_TYPE = "application/vnd.snippbot.table+json"


class ShownFrame(Struct):
    """Cut short and turned into text on the device."""

    columns: list[str]
    index: list[str]
    index_name: str
    rows: list[list[str]]
    shape: tuple[int, int]
