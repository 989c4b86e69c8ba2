"""A line to type into a job's terminal."""

from collections.abc import Callable
from pathlib import Path

from anywidget import AnyWidget


class AnswerLine(AnyWidget):
    """What is typed is often a password, so it is masked and is never widget state, which a notebook can save."""

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")

    def __init__(self, on_line: Callable[[str], None]) -> None:
        super().__init__()
        self.on_msg(lambda _widget, line, _buffers: on_line(f"{line}\n"))
