"""Hubs, devices, fleets and invitations as HTML."""

import time
from collections.abc import Sequence

from snippbot_agent.protocol.calls import DeviceRecord
from snippbot_nb.client.invitation import Invitation
from snippbot_nb.client.reprs import markup
from snippbot_nb.client.reprs.board import format_duration

_MOST_DEVICES = 30
_GAUGES = {"CPU": "cpu_percent", "memory": "memory_percent", "disk": "disk_percent"}


def devices_card(title: str, records: Sequence[DeviceRecord]) -> str:
    if not records:
        hint = "No device is paired yet. hub.pair() or %remote pair gives a code for one."
        return markup.page(markup.row(markup.strong(title), markup.muted(hint)))
    count = f"{sum(record.online for record in records)} of {len(records)} online"
    rows = [
        [
            f"{_dot(record)} {markup.strong(record.name)}",
            markup.text(_presence(record)),
            markup.chips(record.tags),
            markup.text(_system(record)),
            *(_gauge(record, figure) for figure in _GAUGES.values()),
            markup.text(record.open_jobs or ""),
        ]
        for record in records[:_MOST_DEVICES]
    ]
    columns = ["device", "state", "tags", "system", *_GAUGES, "jobs"]
    more = f"… and {len(records) - len(rows):,} more; hub.devices() lists them all" if len(records) > len(rows) else ""
    heading = markup.row(markup.strong(title), markup.muted(count))
    return markup.page(heading, markup.table(columns, rows, right=range(4, len(columns))), markup.muted(more))


def device_card(record: DeviceRecord) -> str:
    name = f"{_dot(record)} {markup.strong(record.name)}"
    health = [
        f"{markup.muted(title)} {gauge}" for title, figure in _GAUGES.items() if (gauge := _gauge(record, figure))
    ]
    facts = [_system(record), record.agent_version and f"agent {record.agent_version}", record.conflict]
    return markup.page(
        markup.row(name, markup.muted(_presence(record)), markup.chips(record.tags)),
        markup.row(markup.text(" · ".join(filter(None, facts))), *health),
        markup.row(markup.muted(", ".join(record.capabilities))),
    )


def invitation_card(invitation: Invitation) -> str:
    until = f"{invitation.expires_at.astimezone():%Y-%m-%d %H:%M %Z}"
    if invitation.record.long:
        why = "It would still work from a saved notebook, so it is not shown. The line to paste is in .command."
        return markup.page(markup.row(markup.strong(f"A long pairing code, open until {until}")), markup.muted(why))
    digits = markup.text(f"{invitation.code[:3]} {invitation.code[3:]}")
    parts = [
        markup.row(
            f'<span style="font-size:28px;font-weight:600;letter-spacing:3px">{digits}</span>',
            markup.muted(f"pairs one device, until {until}"),
        ),
        markup.row("On the device, run:"),
        markup.code(invitation.command, to_copy=True),
    ]
    if invitation.install_command:
        parts += [
            markup.row("Or, if the agent is not installed there yet:", style="margin:8px 0 2px 0"),
            markup.code(invitation.install_command, to_copy=True),
        ]
    return markup.page(*parts)


def _dot(record: DeviceRecord) -> str:
    return markup.dot("bad" if record.blocked or record.conflict else "good" if record.online else "idle")


def _presence(record: DeviceRecord) -> str:
    if record.blocked or record.conflict:
        return "blocked" if record.blocked else "in conflict"
    if record.online:
        return "online, polling" if record.transport == "poll" else "online"
    away = format_duration(max(1, time.time() - record.last_seen)) if record.last_seen else None
    return f"offline for {away}" if away else "not started yet"


def _system(record: DeviceRecord) -> str:
    return f"{record.platform} {record.architecture}".strip()


def _gauge(record: DeviceRecord, figure: str) -> str:
    percent = record.figures.get(figure)
    if percent is None or not record.online:
        return ""
    return markup.toned("bad", f"{percent:.0f}%") if percent >= 90 else f"{percent:.0f}%"
