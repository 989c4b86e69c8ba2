"""What the serial console and the screen view share: a stream that runs only while a page shows it."""

import asyncio
import contextlib
import time
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.protocol.names import new_id
from snippbot_agent.support.threads import in_thread, spawn
from snippbot_nb.client.loop import background_loop

# A page that is shut cannot say so; an open one reports three times in this long.
_LEASE_S = limits.DELIVERY_S / 2
_STILL_EVERY_S = limits.LOGIN_S


def script(name: str) -> str:
    """A view's JavaScript, after what they share."""
    return "\n".join(Path(__file__).with_name(each).read_text(encoding="utf-8") for each in ("live_view.js", name))


class LiveView(anywidget.AnyWidget):
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    _still_class = traitlets.Unicode().tag(sync=True)
    _report_every_ms = traitlets.Float(_LEASE_S * 1000 / 3).tag(sync=True)
    title = traitlets.Unicode().tag(sync=True)
    state = traitlets.Enum(["connecting", "live", "away", "closed", "paused", "stopped"], "connecting").tag(sync=True)
    note = traitlets.Unicode().tag(sync=True)

    def __init__(self, title: str) -> None:
        self._stream: asyncio.Task[None] | None = None
        self._viewers: dict[str, float] = {}  # when each last reported
        self._stills: list[DisplayHandle] = []
        self._still_is_due = False
        self._still_made_at = float("-inf")
        self._loop = background_loop()
        super().__init__(title=title, _still_class=f"snb-still-{new_id()}")
        self.on_msg(self._on_message)

    async def stream(self) -> None:
        """Keep the view up to date until cancelled. Runs on the background loop."""
        raise NotImplementedError

    def still(self) -> str:
        """What it shows now, as HTML for a saved notebook."""
        raise NotImplementedError

    def handle(self, content: dict[str, Any]) -> None:
        """Take a message from the page, on the background loop."""
        if content.get("pause"):
            self._halt("paused")
        elif content.get("resume"):
            self._go()

    def changed(self) -> None:
        if not self._still_is_due:
            self._still_is_due = True
            spawn(self._refresh_stills())

    def close(self) -> None:
        """Stop it, and leave its last state in the notebook."""
        if self.comm:
            self._loop.call_soon_threadsafe(self._halt, "stopped")
            with contextlib.suppress(Exception):  # this also runs while Python shuts down
                self._update_stills()
        super().close()

    def __repr__(self) -> str:
        return f"<{self.title}>"

    def _ipython_display_(self) -> None:
        """Two outputs, since a saved widget reopens as an error. While the widget shows, it hides the other."""
        bundle, metadata = self._repr_mimebundle_() or ({}, {})
        display({**bundle, "text/plain": repr(self)}, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        self._stills += filter(None, [display(self._bundle(), raw=True, display_id=True)])  # type: ignore[no-untyped-call]

    def _bundle(self) -> dict[str, str]:
        return {"text/plain": "", "text/html": f'<div class="{self._still_class}">{self.still()}</div>'}

    def _update_stills(self) -> None:
        for output in self._stills:
            output.update(self._bundle(), raw=True)  # type: ignore[no-untyped-call]

    async def _refresh_stills(self) -> None:
        await asyncio.sleep(max(0, self._still_made_at + _STILL_EVERY_S - time.monotonic()))
        self._still_is_due, self._still_made_at = False, time.monotonic()
        await in_thread(self._update_stills)

    def _on_message(self, widget: object, content: dict[str, Any], buffers: object) -> None:
        if viewer := content.get("showing"):
            self._viewers[viewer] = time.monotonic()
            # On the kernel's loop, which a running cell holds up just as it holds up the page's reports.
            with contextlib.suppress(RuntimeError):
                asyncio.get_running_loop().call_later(_LEASE_S, self._drop_viewer, viewer, self._viewers[viewer])
            self._loop.call_soon_threadsafe(self._go_if_idle)
        elif viewer := content.get("gone"):
            self._drop_viewer(viewer, self._viewers.get(viewer))
        else:
            self._loop.call_soon_threadsafe(self.handle, content)

    def _drop_viewer(self, viewer: str, last_report: float | None) -> None:
        if viewer in self._viewers and self._viewers[viewer] == last_report:
            del self._viewers[viewer]
            self._loop.call_soon_threadsafe(self._halt_if_unseen)

    def _go_if_idle(self) -> None:
        if self.state == "connecting":
            self._go()

    def _halt_if_unseen(self) -> None:
        if self._stream and not self._viewers:
            self._halt("connecting")

    def _go(self) -> None:
        if not self._stream and self.comm:
            self.state, self.note = "connecting", ""
            self._stream = spawn(self._run())

    def _halt(self, state: str) -> None:
        if self._stream:
            self._stream.cancel()
        self._stream, self.state = None, state

    async def _run(self) -> None:
        try:
            await self.stream()
        except SnippbotError as error:
            self._stream, self.state, self.note = None, "stopped", str(error)
