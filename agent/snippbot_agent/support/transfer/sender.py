"""The end of a transfer that reads."""

import io
import os
import zlib
from collections.abc import Iterator

from msgspec import Raw

from snippbot_agent.protocol.limits import CHUNK_BYTES, KIB
from snippbot_agent.support.transfer.disk import explain, open_plain, printable
from snippbot_agent.support.transfer.line import Line, decode
from snippbot_agent.support.transfer.listing import Listing, Notes
from snippbot_agent.support.transfer.messages import Data, End, Entry, EntryKind, Held, Holds, Offer, Piece, Step

_BATCH_BYTES = 128 * KIB  # small, so that the receiver writes one batch while the next is read
_PIECE_BYTES = 64
_LARGEST_MISSTATED_SIZE = 64 * KIB  # files in /proc say 0, and those in /sys one page


class Sender:
    def __init__(self, line: Line, listing: Listing) -> None:
        self._line = line
        self._listing = listing
        self._left_out, self._failures = Notes(listing.left_out), Notes(listing.failures)

    def run(self, *, to_empty: bool) -> None:
        for batch in self._listing.batches():
            self._line.send(Offer(self._listing.total_bytes, Raw(batch)))
            held: dict[int, list[Held]] = {}
            for each in [] if to_empty else self._line.receive(Holds).files:
                held.setdefault(each.index, []).append(each)
            self._send_in_batches(self._pieces(decode(batch, list[Entry]), held))
        self._line.send(End(self._left_out.lines(), self._failures.lines()))

    def _send_in_batches(self, pieces: Iterator[Piece]) -> None:
        batch: list[Piece] = []
        size = 0
        for piece in pieces:
            batch.append(piece)
            size += _PIECE_BYTES + len(piece.data)
            if size >= _BATCH_BYTES:
                self._line.send(Data(batch))
                batch, size = [], 0
        if batch:
            self._line.send(Data(batch))

    def _pieces(self, entries: list[Entry], held: dict[int, list[Held]]) -> Iterator[Piece]:
        root = self._listing.root
        for index, entry in enumerate(entries):
            if entry.kind is not EntryKind.FILE:
                continue
            path = f"{root}{os.sep}{os.fsdecode(entry.path)}" if entry.path else root
            try:
                file, found = open_plain(path)
                with file:
                    yield from self._pieces_of(file, found, index, entry, held.get(index, []))
            except OSError as error:
                self._line.check()  # a PipeBroken is an OSError too
                if isinstance(error, FileNotFoundError) and entry.path:
                    self._left_out.add(f"{printable(os.fsdecode(entry.path))} (deleted meanwhile)")
                else:
                    self._failures.add(explain(error, "read", path))
                yield Piece(index, Step.WITHDRAWN)

    def _pieces_of(
        self, file: io.FileIO, found: os.stat_result, index: int, entry: Entry, held: list[Held]
    ) -> Iterator[Piece]:
        resumed = None
        for each in held[:2]:
            if each.whole and self._is_same(file, found, entry, each):
                yield Piece(index, Step.UNCHANGED)
                return
            if not each.whole and each.size <= found.st_size and self._starts_with(file, each):
                resumed = each
        if held:
            file.seek(0)
        if found.st_size < CHUNK_BYTES and len(data := file.read(found.st_size + 1)) == found.st_size:
            yield Piece(index, Step.LAST, 0, memoryview(data), zlib.crc32(data))
        else:
            yield from self._stream(file, found, index, resumed)

    def _starts_with(self, file: io.FileIO, held: Held) -> bool:
        return self._line.digest(file.fileno(), held.size) == held.digest

    def _is_same(self, file: io.FileIO, found: os.stat_result, entry: Entry, held: Held) -> bool:
        if not held.digest:
            return (found.st_size, found.st_mtime_ns) == (entry.size, entry.mtime_ns)
        return self._line.digest(file.fileno(), held.size + 1) == held.digest

    def _stream(self, file: io.FileIO, found: os.stat_result, index: int, resumed: Held | None) -> Iterator[Piece]:
        start = file.seek(resumed.size if resumed else 0)
        # A log that keeps growing is cut where it ended when it was opened.
        end = found.st_size if found.st_size > _LARGEST_MISSTATED_SIZE else 2**53
        offset, crc = start, 0
        for data in _blocks(file, end - start):
            crc = zlib.crc32(data, crc)
            yield Piece(index, Step.MORE, offset, memoryview(data), crc)
            offset += len(data)
        now = os.fstat(file.fileno())
        if (now.st_size, now.st_mtime_ns) != (found.st_size, found.st_mtime_ns):
            still_there = offset >= found.st_size and self._crc(file, start, offset) == crc
            if not still_there or (resumed and not self._starts_with(file, resumed)):
                raise OSError("It was rewritten while it was being copied")
        yield Piece(index, Step.LAST, offset, crc=crc)

    def _crc(self, file: io.FileIO, start: int, end: int) -> int:
        file.seek(start)
        crc = 0
        for data in _blocks(file, end - start):
            self._line.check()
            crc = zlib.crc32(data, crc)
        return crc


def _blocks(file: io.FileIO, size: int) -> Iterator[bytes]:
    while size > 0 and (data := file.read(min(size, CHUNK_BYTES))):
        yield data
        size -= len(data)
