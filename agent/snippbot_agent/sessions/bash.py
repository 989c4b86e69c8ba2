"""A bash that sources each cell. It is interactive, since only such a shell survives an error or an interrupt."""

import re
import shutil
import signal
import subprocess
import sys
from importlib import resources
from pathlib import Path
from shlex import join, quote

import psutil

from snippbot_agent.jobs.context import Exit
from snippbot_agent.jobs.process import job_environment
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.sessions.cell import Cell, Streams
from snippbot_agent.sessions.interpreter import Interpreter
from snippbot_agent.support.system import system

_FLAGS = ("--norc", "--noprofile", "--noediting", "+H", "+m", "-i")
_NAMES_BASH = re.compile(r"(?:\S*/env |\S*/)?(?:ba)?sh(?: (-[a-z]+(?: pipefail)?))?")
_SETS_OPTIONS = re.compile(rb"\bset\s+-")
_SETS_EXTGLOB = re.compile(rb"\bshopt\s+-s\s[\w ]*\bextglob\b")
_HAS_CODE = re.compile(rb"^[ \t]*[^#\s]", re.MULTILINE)
_ANSWER_WITHIN_S = 0.5


class Bash(Interpreter):
    def __init__(self, id: str, first: Cell) -> None:
        if psutil.WINDOWS:
            raise CommandError("A shell session needs bash, so session is not available on Windows. Leave it out.")
        if not (bash := shutil.which("bash")):
            raise CommandError("A shell session needs bash, which this device lacks. Install it, or leave session out.")
        self._answer = re.compile(rb"%s (?:started|ended (\d+) (\d+) (e?),([\d\s]*),)\n" % id.encode())
        self._unparsed = b""
        self._asked = self._answered = 0
        self._exits_on_error = self._logged_in = False
        env = job_environment(first.job, {})
        super().__init__(id, [bash, *_FLAGS], cwd=str(Path.home()), env=env, stderr=subprocess.DEVNULL)
        self._bash = quote(bash)
        driver = resources.files(__package__).joinpath("driver.bash").read_text("utf-8")  # LF, on any checkout
        self._send(driver.encode())

    def _submit(self, cell: Cell, streams: Streams) -> None:
        for name in (*cell.env, *cell.secrets):
            if not (name.isascii() and name.isidentifier()):
                raise CommandError(f"{name!r} cannot be a shell variable. Use letters, digits and '_'.")
        errors = f"2>{quote(streams.stderr)}"
        variables = join(f"{name}={value}" for name, value in (cell.env | cell.secrets).items())
        steps = [f"__snb_begin {' '.join(cell.secrets)}", f"\\builtin export {variables} {errors}"]
        if cell.cwd:
            steps.append(f"\\builtin cd {quote(cell.cwd)} {errors}")
        script = self._script(cell, streams)
        path = quote(streams.file("cell", script))
        if _SETS_EXTGLOB.search(script):  # it changes the grammar, and the cell is parsed before any of it runs
            steps.append("\\builtin shopt -s extglob")
        if self._exits_on_error or _SETS_OPTIONS.search(script):  # where a syntax error would end the shell
            steps.append(f"{self._bash} -O extglob -n {path} {errors}")
        steps.append("__snb_trace")
        output = "1<>" if cell.pty else ">"  # a terminal becomes /dev/tty only when opened for reading
        # Last in the list, since bash ignores `set -e` anywhere else.
        steps.append(f"\\builtin . {path} <{quote(streams.stdin)} {output}{quote(streams.stdout)} {errors}")
        self._send(" && ".join(steps).encode() + self._question())

    def _script(self, cell: Cell, streams: Streams) -> bytes:
        argv, _, content = system.script_command(cell.text, cell.job.scratch_path, login=False)
        named = _NAMES_BASH.fullmatch(" ".join(argv[:-1]))
        if not named and content.lstrip().startswith(b"#!"):
            content = join([*argv[:-1], streams.file("script", content)]).encode()
        # What comes before the script shares its first line, to keep the line numbers.
        before = 'eval "$__snb_login"; ' if cell.login and not self._logged_in else ""
        before += f"set {named[1]}; " if named and named[1] else ""
        self._logged_in |= cell.login
        # As one command, or this shell would go on with the next line after ${unset:?} and the like.
        return b"{ %s%s\n\n}" % (before.encode(), content if _HAS_CODE.search(content) else b":")

    def _question(self) -> bytes:
        """A line of its own, because an interrupt or an error makes bash drop the rest of a line."""
        self._asked += 1
        return b"\n__snb_end %d\n" % self._asked

    def _on_output(self, data: memoryview) -> None:
        self._unparsed += data
        while answer := self._answer.search(self._unparsed):
            self._unparsed = self._unparsed[answer.end() :]
            if not answer[1]:
                self._on_started()
                continue
            self._answered, self._exits_on_error = int(answer[1]), bool(answer[3])
            if answer[4]:
                self._children = set(filter(psutil.pid_exists, self._children | set(map(int, answer[4].split()))))
            self._on_ended(Exit(int(answer[2])))
        self._unparsed = self._unparsed[-65536:]  # a prompt or a trap may print between cells

    def _interrupt(self) -> None:
        if sys.platform != "win32":
            self._signal(signal.SIGURG)
            self._signal(signal.SIGINT)

    def _nudge(self) -> None:
        self._interrupt()
        self._send(self._question())  # the interrupt may have hit the last one

    async def _recover(self) -> None:
        while self.exit_code is None:
            self._send(self._question())
            answered = -1
            while answered < self._answered < self._asked:
                answered = self._answered
                await self._next_change(_ANSWER_WITHIN_S)
            if self._answered == self._asked:
                return
