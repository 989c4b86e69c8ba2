"""What travels in a transfer's pipe, as MessagePack.

The sender makes an `Offer` of some entries. The receiver answers with what it `Holds` of them, unless the
destination is known to be empty. `Data` then settles each offered file. After the last offer comes `End`.
"""

from enum import IntEnum
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct
from msgspec.structs import asdict

from snippbot_agent.protocol.lifecycle import Size

Note = Annotated[str, Meta(max_length=8192)]
NOTES_KEPT = 100


class EntryKind(IntEnum):
    FILE = 0
    FOLDER = 1
    LINK = 2


class Entry(Struct, array_like=True, gc=False):
    path: bytes  # below the root, with forward slashes; empty for the root itself, which comes first
    kind: EntryKind
    size: Size
    mode: Size
    mtime_ns: int
    link: bytes = b""


class Held(Struct, array_like=True, gc=False):
    """The receiver has these first bytes of an offered file."""

    index: Size
    size: Size
    digest: bytes  # SHA-256; empty where size and time are taken for proof
    whole: bool  # the target itself, rather than a draft


class Step(IntEnum):
    MORE = 0
    LAST = 1
    UNCHANGED = 2
    WITHDRAWN = 3  # it could not be read, or is gone


class Piece(Struct, array_like=True, gc=False):
    index: Size
    step: Step
    offset: Size = 0
    data: memoryview = memoryview(b"")
    crc: int = 0  # CRC-32 of all that has been sent of this file


class PipeMessage(Struct, tag=True, array_like=True):
    pass


class Ready(PipeMessage):
    """A device that receives speaks first."""

    is_empty: bool


class Offer(PipeMessage):
    total_bytes: Size
    entries: Raw


class Holds(PipeMessage):
    files: list[Held]


class Data(PipeMessage):
    pieces: list[Piece]


class Progress(PipeMessage):
    """From a device that receives, now and then. What has been sent may be a whole window ahead of this."""

    done_bytes: Size


class End(PipeMessage):
    left_out: list[Note]  # what is not copied by design
    failures: list[Note]


class Summary(PipeMessage):
    """The receiver's account of a finished transfer."""

    path: str = ""
    files: Size = 0
    bytes: Size = 0
    copied: Size = 0
    unchanged: Size = 0
    sent_bytes: Size = 0
    left_out: list[Note] = []
    failures: list[Note] = []

    def as_data(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value or name != "failures"}

    def complaint(self) -> str:
        if not self.failures:
            return ""
        more = " The result's data lists more failures." if len(self.failures) > 3 else ""
        rest = " All else was copied." if self.files else ""
        return " ".join(self.failures[:3]) + more + rest


class Opened(PipeMessage):
    """A device has opened a file for reading."""

    size: Size
    identity: Note


class Read(PipeMessage):
    offset: Size
    size: Size


class Block(PipeMessage):
    """Part of the answer to a `Read`."""

    data: memoryview
    last: bool
    file_size: Size
