"""Our commands in terms of a stock agent's tools. A contract here holds only the arguments that it can honour."""

import math
import posixpath
import re
import shlex
from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Protocol

import msgspec
from msgspec import Meta

from snippbot_agent.protocol.contract import Contract, describe
from snippbot_agent.protocol.errors import CommandError, LimitExceeded
from snippbot_agent.protocol.lifecycle import Seconds, Size
from snippbot_agent.protocol.limits import KIB, MIB
from snippbot_nb.hub.catalog import Catalog, catalog_of

UPGRADE = "Install the snippbot-nb agent on the device for that."
CUT_AT_CHARACTERS = MIB
TOO_LATE = "snippbot-nb: not started after its deadline"
_NO_FOLDER = "snippbot-nb: no such folder"
_LONGEST_TIMEOUT_S = 300
_PROGRAM_BYTES = 127 * KIB  # it becomes one argument of a process
_GIB = 1024 * MIB
_PYTHON_CELL = f"""
def cell(code, cwd, start_by):
    import ast, os, time
    if time.time() > start_by:
        raise SystemExit({TOO_LATE!r})
    try:
        os.chdir(os.path.join(os.path.expanduser("~"), os.path.expanduser(cwd)))
    except OSError:
        raise SystemExit({_NO_FOLDER!r})
    tree = ast.parse(code, "<cell>")
    shows_last = tree.body and isinstance(tree.body[-1], ast.Expr) and not code.rstrip().endswith(";")
    last = ast.Interactive([tree.body.pop()] if shows_last else [ast.Pass(lineno=1, col_offset=0)])
    exec(compile(tree, "<cell>", "exec"), globals())
    exec(compile(last, "<cell>", "single"), globals())
"""

Folder = Annotated[str, Meta(description="The folder to run it in.")]
FilePath = Annotated[str, Meta(description="The file. A relative path starts from the home folder.")]


class Answer(msgspec.Struct):
    """A stock agent's `tool_result`."""

    request_id: str
    success: bool
    output: str = ""
    error: str = ""
    exit_code: Annotated[int, Meta(ge=-(2**31), le=2**32)] | None = None
    duration: Seconds | None = None
    metadata: dict[str, Any] = {}


class Done(msgspec.Struct):
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    data: Any = None
    cut: bool = False
    timed_out: bool = False


class Turn(Protocol):
    """A job's use of the agent."""

    timeout_ms: int | None
    start_by: int  # on the device's calendar clock
    on_windows: bool

    async def call(self, tool: str, **tool_input: Any) -> Answer: ...


class StockCommand(Contract):
    needs: ClassVar[str]  # among the agent's `tools`

    async def run(self, turn: Turn) -> Done:
        raise NotImplementedError


class Shell(
    StockCommand, name="shell", capability="execution.bash", body="script", returns="Its output and exit code."
):
    """Run a script with bash, or with the interpreter that its first line names."""

    needs: ClassVar[str] = "bash"
    script: Annotated[str, Meta(description="The script.")]
    cwd: Folder = "~"

    async def run(self, turn: Turn) -> Done:
        script = self.script.removeprefix("\ufeff").replace("\r\n", "\n")
        command = self._for_cmd(script.strip()) if turn.on_windows else self._for_sh(script, turn.start_by)
        return await _run_program(turn, "bash", "command", command, self.cwd)

    def _for_cmd(self, line: str) -> str:
        if "\n" in line or self.cwd not in ("", "~"):
            raise CommandError(f"A stock agent on Windows takes one line for cmd, and no cwd. {UPGRADE}")
        return f'cd /d "%USERPROFILE%" & {line or "rem"}'

    def _for_sh(self, script: str, start_by: int) -> str:
        """The tool is /bin/sh in the agent's own folder, and knows no deadline."""
        if script.lstrip().startswith("#!"):
            interpreter = script.lstrip()[2:].partition("\n")[0].strip().split(None, 1)
            start = f"printf %s {shlex.quote(script)} | {shlex.join(interpreter)} /dev/fd/3 3<&0 </dev/null"
        else:
            start = f'exec "$(command -v bash || echo /bin/sh)" -c {shlex.quote(script)}'
        home, _, rest = self.cwd.partition("/")
        in_home = re.fullmatch(r"~[\w.-]*", home)
        folder = f"{home}/{shlex.quote(rest)}" if in_home else shlex.quote(posixpath.join(".", self.cwd))
        return (
            f'[ "$(date +%s)" -le {start_by} ] || {{ echo {TOO_LATE} >&2; exit 1; }}\n'
            f"cd 2>/dev/null; cd {folder} 2>/dev/null || {{ echo {_NO_FOLDER} >&2; exit 1; }}\n{start}"
        )


class Python(StockCommand, name="python", capability="execution.python", body="code", returns="Its output."):
    """Run Python code in a new interpreter."""

    needs: ClassVar[str] = "python"
    code: Annotated[str, Meta(description="The code.")]
    cwd: Folder = "~"

    async def run(self, turn: Turn) -> Done:
        arguments = self.code.removeprefix("\ufeff"), self.cwd, turn.start_by
        code = f"{_PYTHON_CELL}\nglobals().pop('cell')(*{arguments!r})"
        return await _run_program(turn, "python", "code", code, self.cwd)


class ReadFile(StockCommand, name="read_file", capability="filesystem.read", returns="The file's text, as its output."):
    """Read a UTF-8 text file."""

    needs: ClassVar[str] = "filesystem"
    path: FilePath

    async def run(self, turn: Turn) -> Done:
        answer = _checked(await turn.call("read_file", path=await _absolute(turn, self.path)))
        size, got = msgspec.convert(answer.metadata.get("size"), Size), len(answer.output.encode(errors="replace"))
        cut = len(answer.output) >= CUT_AT_CHARACTERS and got != size
        if "\ufffd" in answer.output or (got != size and size and not cut):  # a file under /proc has no size
            raise CommandError(
                f"A stock agent would alter {self.path}: it is not UTF-8, has CRLF line ends, or is being written. "
                "Read it with `base64` in a shell job."
            )
        return Done(answer.output, cut=cut)


class WriteFile(
    StockCommand, name="write_file", capability="filesystem.write", body="content", returns="The file's path and size."
):
    """Create or replace a UTF-8 text file, with any folders that it needs."""

    needs: ClassVar[str] = "filesystem"
    path: FilePath
    content: Annotated[bytes, Meta(description="What to write.")]

    async def run(self, turn: Turn) -> Done:
        try:
            text = self.content.decode()
        except UnicodeDecodeError:
            raise CommandError(f"A stock agent cannot write content that is not UTF-8 text. {UPGRADE}") from None
        path = await _absolute(turn, self.path)
        if turn.on_windows and "\n" in text:
            raise CommandError(f"A stock agent on Windows would alter the line ends of {self.path}. {UPGRADE}")
        _checked(await turn.call("write_file", path=path, content=text))
        return Done(data={"path": path, "size": len(self.content)})


class ListDirectory(
    StockCommand, name="list_directory", capability="filesystem.read", returns="A row an entry: name, kind, size."
):
    """List a folder, hidden entries included."""

    needs: ClassVar[str] = "filesystem"
    path: Annotated[str, Meta(description="The folder. A relative path starts from the home folder.")] = "~"

    async def run(self, turn: Turn) -> Done:
        answer = _checked(await turn.call("list_directory", path=await _absolute(turn, self.path)))
        _, *fields = re.split(r"(?:^|\n)(file|dir)\t(\d{1,19})\t", answer.output)
        rows = [
            {"name": name, "kind": "directory" if kind == "dir" else "file", "size": int(size)}
            for kind, size, name in zip(fields[::3], fields[1::3], fields[2::3], strict=True)
        ]
        if len(rows) != answer.metadata.get("count"):
            raise CommandError(f"A stock agent cannot list all of {self.path}. Use `ls` in a shell job.")
        return Done(data=rows)


class GetSystemInfo(StockCommand, name="get_system_info", capability="system.info", returns="A dict of facts."):
    """Describe the device: its system, processors, memory and disk."""

    needs: ClassVar[str] = "system_info"

    async def run(self, turn: Turn) -> Done:
        told = _checked(await turn.call("system_info")).metadata
        sizes = ("memory_total", "memory_available", "disk_total", "disk_free")
        return Done(
            data={
                "hostname": told.get("hostname"),
                "platform": str(told.get("platform")).lower(),
                "release": told.get("platform_release"),
                "architecture": told.get("architecture"),
                "cpu_count": told.get("cpu_count_logical"),
                **{f"{size}_bytes": in_bytes(told.get(f"{size}_gb")) for size in sizes},
                "python_version": told.get("python_version"),
            }
        )


COMMANDS = {command.declared.name: command for command in StockCommand.__subclasses__()}


def catalog_for(tools: Collection[str]) -> Catalog:
    specs = {name: describe(command) for name, command in COMMANDS.items()}
    for name, spec in specs.items():
        if (tool := COMMANDS[name].needs) not in tools:
            spec.unavailable = (
                f'It is turned off. Add "{tool}" to `capabilities` in the agent\'s config and restart it.'
            )
    return catalog_of(msgspec.json.encode(list(specs.values())))


def timeout_refusal(command: str, timeout_ms: int | None) -> LimitExceeded | None:
    if command in ("shell", "python") and (timeout_ms is None or timeout_ms > _LONGEST_TIMEOUT_S * 1000):
        return LimitExceeded(
            f"A stock agent ends every job after {_LONGEST_TIMEOUT_S} s. Pass a timeout of at most that. "
            "For longer jobs, install the snippbot-nb agent on the device."
        )
    return None


def in_bytes(gigabytes: object) -> int | None:
    return round(gigabytes * _GIB) if isinstance(gigabytes, int | float) and 0 <= gigabytes < 1e9 else None


async def _run_program(turn: Turn, tool: str, field: str, program: str, cwd: str) -> Done:
    if len(program.encode()) > _PROGRAM_BYTES:
        raise CommandError("A stock agent takes at most 127 KiB of code, once quoted. Save it with write_file first.")
    answer = await turn.call(tool, **{field: program}, timeout=math.ceil((turn.timeout_ms or 0) / 1000))
    if answer.error.strip() == _NO_FOLDER:
        raise CommandError(f"The folder {cwd} does not exist on the device. Create it, or pass another cwd.")
    if answer.exit_code is None or (answer.error.startswith("Internal execution error") and not answer.duration):
        _checked(answer)
    code = answer.exit_code or 0
    if code == -1 and re.fullmatch(r"(Command|Python script) timed out after \d+s", answer.error):
        return Done(timed_out=True)
    cut = max(len(answer.output), len(answer.error)) >= CUT_AT_CHARACTERS
    return Done(answer.output, answer.error, 128 - code if code < 0 else code, cut=cut)


async def _absolute(turn: Turn, path: str) -> str:
    """A stock agent knows no `~`, and starts a relative path from wherever it was started."""
    if path.startswith("/") or (turn.on_windows and re.match(r"[A-Za-z]:[\\/]|\\\\", path)):
        return path
    if not re.match(r"~[^/\\]", path):
        ask = "echo %USERPROFILE%" if turn.on_windows else 'echo "$HOME"'
        home = await turn.call("bash", command=ask, timeout=10)
        if home.success and (folder := home.output.rstrip("\r\n")):
            return posixpath.join(folder, re.sub(r"^~[/\\]*", "", path))
    raise CommandError(f"This stock agent cannot tell where {path} is. Give an absolute path.")


def _checked(answer: Answer) -> Answer:
    if not answer.success:
        raise CommandError(f"The stock agent says: {answer.error[:2000]}")
    return answer
