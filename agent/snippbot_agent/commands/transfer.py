"""The device's end of `put`, `get` and `open`. The sender and receiver are imported on use, to keep the agent small."""

import asyncio
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from snippbot_agent.commands import Contract, Exit, JobContext, handles
from snippbot_agent.commands.files import READ, FilePath, explained, open_confined
from snippbot_agent.confinement import confine
from snippbot_agent.protocol.errors import PipeBroken
from snippbot_agent.protocol.limits import CHUNK_BYTES

if TYPE_CHECKING:
    from snippbot_agent.support.transfer.line import Line
    from snippbot_agent.support.transfer.messages import Summary

TRANSFER = "filesystem.transfer"
_SUMMARY = "How many files and bytes were copied, and how many were unchanged."


class Put(Contract, name="put", capability=TRANSFER, piped=True, returns=_SUMMARY):
    """Copy a file or a tree to the device. Call it as `device.put(source, destination)`."""

    path: Annotated[str, Meta(description="What the copy will be called.")]
    file_name: Annotated[str, Meta(description="For a single file: its name, in case `path` is a folder.")] = ""
    trust_mtime: Annotated[bool, Meta(description="Skip a file of the same size and time without reading it.")] = False

    def lane(self) -> str:
        # A resumed copy must wait until the broken one has let go of its draft.
        return f"put {self.path} {self.file_name}"


class Get(Contract, name="get", capability=TRANSFER, piped=True, returns=_SUMMARY):
    """Copy a file or a tree from the device. Call it as `device.get(source, destination)`."""

    path: Annotated[str, Meta(description="The file or folder to copy.")]
    exclude: Annotated[list[str], Meta(description="Globs for names or paths to leave out.")] = []
    to_empty: Annotated[bool, Meta(description="The caller has nothing of it yet.")] = False


class OpenFile(Contract, name="open_file", capability=READ, piped=True, takes_slot=False):
    """Hold a file open and read the parts asked for. Call it as `device.open(path)`."""

    path: FilePath


@handles(Put)
async def put(command: Put, job: JobContext) -> Exit:
    def receive(line: "Line") -> Exit:
        from snippbot_agent.support.transfer.disk import file_destination
        from snippbot_agent.support.transfer.messages import Ready
        from snippbot_agent.support.transfer.receiver import Receiver, is_empty

        path = confine(command.path, job.device)
        if command.file_name:
            path = confine(file_destination(command.path, str(path), command.file_name), job.device)
        to_empty = is_empty(str(path))
        line.send(Ready(to_empty))
        own_folder = job.device.paths.folder.stat()
        receiver = Receiver(line, str(path), str(path), trust_mtime=command.trust_mtime, off_limits=own_folder)
        return _ending(receiver.run(to_empty=to_empty, on_progress=line.report_progress))

    return await _over_pipe(job, receive)


@handles(Get)
async def get(command: Get, job: JobContext) -> Exit:
    def send(line: "Line") -> Exit:
        from snippbot_agent.support.transfer.listing import Listing
        from snippbot_agent.support.transfer.messages import Summary
        from snippbot_agent.support.transfer.sender import Sender

        path = confine(command.path, job.device)
        with explained("read", path):
            listing = Listing(str(path), command.exclude, job.device.paths.folder.stat(), line.check)
        Sender(line, listing).run(to_empty=command.to_empty)
        return _ending(line.receive(Summary))

    return await _over_pipe(job, send)


@handles(OpenFile)
async def open_file(command: OpenFile, job: JobContext) -> Exit:
    def serve(line: "Line") -> Exit:
        from snippbot_agent.support.transfer.messages import Block, Opened, Read

        path, file, found = open_confined(command.path, job)
        with explained("read", path), file:
            line.send(Opened(found.st_size, f"{found.st_dev}:{found.st_ino}"))
            while True:
                try:
                    request = line.receive(Read)
                except PipeBroken:  # how the caller closes it
                    return Exit(0)
                file.seek(request.offset)
                left, size = request.size, os.fstat(file.fileno()).st_size
                while True:
                    data = file.read(min(left, CHUNK_BYTES))
                    left = left - len(data) if data else 0
                    line.send(Block(memoryview(data), not left, size))
                    if not left:
                        break

    return await _over_pipe(job, serve)


async def _over_pipe(job: JobContext, work: Callable[["Line"], Exit]) -> Exit:
    from snippbot_agent.support.transfer.line import EXIT_INTERRUPTED, Line

    line = Line(job.pipe, asyncio.get_running_loop())
    try:
        return await line.run(lambda: work(line))
    except PipeBroken:
        return Exit(EXIT_INTERRUPTED, hint="The caller stopped, or a link dropped. The same call resumes the copy.")


def _ending(summary: "Summary") -> Exit:
    return Exit(1 if summary.failures else 0, summary.complaint(), summary.as_data())
