"""Reading a file on a device, at any place and no more of it than is asked for."""

import io
import os
from typing import TYPE_CHECKING

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import PipeBroken, ProtocolError, SnippbotError
from snippbot_agent.protocol.limits import KIB, MIB
from snippbot_agent.support.transfer.line import EXIT_INTERRUPTED, Line
from snippbot_agent.support.transfer.messages import Block, Opened, Read
from snippbot_nb.client.files.transfer import FRUITLESS_ATTEMPTS, cancel_if_orphaned
from snippbot_nb.client.targets import DeviceBase

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_FIRST_READ_BYTES = 64 * KIB
_LARGEST_READ_BYTES = 8 * MIB


class Reader(io.RawIOBase):
    """Reads ahead, further each time while the reading is in order. Opens the file again if a link drops."""

    mode = "rb"

    def __init__(self, device: DeviceBase, path: str) -> None:
        self.name = path
        self._device = device
        self._line: Line | None = None
        self._identity: str | None = None
        self._position = self._ahead_start = 0
        self._ahead = memoryview(b"")
        self._fetch(0, _FIRST_READ_BYTES)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            self._ask(Read(0, 0))
        position = offset + (0, self._position, self._size)[whence]
        if not 0 <= position <= 2**53:
            raise OSError(f"Cannot seek to {position}.")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        into = memoryview(buffer).cast("B")
        data = self._next(len(into))
        into[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(_LARGEST_READ_BYTES), b""))

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _next(self, size: int) -> memoryview:
        skip = self._position - self._ahead_start
        if not 0 <= skip < len(self._ahead):
            ahead = 4 * len(self._ahead) if skip == len(self._ahead) else 0
            self._fetch(self._position, min(max(size, ahead, _FIRST_READ_BYTES), _LARGEST_READ_BYTES))
            skip = 0
        data = self._ahead[skip : skip + size]
        self._position += len(data)
        return data

    def _fetch(self, offset: int, size: int) -> None:
        self._ahead, self._ahead_start = memoryview(self._ask(Read(offset, size))), offset

    def _ask(self, request: Read) -> bytes:
        for _ in range(FRUITLESS_ATTEMPTS):
            try:
                return self._exchange(request)
            except PipeBroken:
                self._hang_up()
                self._explain_break()
            except BaseException:  # after an interrupt, half an answer may still be on its way
                self._hang_up()
                raise
        raise PipeBroken(f"The link to {self._device.name} keeps dropping. Read again when it is steady.")

    def _exchange(self, request: Read) -> bytes:
        line, is_new = self._line, self._line is None
        if line is None:
            patience = limits.DELIVERY_S if self._identity else None
            connection = self._device.hub.connection
            connection.require_open()
            self._outbox = connection.outbox
            self._job = self._device.start("open_file", path=self.name, pipe=True, queue_for=patience)
            line = self._line = Line(self._job.pipe, connection.loop, limits.DELIVERY_S)
        line.send(request)
        if is_new:
            identity = line.receive(Opened).identity
            if self._identity not in (None, identity):
                raise SnippbotError(f"{self.name} was replaced while the link was down. Open it again.")
            self._identity = identity
        parts, left = [], request.size
        while True:
            block = line.receive(Block)
            parts.append(block.data)
            left -= len(block.data)
            if left < 0 or not (block.last or block.data):
                raise ProtocolError(f"{self._device.name} sent something other than what was asked for.")
            if block.last:
                self._size: int = block.file_size
                return b"".join(parts)

    def _explain_break(self) -> None:
        """Raise the job's own error, unless opening the file again may help."""
        if cancel_if_orphaned(self._job, self._outbox):
            return
        result = self._job.wait(check=False)
        # A timeout is the device's max_timeout, which a file may well stay open for.
        if result.status not in ("success", "lost", "timeout") and result.exit_code != EXIT_INTERRUPTED:
            result.check()

    def _hang_up(self) -> None:
        if self._line:
            self._line.stop()
            self._line = None
