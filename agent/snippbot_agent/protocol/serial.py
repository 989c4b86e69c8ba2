"""What travels on the pipe of a `stream_serial` job. Offsets count a recording's bytes from its first."""

from typing import Annotated

import msgspec
from msgspec import Meta

Offset = Annotated[int, Meta(ge=0, lt=2**62)]
Clock = Annotated[float, Meta(ge=0, lt=1e9)]  # seconds on the agent's own clock, which never jumps


class _Tagged(msgspec.Struct, tag=True, array_like=True):
    pass


class Write(_Tagged):
    """To the device. Sent again after a cut link, and written once. With no data, it only asks for a `Written`."""

    number: int  # rises with each write of one writer
    data: bytes
    start_by: float  # on the agent's clock


class Written(_Tagged):
    number: int
    offset: Offset  # where the recording stood just before the write, so where its reply starts
    now: Clock
    error: str = ""
    gone: bool = False  # the port is not open


class Received(_Tagged):
    offset: Offset
    data: bytes
    marks: list[tuple[Offset, Clock]]  # when the bytes from each offset on arrived


class Opening(_Tagged):
    """The first message of a stream."""

    offset: Offset  # of the first byte to come
    now: Clock


class Changed(_Tagged):
    """Follows all that was received before the change."""

    problem: str  # why the port is not open; empty when it is open again
    final: bool  # it was closed on purpose, so this recording has ended


Report = Opening | Received | Written | Changed

encode = msgspec.msgpack.Encoder().encode
decode_write = msgspec.msgpack.Decoder(Write).decode
decode_report = msgspec.msgpack.Decoder(Report).decode


class OpenPort(msgspec.Struct):
    """The result of `open_serial`."""

    path: str
    settings: dict[str, str | int | float | bool]
    recording: str
    offset: Offset  # where the recording stood when the command ran
