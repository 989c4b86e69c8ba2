"""What a saved notebook shows in the panel's place: plain tables, text and pictures, which need no trust."""

from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape

from snippbot_agent.protocol.schema import CommandSpec
from snippbot_agent.protocol.studio import DevicePage, JobView, Tail
from snippbot_agent.support.studio.results import plain_text

MOST_DEVICES = 10
MOST_JOBS = 5
_MOST_ROWS = 20
_TAIL_BYTES = 4000


@dataclass
class Still:
    title: str
    introduction: str  # HTML
    views: list[JobView] = field(default_factory=list)
    sent: int = 0  # how many jobs those stand for

    def bundle(self) -> dict[str, str]:
        more = f"<p>And {self.sent - len(self.views):,} more.</p>" if self.sent > len(self.views) else ""
        html = (
            f'<div class="snb-still"><p><b>{escape(self.title)}</b>, as it last stood. Run the cell to use it.</p>'
            f"{self.introduction}{''.join(map(_result, self.views))}{more}</div>"
        )
        return {"text/html": html, "text/plain": "It needs a notebook with widgets."}


def device_table(page: DevicePage) -> str:
    rows = [
        (device.name, "online" if device.online else "offline", ", ".join(device.tags), device.platform)
        for device in page.devices
    ]
    return f"<p>{page.online:,} of {page.paired:,} devices online.</p>" + _table(
        ["device", "state", "tags", "platform"], rows
    )


def argument_table(spec: CommandSpec) -> str:
    rows = [(name, schema.description) for name, schema in spec.parameters.properties.items()]
    return f"<p>{escape(spec.description)}</p>" + _table(["argument", "meaning"], rows)


def _result(view: JobView) -> str:
    job, outcome = view.job, view.job.outcome
    ending: list[str] = [outcome.status if outcome else job.state]
    if outcome and outcome.exit_code is not None:
        ending.append(f"exit code {outcome.exit_code}")
    if outcome and outcome.duration is not None:
        ending.append(f"{outcome.duration:.3f} s")
    parts = [f"<p><b>{escape(job.command)}</b> on <b>{escape(job.device)}</b>: {', '.join(ending)}</p>"]
    parts += [_output(tail) for tail in (view.stdout, view.stderr) if tail.size]
    for sheet in filter(None, [view.data, *(each.table for each in view.attachments)]):
        parts.append(_table(sheet.columns, sheet.rows[:_MOST_ROWS] + [["…"]] * (len(sheet.rows) > _MOST_ROWS)))
    parts += [
        f'<img alt="A picture from the device" src="data:{escape(each.media_type)};base64,'
        f'{b64encode(each.picture).decode()}">'
        for each in view.attachments
        if each.picture
    ]
    return "".join(parts)


def _output(tail: Tail) -> str:
    return f"<pre>{'…' * (tail.size > _TAIL_BYTES)}{escape(plain_text(tail.data[-_TAIL_BYTES:]))}</pre>"


def _table(columns: list[str], rows: Iterable[Iterable[str]]) -> str:
    def row(cells: Iterable[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row(cells, "td") for cells in rows)
    return body and f"<table><thead>{row(columns, 'th')}</thead><tbody>{body}</tbody></table>"
