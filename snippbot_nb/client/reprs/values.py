"""What commands return: data as tables, and pictures. Nothing from a device is ever taken as markup."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.protocol.log import Attachment
from snippbot_agent.protocol.tables import TABLE_TYPE, shown_frame
from snippbot_nb.client.reprs import markup
from snippbot_nb.client.reprs.screen import clean
from snippbot_nb.client.result import Result, is_table

_MOST_ROWS = 60
_MOST_COLUMNS = 40
_CELL_CHARACTERS = 120
_TEXT_CHARACTERS = 20_000
_PICTURE_BYTES = 6 * MIB  # as base64, under what Jupyter's proxy carries in one message
_NUMBER = re.compile(r"|-?\d+(\.\d*)?(e[-+]?\d+)?|NaN|<NA>|\.\.\.")
_SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}


@dataclass
class Table:
    columns: list[str]  # none for a list of names and values
    rows: list[list[Any]]
    omission: str = ""

    def html(self) -> str:
        cells = [[markup.text(_cell(value)) for value in row] for row in self.rows]
        if not self.columns:
            cells = [[markup.muted(_cell(row[0])), drawn[1]] for row, drawn in zip(self.rows, cells, strict=True)]
        return markup.table(self.columns, cells, self._numeric()) + markup.muted(self.omission)

    def text(self) -> str:
        rows = [[_cell(value) for value in row] for row in [self.columns, *self.rows] if row]
        widths, numeric = [max(map(len, column)) for column in zip(*rows, strict=True)], self._numeric()
        lines = [
            "  ".join((cell.rjust if at in numeric else cell.ljust)(widths[at]) for at, cell in enumerate(row)).rstrip()
            for row in rows
        ]
        return "\n".join(filter(None, [*lines, self.omission]))

    def _numeric(self) -> list[int]:
        return [at for at in range(len(self.columns)) if all(_NUMBER.fullmatch(_cell(row[at])) for row in self.rows)]


@dataclass
class Text:
    content: str

    def html(self) -> str:
        return markup.code(self.text())

    def text(self) -> str:
        return clean(_shorten(self.content, _TEXT_CHARACTERS), colour=False)


@dataclass
class Picture:
    attachment: Attachment
    caption: str

    def html(self) -> str:
        source = f"data:{self.attachment.media_type};base64,{b64encode(self.attachment.content).decode()}"
        image = f'<img src="{source}" alt="{markup.text(self.text())}" style="max-width:100%;margin:4px 0">'
        return markup.row(markup.strong(self.caption)) * bool(self.caption) + markup.row(image)

    def text(self) -> str:
        return f"[{self.caption}{': ' * bool(self.caption)}{_describe(self.attachment)}]"


Value = Table | Text | Picture


def values_of(results: Sequence[Result], *, fleet: bool) -> list[Value]:
    return [*_data(results, fleet), *_attachments(results, fleet)]


def _data(results: Sequence[Result], fleet: bool) -> Iterator[Value]:
    by_device = {}
    for result in results:
        try:
            if result.data is not None and not (isinstance(result.data, str) and _has_frame(result)):
                by_device[result.device] = result.data
        except InvalidInput as error:
            yield Text(str(error))
    if fleet and by_device:
        rows = [(device, row) for device, data in by_device.items() for row in _as_rows(data)]
        yield _table([row for _, row in rows], [device for device, _ in rows])
    elif by_device:
        yield from _one_value(*by_device.values())


def _one_value(data: Any) -> Iterator[Value]:
    if is_table(data):
        yield _table(data)
    elif isinstance(data, dict) and data:
        fields = list(islice(data.items(), _MOST_ROWS))
        nested = [(name, value) for name, value in fields if value and is_table(value)][:3]
        if flat := [[name, value] for name, value in fields if name not in dict(nested)]:
            yield Table([], flat, _omission(len(data) - len(fields), "field"))
        yield from (_table(value) for _, value in nested)
    else:
        yield Text(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False))


def _as_rows(data: Any) -> list[dict[str, Any]]:
    return data if is_table(data) else [data if isinstance(data, dict) else {"data": data}]


def _table(rows: list[dict[str, Any]], devices: Sequence[str] = ()) -> Value:
    shown = rows[:_MOST_ROWS]
    names = list(dict.fromkeys(name for row in shown for name in row))
    if not names:
        return Text("(no rows)")
    columns = names[:_MOST_COLUMNS]
    cells = [[*devices[number : number + 1], *map(row.get, columns)] for number, row in enumerate(shown)]
    omission = _omission(len(rows) - len(shown), "row") or _omission(len(names) - len(columns), "column")
    return Table(["device"] * bool(devices) + [_cell(name) for name in columns], cells, omission)


def _attachments(results: Sequence[Result], fleet: bool) -> Iterator[Value]:
    room, others = _PICTURE_BYTES, []
    for result in results:
        for attachment in result.attachments:
            signature = _SIGNATURES.get(attachment.media_type)
            if signature and attachment.content.startswith(signature) and len(attachment.content) <= room:
                room -= max(len(attachment.content), _PICTURE_BYTES // 100)
                yield Picture(attachment, result.device if fleet else "")
            elif room > 0 and (frame := _frame(attachment, result.device if fleet else "")):
                room -= _PICTURE_BYTES // 100
                yield frame
            else:
                others.append(attachment)
    if others:
        listed = "; ".join(map(_describe, others[:3])) + (f"; and {len(others) - 3} more" if len(others) > 3 else "")
        yield Text(f"Not shown, but in the result's .attachments: {listed}")


def _has_frame(result: Result) -> bool:
    return any(attachment.media_type == TABLE_TYPE for attachment in result.attachments)


def _frame(attachment: Attachment, device: str) -> Table | None:
    if attachment.media_type != TABLE_TYPE or not (frame := shown_frame(attachment.content)):
        return None
    if len(frame.index) != len(frame.rows) or any(len(row) != len(frame.columns) for row in frame.rows):
        return None
    rows = [[label, *row[:_MOST_COLUMNS]] for label, row in islice(zip(frame.index, frame.rows, strict=True), 100)]
    size = f"{frame.shape[0]:,} rows × {frame.shape[1]:,} columns{f' from {device}' * bool(device)}"
    return Table([_cell(name) for name in [frame.index_name, *frame.columns[:_MOST_COLUMNS]]], rows, size)


def _describe(attachment: Attachment) -> str:
    return f"{_cell(attachment.media_type)}, {len(attachment.content):,} bytes"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        words = f"{value:.6g}" if abs(value) < 1e5 else f"{value:.15g}"
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        words = ", ".join(value)
    elif isinstance(value, list | dict):
        words = json.dumps(value, ensure_ascii=False)
    else:
        words = "" if value is None else str(value)
    return " ".join(clean(_shorten(words, _CELL_CHARACTERS), colour=False).split("\n"))


def _shorten(words: str, most: int) -> str:
    # JSON can carry half a surrogate pair, which no notebook could then be saved with.
    return (words[:most] + "…" * (len(words) > most)).encode(errors="replace").decode()


def _omission(count: int, what: str) -> str:
    return f"… {count:,} more {what}{'s' * (count > 1)}, kept in the result" if count else ""
