"""The studio as a widget. Its calls and their replies are messages, never state, so a saved notebook holds none."""

import asyncio
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from snippbot_agent.protocol.errors import CommandUnavailable, InvalidInput, NotFound, SnippbotError, suggest
from snippbot_agent.protocol.studio import BrowseDevices, DevicePage, JobView, ViewJob, call_from_page
from snippbot_agent.support.studio import static_files
from snippbot_agent.support.threads import in_thread
from snippbot_nb.widgets import panel_still

if TYPE_CHECKING:
    from snippbot_nb.client.device import Device
    from snippbot_nb.client.hub import Hub

_PAGE_ONLY = ("page.js", "widget.js")


class Panel(anywidget.AnyWidget):
    _esm = static_files()["widget.js"]
    _css = static_files()["studio.css"]
    _modules = traitlets.Dict(
        {name: text for name, text in static_files().items() if name.endswith(".js") and name not in _PAGE_ONLY}
    ).tag(sync=True)
    _options = traitlets.Dict().tag(sync=True)

    def __init__(self, hub: "Hub", still: panel_still.Still, **options: str) -> None:
        super().__init__(_options=options)
        self._hub = hub
        self._still = still
        self._still_outputs: list[DisplayHandle] = []
        self.on_msg(self._on_message)

    def __repr__(self) -> str:
        return f"<{self._still.title}>"

    def _ipython_display_(self) -> None:
        """Two outputs, since a saved widget reopens as an error. While the widget lives, its style hides the other."""
        bundle, metadata = self._repr_mimebundle_() or ({}, {})
        display({**bundle, "text/plain": repr(self)}, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        self._still_outputs.append(display(self._still.bundle(), raw=True, display_id=True))  # type: ignore[no-untyped-call]

    def _on_message(self, widget: object, content: dict[str, Any], buffers: object) -> None:
        """Returns at once: the kernel handles no other click meanwhile, and would show an exception nowhere."""
        if "keep" in content:
            asyncio.run_coroutine_threadsafe(self._keep(content["keep"], content["of"]), self._hub.connection.loop)
            return
        try:
            answer = self._hub.connection.start_call(call_from_page(content["call"].encode(errors="replace")))
        except SnippbotError as error:
            (answer := Future()).set_exception(error)
        answer.add_done_callback(partial(self._reply, content["id"]))

    def _reply(self, call_id: str, answer: Future[bytes]) -> None:
        if error := answer.exception():
            self.send({"id": call_id, "error": str(error), "kind": type(error).__name__})
        else:
            self.send({"id": call_id}, [answer.result()])

    async def _keep(self, job_ids: list[str], sent: int) -> None:
        """Put the latest results into the output that is saved."""
        shown = job_ids[: panel_still.MOST_JOBS]
        self._still.views = [await self._hub.connection.acall(ViewJob(job_id), JobView) for job_id in shown]
        self._still.sent = sent
        for output in filter(None, self._still_outputs):
            await in_thread(partial(output.update, self._still.bundle(), raw=True))


def panel(hub: "Hub") -> Panel:
    page = hub.connection.call(BrowseDevices(limit=panel_still.MOST_DEVICES), DevicePage)
    return Panel(hub, panel_still.Still("Panel", panel_still.device_table(page)))


def form(device: "Device", command: str) -> Panel:
    commands, name = device.commands, command.strip()
    if not (spec := commands.get(name)):
        raise NotFound(f"{device.name} has no command {name!r}. {suggest(name, commands)}")
    if spec.piped:
        raise InvalidInput(f"{name} streams to and from Python, so it has no form. Call its library method.")
    if spec.unavailable:
        raise CommandUnavailable(f"{device.name} cannot run {name}. {spec.unavailable}")
    still = panel_still.Still(f"Form for {name} on {device.name}", panel_still.argument_table(spec))
    return Panel(device.hub, still, device=device.id, command=name)
