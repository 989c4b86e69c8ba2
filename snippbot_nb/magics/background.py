"""The widget that follows a `--bg` job. Unlike a display, a widget goes on after the page is loaded again."""

import threading
import time
from collections.abc import Callable, Sequence

import ipywidgets as widgets
from IPython.core.interactiveshell import InteractiveShell

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_nb.client.job import Job, cancel_all, want_output
from snippbot_nb.client.reprs import attach_hint, markup, started_message
from snippbot_nb.client.reprs.board import Board
from snippbot_nb.client.reprs.drawing import Drawing
from snippbot_nb.magics.answer_line import AnswerLine
from snippbot_nb.magics.notebook import Slot

_REDRAW_S = 0.25


class Follower:
    def __init__(self, shell: InteractiveShell, jobs: Sequence[Job], *, takes_input: bool) -> None:
        self._jobs = jobs
        self._slot = Slot(shell)
        self._output = widgets.HTML(layout={"margin": "0"})
        self._remark = widgets.HTML(markup.page(markup.muted(attach_hint(jobs))), layout={"margin": "0 8px"})
        cancel = widgets.Button(description="Cancel", icon="stop", layout={"width": "90px", "margin": "0"})
        cancel.on_click(lambda _: self._act(lambda: cancel_all(jobs)))
        answer = [AnswerLine(lambda line: self._act(lambda: self._type(line)))] if takes_input else []
        controls = [cancel, *answer, self._remark]
        self._controls = widgets.HBox(controls, layout={"align_items": "center", "flex_flow": "row wrap"})
        self._box = widgets.VBox([self._output, self._controls])

    def show(self) -> None:
        want_output(self._jobs)
        self._slot.show({**self._box._repr_mimebundle_(), **self._still_running()})
        threading.Thread(target=self._follow, name="snippbot-nb follower", daemon=True).start()

    def _still_running(self) -> dict[str, str]:
        """What a notebook shows if it was saved before the end."""
        words = started_message(self._jobs)
        return {"text/plain": words, "text/html": markup.page(markup.text(words))}

    def _follow(self) -> None:
        board, connection = Board(self._jobs), self._jobs[0].hub.connection
        while not board.done and not connection.closed:
            self._output.value = Drawing(board, final=False).html()
            time.sleep(_REDRAW_S)
            board.update(self._jobs)
        ending = Drawing(board, final=True).bundle() if board.done else self._still_running()
        self._output.value = ending["text/html"]
        self._box.children = [self._output]
        self._slot.show(ending)  # a saved notebook cannot show a widget

    def _type(self, line: str) -> None:
        for job in self._jobs:
            if job.state != "completed":
                job.send(line)

    def _act(self, action: Callable[[], object]) -> None:
        """Off the kernel's thread, which must not wait, and with errors shown, which a callback's are not."""

        def attempt() -> None:
            try:
                action()
            except SnippbotError as error:
                self._remark.value = markup.page(markup.toned("bad", error))

        threading.Thread(target=attempt, daemon=True).start()
