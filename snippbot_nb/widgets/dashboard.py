"""Live charts of heartbeats. The page is sent only the points that it lacks."""

import asyncio
import contextlib
import itertools
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import traitlets

from snippbot_agent.protocol.calls import DeviceRecord, ListDevices
from snippbot_agent.protocol.errors import InvalidInput, LinkClosed
from snippbot_agent.protocol.metrics import FIGURES, QueryMetrics
from snippbot_nb.client import loop
from snippbot_nb.client.errors import HubUnavailable
from snippbot_nb.client.features.metrics import Columns, figure_names
from snippbot_nb.client.selection import Selection, selector
from snippbot_nb.client.times import Duration, seconds
from snippbot_nb.widgets.dashboard_grid import Grid, colour_of, label_of
from snippbot_nb.widgets.dashboard_picture import picture
from snippbot_nb.widgets.live_view import LiveView, script

if TYPE_CHECKING:
    from snippbot_nb.client.hub import Hub

MOST_DEVICES = 500
MOST_CHARTS = 24
_PREFERRED = ("gpu_percent", "temperature_c", "net_received_bytes_per_s", "load_1m")
_WINDOWS_S = (60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400)
_LATE_S = 10  # how late a beat may be, and still show at once
# In rounds. The whole window is read again for what a device spooled while it was away.
_LIST_EVERY, _WHOLE_EVERY = 5, 30


def _text(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


class Dashboard(LiveView):
    _esm = "\n".join([_text("vendor/uplot/uPlot.iife.min.js"), _text("dashboard_chart.js"), script("dashboard.js")])
    _css = "\n".join(map(_text, ["vendor/uplot/uPlot.min.css", "live_view.css", "dashboard.css"]))
    _layout_of_page = traitlets.Dict().tag(sync=True)

    def __init__(self, hub: "Hub", target: str | None, figures: list[str] | None, window_s: float) -> None:
        self._hub, self._target = hub, target
        self._figures, self._window_s = figures, window_s
        self._windows_s = sorted({*_WINDOWS_S, window_s})
        self._records: list[DeviceRecord] = []
        self._device_count = 0
        self._grid = Grid([], [], window_s, 0)
        self._page_is_blank = True
        self._wake = asyncio.Event()
        # Now, so that a wrong argument raises, and so that a notebook run without a page gets a picture.
        loop.run(self._read(relist=True, whole=True))
        super().__init__("Heartbeats")
        self._layout_of_page = self._describe()

    async def stream(self) -> None:
        for number in itertools.count():
            self._wake.clear()
            try:
                relist = number % (_LIST_EVERY if self._device_count <= MOST_DEVICES else _WHOLE_EVERY) == 0
                self._show(await self._read(relist=relist, whole=number % _WHOLE_EVERY == 0))
            except (HubUnavailable, LinkClosed):
                if self._hub.connection.closed:
                    raise
                self.state = "away"
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(self._grid.step_s, 10)):
                    await self._wake.wait()

    def handle(self, content: dict[str, Any]) -> None:
        if "figures" in content:
            self._figures = content["figures"][-MOST_CHARTS:]
        self._window_s = content.get("window", self._window_s)
        if content.keys() & {"figures", "window"}:
            self._go()
        elif content.get("blank"):
            self._page_is_blank = True
            self._send_points(b"")
        self._wake.set()
        super().handle(content)

    def still(self) -> str:
        grid = self._grid
        if not grid.devices or not grid.figures:
            return "Heartbeats: nothing to show."
        alt = escape(f"Charts of {', '.join(label_of(figure).title for figure in grid.figures)}")
        return f'<img alt="{alt}" width="900" src="data:image/png;base64,{b64encode(picture(grid)).decode()}">'

    async def _read(self, *, relist: bool, whole: bool) -> bytes:
        connection, grid = self._hub.connection, self._grid
        if relist:
            records = await connection.acall(ListDevices(self._target), list[DeviceRecord])
            self._records, self._device_count = records[:MOST_DEVICES], len(records)
        now, names = connection.hub_time(), [record.name for record in self._records]
        figures = self._first_figures() if self._figures is None else self._figures
        if (figures, names, self._window_s) != (grid.figures, grid.devices, grid.window_s):
            grid, whole = Grid(figures, names, self._window_s, now), True
        # From the last reading, which a pause or a sleep may have put far back.
        since_slot = int(now // grid.step_s) - grid.slots
        if not whole:
            since_slot = max(since_slot, grid.last_slot - 1 - int(_LATE_S // grid.step_s))
        reply = None
        if names:
            ids = ",".join(record.id for record in self._records)
            query = QueryMetrics(ids, since_slot * grid.step_s, every=grid.step_s, columns=figures)
            reply = await asyncio.wrap_future(connection.start_call(query))
        self._page_is_blank |= grid is not self._grid
        self._grid = grid
        grid.move_to(now)
        return grid.fill(reply) if reply else b""

    def _show(self, points: bytes) -> None:
        self._layout_of_page, self.state = self._describe(), "live"
        too_many = f"These are the first {MOST_DEVICES} of {self._device_count:,} devices. Pass a target for others."
        self.note = too_many if self._device_count > MOST_DEVICES else ""
        self._send_points(points)
        self.changed()

    def _send_points(self, points: bytes) -> None:
        grid = self._grid
        message: dict[str, Any] = {"lastSlot": grid.last_slot}
        if self._page_is_blank:
            self._page_is_blank, points = False, grid.all_points()
            message["grid"] = {
                "figures": [{"name": name, **label_of(name)._asdict()} for name in grid.figures],
                "devices": [{"name": name, "colour": colour_of(place)} for place, name in enumerate(grid.devices)],
                "slots": grid.slots,
                "step": grid.step_s,
            }
        self.send(message, [points])

    def _describe(self) -> dict[str, Any]:
        offered = dict.fromkeys([*(self._reported() or FIGURES), *self._grid.figures])
        return {
            "offered": {name: label_of(name).title for name in offered},
            "windows": self._windows_s,
            "window": self._window_s,
            "offline": [record.name for record in self._records if not record.online],
        }

    def _reported(self) -> list[str]:
        names = {name for record in self._records for name in record.figures}
        return [*(name for name in FIGURES if name in names), *sorted(names.difference(FIGURES))[:100]]

    def _first_figures(self) -> list[str]:
        reported = self._reported()
        others = [*(name for name in reported if name not in FIGURES), *(n for n in _PREFERRED if n in reported)]
        return ["cpu_percent", "memory_percent", *others[:2]]


def dashboard(
    hub: "Hub", target: Selection | None = None, *, columns: Columns | None = None, since: Duration = "5min"
) -> Dashboard:
    """`columns` are the figures to chart at first, and `since` is how far back the charts reach."""
    window_s = seconds(since, "since")
    if not 10 <= window_s <= 3660 * 86400:
        raise InvalidInput(f"A dashboard reaches back between 10 seconds and 10 years, not {since!r}.")
    figures = None if columns is None else _charted(figure_names(columns))
    return Dashboard(hub, None if target is None else selector(target), figures, window_s)


def _charted(names: Sequence[str]) -> list[str]:
    figures = [name for name in dict.fromkeys(names) if name not in ("time", "device")]
    if len(figures) > MOST_CHARTS:
        raise InvalidInput(f"A dashboard has at most {MOST_CHARTS} charts. Pass fewer columns.")
    return figures
