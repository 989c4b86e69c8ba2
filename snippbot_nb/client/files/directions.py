"""What `put` and `get` each ask of a device, and do at this end."""

import asyncio
import contextlib
import os
import posixpath
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from snippbot_agent.protocol.errors import InvalidInput, PipeBroken, SnippbotError
from snippbot_agent.protocol.names import checked_name
from snippbot_agent.support.pipe import Pipe
from snippbot_agent.support.transfer.disk import explain, file_destination, file_system
from snippbot_agent.support.transfer.line import Line, decode
from snippbot_agent.support.transfer.listing import Listing
from snippbot_agent.support.transfer.messages import Holds, Progress, Ready, Summary
from snippbot_agent.support.transfer.receiver import Receiver, is_empty
from snippbot_agent.support.transfer.sender import Sender
from snippbot_nb.client.features.files import AnyPath

T = TypeVar("T")


class _ListeningLine(Line):
    """Takes in the device's reports of progress, even while the sender waits for room or has sent all."""

    def __init__(self, pipe: Pipe, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(pipe, loop)
        self._answers: asyncio.Queue[memoryview | SnippbotError] = asyncio.Queue(1)

    async def run(self, work: Callable[[], T]) -> T:
        listening = asyncio.create_task(self._listen())
        try:
            return await super().run(work)
        finally:
            listening.cancel()

    async def _listen(self) -> None:
        try:
            while True:
                message = await self._pipe.receive()
                if isinstance(report := decode(message, Progress | Ready | Holds), Progress):
                    self.done_bytes = report.done_bytes
                else:
                    await self._answers.put(message)
        except SnippbotError as error:
            await self._answers.put(error)

    async def _next_messages(self) -> list[memoryview]:
        if isinstance(answer := await self._answers.get(), SnippbotError):
            raise answer
        return [answer]


class Direction(Protocol):
    command: str
    line_type: type[Line]
    title: str
    total_bytes: int  # for one device; 0 if only the device can tell

    def arguments(self, devices: Sequence[str]) -> dict[str, Any]: ...

    def work(self, line: Line, device: str, arguments: dict[str, Any]) -> Summary | None:
        """This end of one attempt, in a thread. Returns a summary if this end is the one that knows."""


class Upload:
    command = "put"
    line_type: type[Line] = _ListeningLine

    def __init__(self, source: AnyPath, destination: AnyPath | None, exclude: list[str], trust_mtime: bool) -> None:
        typed = os.path.expanduser(as_text(source, "source"))
        name = os.path.basename(os.path.abspath(typed))
        try:
            self._listing = Listing(os.path.realpath(typed), exclude)
        except OSError as error:
            raise InvalidInput(explain(error, "read", os.path.abspath(typed)) + _glob_hint(typed)) from None
        self.title, self.total_bytes = f"put {name}", self._listing.total_bytes
        self._arguments = {
            "path": f"~/{name}" if destination is None else as_text(destination, "destination"),
            "file_name": "" if self._listing.is_folder else name,
            "trust_mtime": trust_mtime,
        }

    def arguments(self, devices: Sequence[str]) -> dict[str, Any]:
        return self._arguments

    def work(self, line: Line, device: str, arguments: dict[str, Any]) -> None:
        Sender(line, self._listing).run(to_empty=line.receive(Ready).is_empty)
        with contextlib.suppress(PipeBroken):  # go on listening until the job ends
            line.receive(Progress)


class Download:
    command = "get"
    line_type = Line
    total_bytes = 0

    def __init__(
        self, source: AnyPath, destination: AnyPath | None, exclude: list[str], trust_mtime: bool, *, per_device: bool
    ) -> None:
        self._source = as_text(source, "source")
        # From what the user typed: no name that a device sends is ever used for the copy itself.
        self._name = posixpath.basename(posixpath.normpath(self._source.replace("\\", "/")))
        if self._name == "~" or not file_system.is_plain_name(self._name):
            if destination is None:
                raise InvalidInput(f"{self._source} has no name to give its copy. Pass a destination.")
            self._name = "file"
        self._typed = self._name if destination is None else os.path.expanduser(as_text(destination, "destination"))
        self._destination = os.path.realpath(self._typed)
        self._exclude, self._trust_mtime, self._per_device = exclude, trust_mtime, per_device
        self.title = f"get {self._source}"

    def arguments(self, devices: Sequence[str]) -> dict[str, Any]:
        to_empty = all(is_empty(self._places(device)[0]) for device in devices)
        return {"path": self._source, "exclude": self._exclude, "to_empty": to_empty}

    def work(self, line: Line, device: str, arguments: dict[str, Any]) -> Summary:
        receiver = Receiver(line, *self._places(device), trust_mtime=self._trust_mtime)
        summary = receiver.run(to_empty=arguments["to_empty"])
        with contextlib.suppress(PipeBroken):  # the job then fails, and the next attempt finds nothing to do
            line.send(summary)
        return summary

    def _places(self, device: str) -> tuple[str, str]:
        """Where the copy goes if it turns out to be a folder, and where if a file."""
        if self._per_device:
            folder = os.path.join(self._destination, checked_name(device))
            return folder, os.path.join(folder, self._name)
        return self._destination, file_destination(self._typed, self._destination, self._name)


def as_text(path: AnyPath, what: str) -> str:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise InvalidInput(f"The {what} must be a path, such as 'data/run.csv', not {path!r:.80}.")
    return text


def _glob_hint(path: str) -> str:
    return " Wildcards are not expanded: name the folder, and use exclude=." if "*" in path else ""
