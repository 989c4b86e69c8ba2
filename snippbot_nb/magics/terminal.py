"""Jobs shown live on a terminal or down a pipe. The magics and `snippbot-nb run` share it."""

import codecs
import re
import shutil
import sys
from collections.abc import Sequence
from typing import TextIO

from snippbot_agent.protocol.limits import MIB
from snippbot_agent.protocol.log import Channel
from snippbot_nb.client.job import Cursor, Job
from snippbot_nb.client.reprs.board import LIVE, TEXT_CHANNELS, Board, Room, stage_of
from snippbot_nb.client.reprs.drawing import Drawing, heading
from snippbot_nb.client.reprs.screen import clean
from snippbot_nb.client.reprs.values import values_of
from snippbot_nb.client.result import Result
from snippbot_nb.client.waiting import WaitNotice

# Colours, cursor moves and erasing: what progress bars need, and nothing that makes a terminal answer or act.
_HARMLESS = re.compile(r"(\x1b\[[0-9;]{0,64}[mA-HJK]|[\r\x08])")
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]{0,64})?\Z")
_COLOURS = {"good": 32, "bad": 31, "held": 33, "busy": 34, "idle": 90}


class TerminalView:
    """Pass it as `progress=`, then call `finish` with the jobs.

    One device's output goes straight through: byte for byte to a pipe, without harmful escapes to a terminal.
    A fleet is redrawn in place on a terminal and ends folded; down a pipe, each line follows its device's name.
    """

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self._copies: dict[str, _Copy] = {}
        self._notice = WaitNotice()
        self._board = Board()
        self._rows_drawn = 0

    def __call__(self, jobs: Sequence[Job]) -> None:
        self.jobs = list(jobs)
        if self._in_place:
            self._redraw()
        else:
            self._copy(final=False)
            self._notice(jobs)

    def finish(self, jobs: Sequence[Job]) -> None:
        self.jobs = list(jobs)
        fleet = len(jobs) > 1
        if self._in_place:
            self._print_folded()
        else:
            self._copy(final=True)
        for value in values_of([Result(job) for job in jobs if job.record.outcome], fleet=fleet):
            print(value.text())
        if fleet:
            self._board.update(jobs)
            print(self._board.headline(), file=sys.stderr)

    @property
    def _in_place(self) -> bool:
        return len(self.jobs) > 1 and sys.stdout.isatty()

    def _copy(self, *, final: bool) -> None:
        width = max((len(job.device) for job in self.jobs), default=0)
        for job in self.jobs:
            if job.id not in self._copies:
                self._copies[job.id] = _Copy(job, f"{job.device:<{width}} | " if len(self.jobs) > 1 else "")
            self._copies[job.id].advance(final=final)

    def _redraw(self) -> None:
        columns, rows = shutil.get_terminal_size()
        self._board.update(self.jobs)
        room = Room(min(LIVE.lines, rows // 2), LIVE.characters, max(1, rows // 5))
        lines = Drawing(self._board, final=False, room=room).text().split("\n")[: max(1, rows - 2)]
        # With wrapping off, each line takes one row, so the next frame knows how far up to go.
        frame = "".join(f"{line[: 4 * columns]}\x1b[0m\n" for line in lines)
        print(f"{self._erasure()}\x1b[?7l{frame}\x1b[?7h", end="", flush=True)
        self._rows_drawn = len(lines)

    def _print_folded(self) -> None:
        print(self._erasure(), end="")
        self._board.update(self.jobs)
        for block in self._board.blocks(Room(1, 1, len(self.jobs)))[0]:
            print(f"\x1b[1;{_COLOURS[block.stage.tone]}m{heading(block)}\x1b[0m")
            _Copy(block.jobs[0], "").advance(final=True)
            if note := stage_of(block.jobs[0]).note:
                print(note)

    def _erasure(self) -> str:
        rows, self._rows_drawn = self._rows_drawn, 0
        return f"\r\x1b[{rows}A\x1b[J" if rows else ""


class _Copy:
    """One job's stdout and stderr, copied to ours."""

    def __init__(self, job: Job, prefix: str) -> None:
        self._cursor = Cursor(job)
        self._outlets = {
            Channel.STDOUT.value: _Outlet(sys.stdout, prefix),
            Channel.STDERR.value: _Outlet(sys.stderr, prefix),
        }

    def advance(self, *, final: bool) -> None:
        for piece in self._cursor.pieces():
            if piece.channel in TEXT_CHANNELS:
                self._outlets[piece.channel].write(bytes(piece.data))
        for outlet in self._outlets.values() if final else ():
            outlet.write(b"", final=True)


class _Outlet:
    def __init__(self, stream: TextIO, prefix: str) -> None:
        self._stream, self._prefix, self._terminal = stream, prefix, stream.isatty()
        self._exact = not prefix and not self._terminal and hasattr(stream, "buffer")
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._held = ""  # the start of a line or an escape sequence
        self._mid_line = False

    def write(self, data: bytes, *, final: bool = False) -> None:
        if self._exact:
            self._stream.flush()
            self._stream.buffer.write(data)
        else:
            text = self._held + self._decode(data, final)
            text = self._named_lines(text, final) if self._prefix else self._whole_escapes(text, final)
            if self._terminal:
                parts = _HARMLESS.split(text)
                text = "".join(part if at % 2 else clean(part) for at, part in enumerate(parts))
                self._mid_line = not text.endswith("\n") if text else self._mid_line
                text += "\x1b[0m\n" * (final and self._mid_line)
            self._stream.write(text)
        self._stream.flush()

    def _named_lines(self, text: str, final: bool) -> str:
        *lines, self._held = text.split("\n")
        if self._held and (final or len(self._held) > MIB):
            lines.append(self._held)
            self._held = ""
        return "".join(self._prefix + line.rstrip("\r").rpartition("\r")[2] + "\n" for line in lines)

    def _whole_escapes(self, text: str, final: bool) -> str:
        unfinished = None if final else _UNFINISHED_ESCAPE.search(text[-80:])
        self._held = unfinished[0] if unfinished else ""
        return text.removesuffix(self._held)
