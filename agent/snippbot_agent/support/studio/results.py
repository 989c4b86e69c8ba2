"""A job's result in the shape that a page shows: bounded, and all of it text or a plain picture."""

import asyncio
import json
import re
from typing import Any

import msgspec

from snippbot_agent.protocol.lifecycle import JobRecord
from snippbot_agent.protocol.limits import KIB
from snippbot_agent.protocol.studio import JobView, Sheet
from snippbot_agent.protocol.tables import shown_frame
from snippbot_agent.support.studio.excerpt import VALUE_BYTES, Excerpt, Read

TAIL_BYTES = 64 * KIB
_ROWS, _COLUMNS, _CELL_CHARACTERS = 200, 30, 300
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


async def view_of(record: JobRecord, read: Read, start: int, end: int) -> JobView:
    """The job as it stands now, with its log from `start` to `end`."""
    record = msgspec.structs.replace(record)  # or it could end during the read, with its last output left out
    excerpt = Excerpt(start, tail_bytes=TAIL_BYTES, attachment_bytes=VALUE_BYTES)
    await excerpt.read(read, end, ended=record.state == "completed")
    sheet = None
    if excerpt.data:
        sheet = await asyncio.to_thread(sheet_of, excerpt.data)
    elif excerpt.data_size:
        sheet = Sheet("text", [], note=f"It returned {excerpt.data_size:,} bytes, too much to show.")
    for attached, content in excerpt.frames:
        attached.table = await asyncio.to_thread(_frame_sheet, content)
    if excerpt.frames and record.command == "python" and sheet and sheet.kind == "text":
        sheet = None  # the last of those tables over again
    return JobView(record, excerpt.offset, excerpt.stdout, excerpt.stderr, sheet, excerpt.attachments)


def plain_text(output: bytes) -> str:
    """Without colours, and with each progress line as it last stood."""
    text = _ESCAPE_SEQUENCE.sub("", output.decode(errors="replace"))
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def sheet_of(data: bytes) -> Sheet:
    try:
        return _sheet(msgspec.json.decode(data))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return Sheet("text", [[_cut(data.decode(errors="replace"), TAIL_BYTES)]], note="This is not valid JSON.")


def _frame_sheet(content: bytes) -> Sheet | None:
    if not (frame := shown_frame(content)):
        return None
    lines = [(frame.index_name, frame.columns), *zip(frame.index[:_ROWS], frame.rows, strict=False)]
    columns, *rows = ([_cell(cell) for cell in [label, *cells[:_COLUMNS]]] for label, cells in lines)
    return Sheet("table", rows, columns, f"{frame.shape[0]:,} rows × {frame.shape[1]:,} columns")


def _sheet(value: Any) -> Sheet:
    if isinstance(value, dict) and value:
        fields = [[_cell(name), _cell(item, 10 * _CELL_CHARACTERS)] for name, item in list(value.items())[:_ROWS]]
        return Sheet("fields", fields, note=_left_out(len(value), _ROWS, "fields"))
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):
        names = list(dict.fromkeys(name for row in value[:_ROWS] for name in row))
        rows = [[_cell(row.get(name)) for name in names[:_COLUMNS]] for row in value[:_ROWS]]
        notes = [_left_out(len(value), _ROWS, "rows"), _left_out(len(names), _COLUMNS, "columns")]
        note = " ".join(filter(None, notes)) if value else "No rows."
        return Sheet("table", rows, [_cell(name) for name in names[:_COLUMNS]], note)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Sheet("text", [[_cut(text, TAIL_BYTES)]])


def _cell(value: Any, most: int = _CELL_CHARACTERS) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _cut(text, most)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _left_out(count: int, most: int, what: str) -> str:
    return f"These are the first {most} of {count:,} {what}." if count > most else ""
