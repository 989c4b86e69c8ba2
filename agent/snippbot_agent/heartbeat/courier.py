"""Getting each heartbeat to the hub.

A beat is kept until the hub has surely stored it, and is sent again, with the same time, if that is in doubt.
The hub drops repeats. On a sound link nothing touches the disk.
"""

from collections import deque
from dataclasses import dataclass

from snippbot_agent.device import DeviceContext
from snippbot_agent.heartbeat.backlog import Backlog, Taken, boot_id
from snippbot_agent.heartbeat.figures import Figures
from snippbot_agent.protocol.messages import Beat, Heartbeat, HeartbeatAck
from snippbot_agent.protocol.metrics import SETTLED_AFTER_S
from snippbot_agent.support.system import system

_OVERDUE_S = 2.0


@dataclass
class _Sent:
    at: float
    beat: Taken | None = None  # a live beat, while it is not in the backlog
    through_row: int = 0  # for a piece of the backlog
    answered_at: float = 0


class Courier:
    def __init__(self, device: DeviceContext, interval_s: float) -> None:
        self.interval_s = interval_s
        self.latency_ms: float | None = None
        self._device = device
        self._backlog = Backlog(device.spool, boot_id(device.run_id))
        self._hub_time_at_boot: float | None = None
        self._unanswered: deque[_Sent] = deque()  # the hub answers each message, in order
        self._unsettled: deque[_Sent] = deque()
        self._taken_row = 0  # how much of the backlog the hub has taken on this link

    def link_up(self, hub_time: float) -> None:
        first = self._hub_time_at_boot is None
        self._hub_time_at_boot = hub_time - system.clock()
        if first:
            self._backlog.date(self._hub_time_at_boot)

    def link_down(self) -> None:
        for sent in (*self._unsettled, *self._unanswered):
            self._spool(sent)
        self._unsettled.clear()
        self._unanswered.clear()
        self._taken_row, self.latency_ms = 0, None

    def send(self, clock: float, figures: Figures) -> None:
        at = None if self._hub_time_at_boot is None else max(0, round(self._hub_time_at_boot + clock, 3))
        beat = Taken(clock, at, figures)
        if at is None or not self._device.outbox:
            self._backlog.add(beat, self.interval_s)
            return
        for sent in self._unanswered:
            if sent.at < clock - _OVERDUE_S:  # the link may have gone silent
                self._spool(sent)
                self.latency_ms = None
        self._unanswered.append(_Sent(system.clock(), beat))
        self._device.outbox.send(Heartbeat([Beat(at, figures)], self._device.clock()))

    def acknowledged(self, ack: HeartbeatAck) -> None:
        if not self._unanswered or self._hub_time_at_boot is None:
            return
        sent = self._unanswered.popleft()
        sent.answered_at = system.clock()
        # The hub read its clock between our two readings. An answer that was held up thus misleads no one.
        self._hub_time_at_boot = min(max(self._hub_time_at_boot, ack.time - sent.answered_at), ack.time - sent.at)
        if not sent.through_row:
            self.latency_ms = round((sent.answered_at - sent.at) * 1000, 1)
        if ack.refused:
            self._spool(sent)
            return
        self._taken_row = max(self._taken_row, sent.through_row)
        self._unsettled.append(sent)
        while self._unsettled[0].answered_at < sent.at - SETTLED_AFTER_S:
            if (row := self._unsettled.popleft().through_row) and self._backlog.forget(row):
                self._taken_row = 0
        self._send_backlog()

    def _send_backlog(self) -> None:
        if self._device.outbox and not any(sent.through_row for sent in self._unanswered):
            beats, row = self._backlog.after(self._taken_row)
            if beats:
                self._unanswered.append(_Sent(system.clock(), through_row=row))
                self._device.outbox.send(Heartbeat(beats, self._device.clock(), backlog=True))

    def _spool(self, sent: _Sent) -> None:
        if sent.beat:
            self._backlog.add(sent.beat, self.interval_s)
            sent.beat = None
