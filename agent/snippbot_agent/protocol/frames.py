"""Messages and chunks to bytes, and back.

A frame that starts with `{` is text: a JSON envelope around one message. Any other frame is a binary chunk.
"""

import struct
from collections.abc import Callable
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import msgspec

from snippbot_agent.protocol.errors import ProtocolError


class Message(msgspec.Struct, omit_defaults=True):
    """The payload of a text frame."""


class Unknown(Message):
    """A message of a type that this release does not know; receivers ignore it."""

    type: str


class Received(NamedTuple):
    message: Message
    id: str


class _Envelope(msgspec.Struct):
    type: str
    id: str = ""
    payload: msgspec.Raw = msgspec.Raw(b"{}")


M = TypeVar("M", bound=Message)
_types: dict[type[Message], str] = {}
_decoders: dict[str, msgspec.json.Decoder[Any]] = {}
_decode_envelope = msgspec.json.Decoder(_Envelope).decode
_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_encode_json = msgspec.json.Encoder().encode


def message(type_name: str) -> Callable[[type[M]], type[M]]:
    """Give a message class its `type` on the wire."""

    def register(cls: type[M]) -> type[M]:
        _types[cls] = type_name
        _decoders[type_name] = msgspec.json.Decoder(cls)
        return cls

    return register


def encode(payload: Message, id: str = "") -> bytes:
    # No `device_id`: a device's identity is its connection's.
    return _encode_json({"type": _types[type(payload)], "id": id, "payload": payload, "timestamp": datetime.now(UTC)})


def decode(frame: bytes) -> Received:
    try:
        envelope = _decode_envelope(frame)
        decoder = _decoders.get(envelope.type)
        return Received(decoder.decode(envelope.payload) if decoder else Unknown(envelope.type), envelope.id)
    except _MALFORMED as error:
        raise ProtocolError(f"Malformed message: {error}") from None


def id_in(frame: bytes) -> str:
    """The id of a frame whose payload may be malformed, to address a complaint to."""
    try:
        return _decode_envelope(frame).id
    except _MALFORMED as error:
        raise ProtocolError(f"Malformed message: {error}") from None


def is_text(frame: bytes) -> bool:
    return frame[:1] == b"{"


class Kind(IntEnum):
    OUTPUT = 1  # bytes of a job's log, from `offset`
    PIPE = 2  # one message in a job's pipe, after `offset` earlier bytes; empty at the end
    PIPE_CREDIT = 3  # the peer may send until it has sent `offset` bytes
    PIPE_BROKEN = 4
    REPLY_PART = 5  # part of the reply to the call `id`
    REPLY = 6  # its last part


class Chunk(NamedTuple):
    kind: Kind
    id: str
    offset: int
    data: memoryview


_HEADER = struct.Struct("!BBQ")


def encode_chunk(kind: Kind, id: str, offset: int = 0, data: bytes | memoryview = b"") -> bytes:
    return b"".join((_HEADER.pack(kind, len(id), offset), id.encode(), data))


def decode_chunk(frame: bytes) -> Chunk:
    try:
        kind, id_length, offset = _HEADER.unpack_from(frame)
        start = _HEADER.size + id_length
        if start > len(frame):
            raise ValueError("its id is cut short")
        return Chunk(Kind(kind), frame[_HEADER.size : start].decode("ascii"), offset, memoryview(frame)[start:])
    except (struct.error, ValueError) as error:
        raise ProtocolError(f"Malformed binary frame: {error}") from None


_LENGTH = struct.Struct("!I")


def join_frames(frames: list[bytes]) -> bytes:
    """Frames as one HTTP body, for the poll transport."""
    return b"".join(part for frame in frames for part in (_LENGTH.pack(len(frame)), frame))


def split_frames(body: bytes) -> list[bytes]:
    frames, position = [], 0
    while position < len(body):
        start = position + _LENGTH.size
        position = start + int.from_bytes(body[position:start], "big")
        if position > len(body):
            raise ProtocolError("The body ends in the middle of a frame.")
        frames.append(body[start:position])
    return frames
