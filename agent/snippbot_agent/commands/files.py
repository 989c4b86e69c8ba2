"""Reading, writing and listing files."""

import contextlib
import io
import os
import stat
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from snippbot_agent.commands import CommandError, Contract, JobContext, handles
from snippbot_agent.confinement import confine
from snippbot_agent.protocol.errors import PipeBroken
from snippbot_agent.protocol.limits import CHUNK_BYTES, OUTPUT_BYTES
from snippbot_agent.protocol.log import Channel
from snippbot_agent.support.threads import in_thread
from snippbot_agent.support.transfer.disk import explain, open_plain, require_plain, stat_or_none

READ = "filesystem.read"
WRITE = "filesystem.write"
FilePath = Annotated[str, Meta(description="The file. A relative path starts from the home folder.")]
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
_MOST_ENTRIES = 500_000


class ReadFile(Contract, name="read_file", capability=READ, returns="The file's content, as its output."):
    """Read a file, or a part of it."""

    path: FilePath
    offset: Annotated[int, Meta(le=2**53, description="The byte to start at; if negative, counted from the end.")] = 0
    length: Annotated[int, Meta(ge=0, description="The most bytes to read.")] | None = None


class WriteFile(Contract, name="write_file", capability=WRITE, body="content", returns="The file's path and size."):
    """Create or replace a file, with any folders that it needs. It changes whole or not at all."""

    path: FilePath
    content: Annotated[bytes, Meta(description="What to write.")]
    append: Annotated[bool, Meta(description="Add to the end of the file, in place.")] = False

    def lane(self) -> str:
        return f"write_file {self.path}"


class ListDirectory(
    Contract, name="list_directory", capability=READ, returns="A row an entry: name, kind, size, modified, mode, link."
):
    """List a folder, hidden entries included."""

    path: Annotated[str, Meta(description="The folder. A relative path starts from the home folder.")] = "~"


@contextlib.contextmanager
def explained(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except PipeBroken:
        raise
    except OSError as error:
        raise CommandError(explain(error, action, path)) from None


def open_confined(given: str, job: JobContext) -> tuple[Path, io.FileIO, os.stat_result]:
    path = confine(given, job.device)
    with explained("read", path):
        require_plain(path.stat())
        return path, *open_plain(str(path))


@handles(ReadFile)
async def read_file(command: ReadFile, job: JobContext) -> None:
    path, file, found = await in_thread(lambda: open_confined(command.path, job))
    with explained("read", path), file:
        start = max(0, found.st_size + command.offset) if command.offset < 0 else command.offset
        left = sys.maxsize if command.length is None else command.length
        if min(found.st_size - start, left) > OUTPUT_BYTES:
            raise CommandError(f"{path} is larger than the 1 GiB that a job may print. Fetch it with get().")
        file.seek(start)
        # To the end, not to its size: files in /proc and /sys misstate theirs.
        while left and (data := await in_thread(partial(file.read, min(left, CHUNK_BYTES)))):
            job.write(Channel.STDOUT, data)
            left -= len(data)
            await job.drain()


@handles(WriteFile)
def write_file(command: WriteFile, job: JobContext) -> dict[str, Any]:
    path = confine(command.path, job.device)
    if command.path.endswith(("/", os.sep)):
        raise CommandError(f"{command.path} names a folder. Add the file's name.")
    with explained("write", path):
        if old := stat_or_none(str(path)):
            require_plain(old)
            # A rename would get round the file's own mode.
            if not os.access(path, os.W_OK):
                raise CommandError(f"{path} is read-only for the agent's user. Change its mode or its owner.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if command.append:
            with path.open("ab") as file:
                file.write(command.content)
        else:
            from snippbot_agent.support.transfer.draft import Draft

            with contextlib.closing(Draft(str(path), mode=0o600 if old else 0o666)) as draft:
                draft.write(command.content)
                draft.commit(old, stat.S_IMODE(old.st_mode) & 0o777 if old else None)
        written = path.stat()
    return {"path": _as_text(str(path)), "size": written.st_size, "mode": f"{stat.S_IMODE(written.st_mode):o}"}


@handles(ListDirectory)
def list_directory(command: ListDirectory, job: JobContext) -> list[dict[str, Any]]:
    path = confine(command.path, job.device)
    rows: list[dict[str, Any]] = []
    with explained("list", path), os.scandir(path) as entries:
        for entry in entries:
            if len(rows) == _MOST_ENTRIES:
                raise CommandError(f"{path} has more than {_MOST_ENTRIES:,} entries. Search it with the shell instead.")
            with contextlib.suppress(FileNotFoundError):  # deleted meanwhile
                rows.append(_row(entry))
    return sorted(rows, key=lambda row: row["name"])


def _row(entry: os.DirEntry[str]) -> dict[str, Any]:
    found = entry.stat(follow_symlinks=False)
    kind = _KINDS.get(stat.S_IFMT(found.st_mode), "other")
    return {
        "name": _as_text(entry.name),
        "kind": kind,
        "size": found.st_size if kind == "file" else 0,
        "modified": datetime.fromtimestamp(min(max(found.st_mtime, 0), 2**33), UTC),
        "mode": f"{stat.S_IMODE(found.st_mode):o}",
        "link": _as_text(os.readlink(entry)) if kind == "link" else "",
    }


def _as_text(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")
