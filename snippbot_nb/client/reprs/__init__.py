"""How hubs, devices, jobs and results look in a notebook."""

from collections.abc import Sequence
from typing import Any

from snippbot_agent.protocol.errors import SnippbotError, some_of
from snippbot_nb.client.device import Device, Fleet
from snippbot_nb.client.hub import Hub
from snippbot_nb.client.invitation import Invitation
from snippbot_nb.client.job import FleetJobs, Job
from snippbot_nb.client.reprs import cards, markup
from snippbot_nb.client.reprs.board import Board
from snippbot_nb.client.reprs.drawing import Drawing
from snippbot_nb.client.result import FleetResults, Result

Work = Job | FleetJobs | Result | FleetResults


def mime_bundle(value: object) -> dict[str, Any]:
    try:
        html = _html(value)
    except SnippbotError:  # a device that was revoked since, say
        html = None
    return {"text/plain": repr(value), **({"text/html": html} if html else {})}


def jobs_in(work: Work) -> list[Job]:
    parts = work.values() if isinstance(work, FleetJobs | FleetResults) else [work]
    return [part.job if isinstance(part, Result) else part for part in parts]


def attach_hint(jobs: Sequence[Job]) -> str:
    """How to find these jobs from another kernel. Only a label finds a whole fleet's."""
    label = jobs[0].label
    if label:
        return f"%remote attach {label if label.replace('-', '_').isidentifier() else repr(label)}"
    return f"%remote attach {jobs[0].id}" if len(jobs) == 1 else "%remote jobs"


def started_message(jobs: Sequence[Job]) -> str:
    who = some_of([job.device for job in jobs])
    return f"Started {jobs[0].record.command} on {who}. `{attach_hint(jobs)}` shows how it is going."


def _html(value: object) -> str | None:
    match value:
        case Result() | FleetResults() if jobs := jobs_in(value):
            return Drawing(Board(jobs), final=True).html()
        case Job() | FleetJobs() if jobs := jobs_in(value):
            board = Board(jobs)
            hint = markup.muted(f"As it stood when this was shown. To see its output: .wait(), or {attach_hint(jobs)}")
            whole = board.done and all(job.feed.wants_log for job in jobs)
            return Drawing(board, final=whole).html() + ("" if whole else markup.page(hint))
        case Invitation():
            return cards.invitation_card(value)
        # With the hub away, asking it would hold up the cell.
        case Hub() if value.connection.outbox and not value.connection.closed:
            return cards.devices_card("Hub", value.device_records())
        case Device() if value.hub.connection.outbox:
            return cards.device_card(value.refresh()[0])
        case Fleet() if value.hub.connection.outbox:
            return cards.devices_card("Fleet", value.refresh())
    return None
