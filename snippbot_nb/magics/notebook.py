"""Jobs shown live in a cell."""

import time
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

from IPython.core.interactiveshell import InteractiveShell

from snippbot_nb.client.job import Job
from snippbot_nb.client.reprs.board import Board
from snippbot_nb.client.reprs.drawing import Drawing

_DRAWING_SHARE = 0.25  # of the time, so that a very large fleet leaves the rest for taking in its results
_LONGEST_REST_S = 1


class Slot:
    """One place in a cell's output, whose content is replaced."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._id = uuid4().hex
        self._shown: Mapping[str, Any] | None = None

    def show(self, bundle: Mapping[str, Any]) -> None:
        if bundle != self._shown:
            update, self._shown = self._shown is not None, bundle
            self._shell.display_pub.publish(data=bundle, metadata={}, transient={"display_id": self._id}, update=update)


class NotebookView:
    """Pass it as `progress=`, then call `finish` with the jobs. Only a tail is shown: a flood stops the page."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._slot = Slot(shell)
        self._board = Board()
        self._rest_until = 0.0

    def __call__(self, jobs: Sequence[Job]) -> None:
        if time.monotonic() >= self._rest_until:
            started = time.monotonic()
            self._board.update(jobs)
            self._slot.show(Drawing(self._board, final=False).bundle())
            self._rest_until = started + min(_LONGEST_REST_S, (time.monotonic() - started) / _DRAWING_SHARE)

    def finish(self, jobs: Sequence[Job]) -> None:
        self._board.update(jobs)
        self._slot.show(Drawing(self._board, final=True).bundle())
