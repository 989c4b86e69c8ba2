"""The Python values that go to a `python` job and come back from it."""

import asyncio
import contextlib
import keyword
from collections.abc import Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from typing import TYPE_CHECKING, Any

from snippbot_agent.protocol import log
from snippbot_agent.protocol.errors import InvalidInput, PipeBroken, ProtocolError
from snippbot_agent.protocol.limits import KIB, PIPE_MESSAGE_BYTES
from snippbot_agent.protocol.values import UnsupportedValue, pack, unpack
from snippbot_nb.client.feed import Feed
from snippbot_nb.client.loop import background_loop

if TYPE_CHECKING:
    from snippbot_nb.client.result import Result

# These ride in the request, which the hub holds for a job that must wait; the rest needs this process to stay.
_IN_REQUEST_BYTES = 256 * KIB


def pack_arguments(command: str, arguments: dict[str, Any]) -> memoryview:
    """Turn `push` and `pull` into what the contract takes, in place. Returns what must follow on the job's pipe."""
    if command != "python":
        return memoryview(b"")
    if isinstance(pull := arguments.get("pull"), str):
        arguments["pull"] = pull.replace(",", " ").split()
    push = arguments.pop("push", None)
    if push is None or (isinstance(push, Mapping | str | bytes) and not push):
        return memoryview(b"")
    if not isinstance(push, Mapping):
        raise InvalidInput('push takes the values by name, as in push={"frame": frame}.')
    for name in push:
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise InvalidInput(f"{name!r} cannot be pushed, since it is not a Python variable's name.")
    try:
        packed = memoryview(pack(push))
    except UnsupportedValue as error:
        raise InvalidInput(str(error)) from None
    arguments["push"] = packed[:_IN_REQUEST_BYTES]
    return packed[_IN_REQUEST_BYTES:]


def start_uploads(feeds: Sequence[Feed], rest: memoryview) -> None:
    """Send `rest` down each job's pipe once the job runs. A feed loses its pipe when that is over."""
    for feed in feeds:
        asyncio.run_coroutine_threadsafe(_upload(feed, rest), background_loop())


async def _upload(feed: Feed, rest: memoryview) -> None:
    pipe = feed.pipe
    assert pipe

    def give_up_if_done(feed: Feed) -> None:
        if feed.done:
            pipe.break_off("The job has ended.")

    feed.listeners.append(give_up_if_done)
    give_up_if_done(feed)
    with contextlib.suppress(PipeBroken):  # the job's own result tells what became of it
        for start in range(0, len(rest), PIPE_MESSAGE_BYTES):
            await pipe.send(rest[start : start + PIPE_MESSAGE_BYTES])
        await pipe.receive()  # the device has it all
    feed.listeners.remove(give_up_if_done)
    feed.pipe = None
    feed.announce()


def pulled(result: "Result") -> dict[str, Any]:
    packed = bytearray()
    for piece in log.pieces(result.job.feed.blocks()):
        if piece.channel == log.Channel.VALUES:
            packed += piece.data
    try:
        return unpack(packed) if packed else {}
    except ValueError as error:
        raise ProtocolError(f"The values from {result.device} cannot be read: {error}.") from None


class FleetValues(Mapping[str, Any]):
    """Each pulled name's values: one DataFrame with a `device` column if all are DataFrames, else a dict by device.

    A FleetResults is itself a mapping, so calling this gives what `values()` should: the Results.
    """

    def __init__(self, results: Mapping[str, "Result"]) -> None:
        self._results = results

    def __call__(self) -> ValuesView["Result"]:
        return ValuesView(self._results)

    def __getitem__(self, name: str) -> Any:
        return self._gathered[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._gathered)

    def __len__(self) -> int:
        return len(self._gathered)

    def __repr__(self) -> str:
        return repr(self._gathered)

    @cached_property
    def _gathered(self) -> dict[str, Any]:
        by_name: dict[str, dict[str, Any]] = {}
        for device, result in self._results.items():
            for name, value in (result.values if result.ok else {}).items():
                by_name.setdefault(name, {})[device] = value
        return {name: _stack(by_device) for name, by_device in by_name.items()}


def _stack(by_device: dict[str, Any]) -> Any:
    if any(type(value).__name__ != "DataFrame" for value in by_device.values()):
        return by_device
    import pandas as pd

    frames = []
    for device, frame in by_device.items():
        # A device's own `device` column is kept, under the name that to_frame() would give it.
        frames.append(frame.rename(columns={"device": "data_device"}) if frame.shape[1] else pd.DataFrame())
        frames[-1].insert(0, "device", device)
    numbered = all(isinstance(frame.index, pd.RangeIndex) and frame.index.name is None for frame in frames)
    return pd.concat(frames, ignore_index=numbered)
