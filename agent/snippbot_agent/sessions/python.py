"""The user's Python, running our worker."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import msgspec

import snippbot_agent
from snippbot_agent.jobs.context import Exit
from snippbot_agent.jobs.masking import spellings
from snippbot_agent.jobs.process import job_environment
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.protocol.log import Channel, LogParser
from snippbot_agent.sessions.cell import Cell, Streams
from snippbot_agent.sessions.interpreter import Interpreter
from snippbot_agent.worker.replies import Reply

DEFAULT_INTERPRETER = "python" if sys.platform == "win32" else "python3"
PULL_BYTES = 1000 * limits.MIB  # leaves room in the job's log for its output

# Loads our package alone: its parent folder on sys.path would bring the agent's libraries too.
_BOOTSTRAP = """
import sys
if sys.version_info < (3, 9): sys.exit("It is Python %d.%d, and 3.9 or newer is needed." % sys.version_info[:2])
sys.path[:] = filter(None, sys.path)
from importlib import util
spec = util.spec_from_file_location("snippbot_agent", sys.argv[1])
spec.loader.exec_module(sys.modules.setdefault(spec.name, util.module_from_spec(spec)))
from snippbot_agent.worker.main import Worker
Worker().serve()
"""


class _Ending(msgspec.Struct):
    code: int
    hint: str = ""
    table_text: str | None = None
    children: set[int] = set()


def find_interpreter(named: str, cell: Cell) -> str:
    """`named` is a program on PATH, a path to one, or an environment's folder."""
    path = os.path.expanduser(named)
    folder = os.path.join(cell.cwd or Path.home(), path)
    places = [folder if os.path.dirname(path) else path]
    places += [os.path.join(folder, inner, "python") for inner in ("bin", "Scripts", "")]
    search = job_environment(cell.job, cell.env).get("PATH")
    if found := next(filter(None, (shutil.which(place, path=search) for place in places)), None):
        return os.path.abspath(found)
    raise CommandError(
        f"There is no Python at {named!r} on the device. Name one with interpreter, such as ~/venv/bin/python."
    )


class Python(Interpreter):
    children_grace_s = 0.2  # a process pool hangs if its workers are killed before it can stop them

    def __init__(self, id: str, first: Cell, program: str) -> None:
        self.program = program
        self._startup_output = b""
        # A backend inherited from a desktop or a notebook would open a window, or fail to import.
        env = job_environment(first.job, {"MPLBACKEND": "Agg", **first.env})
        argv = [program, "-u", "-c", _BOOTSTRAP, snippbot_agent.__file__]
        super().__init__(id, argv, cwd=first.cwd or str(Path.home()), env=env, stderr=subprocess.STDOUT)

    def _submit(self, cell: Cell, streams: Streams) -> None:
        parser, parts = LogParser(), list[bytes]()

        def on_replies(data: memoryview) -> None:
            for piece in parser.feed(data):
                if piece.channel == Reply.VALUES:
                    cell.job.write(Channel.VALUES, bytes(piece.data))
                    continue
                parts.append(bytes(piece.data))
                if piece.ends_record:
                    self._on_reply(piece.channel, b"".join(parts), cell)
                    parts.clear()

        request = {
            "code": cell.text.removeprefix("\ufeff"),
            "cwd": cell.cwd,
            "env": cell.env,
            "secrets": cell.secrets,
            "to_mask": spellings(cell.secrets.values()),
            "streams": [streams.stdin, streams.stdout, streams.stderr],
            "pty": cell.pty,
            "replies": streams.outlet("replies", on_replies),
            "pushed": cell.pushed,
            "pull": cell.pull,
            "pull_limit": PULL_BYTES,
            "last": isinstance(self, OneCellPython),
        }
        self._send(msgspec.json.encode(request) + b"\n")

    def _on_reply(self, kind: int, content: bytes, cell: Cell) -> None:
        if kind == Reply.STARTED:
            self._on_started()
        elif kind == Reply.ATTACHMENT:
            cell.job.write(Channel.ATTACHMENT, content)
        elif kind == Reply.ENDED:
            ending = msgspec.json.decode(content, type=_Ending)
            self._children = ending.children
            self._on_ended(Exit(ending.code, ending.hint, ending.table_text))

    def _on_output(self, data: memoryview) -> None:
        self._startup_output = (self._startup_output + data)[-2000:]

    def _interrupt(self) -> None:
        if sys.platform == "win32":
            self.fate = self.fate or "a cell was stopped, which on Windows ends the interpreter"
            self.process.kill()
        else:
            self._signal(signal.SIGURG)

    async def _wind_up(self, ending: Exit) -> Exit:
        if not self.has_started_a_cell:
            said = self._startup_output.decode(errors="replace").strip()
            raise CommandError(f"{self.program} did not start as a Python: {self.fate}. {said}".strip())
        return ending


class OneCellPython(Python):
    """For a job with no session. It exits as a script does: after its threads, with its files flushed."""

    async def run_alone(self, cell: Cell) -> Exit:
        cell.job.note_process(self.process.pid)
        try:
            return await self.run(cell)
        except BaseException:
            await self.close("")
            raise

    async def _wind_up(self, ending: Exit) -> Exit:
        await self.hang_up()
        while self.exit_code is None:
            await self._next_change()
        if not self._ending and self.exit_code:
            ending.hint = f"Python ended before the code did: {self.fate}."
        ending.code = ending.code or self.exit_code
        return await super()._wind_up(ending)
