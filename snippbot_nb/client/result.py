"""What a job left: on one device, and on a fleet."""

import io
import json
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from snippbot_agent.protocol import log
from snippbot_agent.protocol.errors import InvalidInput, LimitExceeded
from snippbot_agent.protocol.lifecycle import EXIT_CANNOT_START, Status
from snippbot_agent.protocol.log import Attachment, Channel
from snippbot_nb.client.by_device import ByDevice
from snippbot_nb.client.errors import CommandFailed, FleetFailed
from snippbot_nb.client.shown import Shown
from snippbot_nb.client.values import FleetValues, pulled

if TYPE_CHECKING:
    import pandas as pd

    from snippbot_nb.client.job import Job

_REPR_CHARACTERS = 2000


class Result(Shown):
    """A job's ending and output. In a fleet's results, a device that went silent has `status` None."""

    def __init__(self, job: "Job") -> None:
        record = job.record
        outcome = record.outcome
        self.job = job
        self.id, self.device, self.command = record.id, record.device, record.command
        self.status: Status | None = outcome.status if outcome else None
        self.exit_code = outcome.exit_code if outcome else None
        self.duration = outcome.duration if outcome else None
        self.error = outcome.error if outcome else job.silence_message()
        """Why it failed, or a hint; empty if its exit code says it all."""
        self.dropped_bytes = outcome.dropped_bytes if outcome else 0
        """How much output is missing from the middle, past the limit."""

    @property
    def ok(self) -> bool:
        return self.status == "success"

    @cached_property
    def stdout_bytes(self) -> bytes:
        return b"".join(self._pieces(Channel.STDOUT))

    @cached_property
    def stderr_bytes(self) -> bytes:
        return b"".join(self._pieces(Channel.STDERR))

    @cached_property
    def stdout(self) -> str:
        return b"".join(self._pieces(Channel.STDOUT)).decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        return b"".join(self._pieces(Channel.STDERR)).decode(errors="replace")

    @cached_property
    def data(self) -> Any:
        """What the command returned, for those that return a value; otherwise None."""
        records = deque(log.records(self.job.feed.blocks(), Channel.DATA), maxlen=1)
        return self._parse_json(records[0], "data") if records else None

    @cached_property
    def attachments(self) -> list[Attachment]:
        """Pictures and other binary values."""
        return [Attachment.unpack(record) for record in log.records(self.job.feed.blocks(), Channel.ATTACHMENT)]

    @cached_property
    def values(self) -> dict[str, Any]:
        """The variables that a `python` job was asked to `pull`, by name."""
        return pulled(self)

    def json(self) -> Any:
        """Its stdout, parsed as JSON."""
        return self._parse_json(self._whole_stdout(), "stdout")

    def read_csv(self, **options: Any) -> "pd.DataFrame":
        """Its stdout, read by `pandas.read_csv`."""
        import pandas as pd

        frame: pd.DataFrame = pd.read_csv(io.BytesIO(self._whole_stdout()), **options)
        return frame

    def to_frame(self) -> "pd.DataFrame":
        """The command's table if it returns one, and otherwise one row."""
        import pandas as pd

        return pd.DataFrame(self.data) if is_table(self.data) else FleetResults([self]).to_frame()

    def metrics(self, **options: Any) -> "pd.DataFrame":
        """The device's heartbeats while the job ran."""
        return FleetResults([self]).metrics(**options)

    def check(self) -> "Result":
        """Raise CommandFailed unless the job succeeded."""
        if not self.ok:
            raise CommandFailed(self)
        return self

    def summary(self) -> str:
        if self.status in ("success", "error") and self.exit_code != EXIT_CANNOT_START:
            ending = f"exited with {self.exit_code}"
        else:
            endings = {"error": "failed", "timeout": "timed out", None: "has not finished"}
            ending = endings.get(self.status, f"was {self.status}")
        return f"{self.command} on {self.device} {ending}. {self.error}".strip()

    def stdout_tail(self, size: int = _REPR_CHARACTERS) -> str:
        """The end of stdout, without holding all of it in memory."""
        return _tail(self._pieces(Channel.STDOUT), size)

    def stderr_tail(self, size: int = _REPR_CHARACTERS) -> str:
        return _tail(self._pieces(Channel.STDERR), size)

    def __bool__(self) -> bool:
        """So that `if pi.shell("test -e x", check=False):` means what it says."""
        return self.ok

    def __repr__(self) -> str:
        took = "" if self.duration is None else f" [{self.duration:.3f} s]"
        data = "" if self.data is None else repr(self.data)[:_REPR_CHARACTERS]
        parts = [f"<Result: {self.summary()}{took}>", self.stdout_tail(), self.stderr_tail(), data]
        return "\n".join(part.rstrip("\n") for part in parts if part)

    def _pieces(self, channel: Channel) -> Iterator[memoryview]:
        return (piece.data for piece in log.pieces(self.job.feed.blocks()) if piece.channel == channel)

    def _whole_stdout(self) -> bytes:
        if self.dropped_bytes:
            raise LimitExceeded(
                "Part of this output is missing, so it cannot be parsed. "
                "Write output that large to a file, and fetch it with get()."
            )
        return self.stdout_bytes

    def _parse_json(self, content: bytes, what: str) -> Any:
        try:
            return json.loads(content)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(
                f"The {what} from {self.device} is not JSON ({error}). It starts: {content[:80]!r}"
            ) from None


class FleetResults(Shown, ByDevice[Result]):
    """Each device's Result, by name, in the fleet's order."""

    def __init__(self, results: Iterable[Result]) -> None:
        super().__init__({result.device: result for result in results})

    @property
    def ok(self) -> bool:
        return all(result.ok for result in self._entries.values())

    @cached_property
    def values(self) -> FleetValues:
        """The pulled variables, by name. Called, it gives the Results, as in any mapping."""
        return FleetValues(self._entries)

    @property
    def failed(self) -> "FleetResults":
        return FleetResults(result for result in self._entries.values() if not result.ok)

    def check(self) -> "FleetResults":
        """Raise FleetFailed unless the job succeeded everywhere."""
        if not self.ok:
            raise FleetFailed(self)
        return self

    def to_frame(self) -> "pd.DataFrame":
        """A row for each device. The fields of a command that returns a dict become columns."""
        import pandas as pd

        columns = ["device", "status", "exit_code", "duration", "stdout", "stderr", "error"]
        rows = []
        for result in self._entries.values():
            row = {column: getattr(result, column) for column in columns}
            data = (
                result.data if isinstance(result.data, dict) else {} if result.data is None else {"data": result.data}
            )
            rows.append(row | {f"data_{key}" if key in row else key: value for key, value in data.items()})
        return pd.DataFrame(rows or None, columns=None if rows else columns).astype(
            {"exit_code": "Int64", "duration": float}
        )

    def metrics(self, **options: Any) -> "pd.DataFrame":
        """Each device's heartbeats while its job ran."""
        from snippbot_nb.client.features.metrics import metrics_during

        return metrics_during([result.job for result in self._entries.values()], **options)

    def __repr__(self) -> str:
        failures = [f"  {result.summary()}" for result in list(self.failed.values())[:10]]
        return "\n".join([f"<FleetResults: {len(self) - len(self.failed)} of {len(self)} succeeded>", *failures])


def is_table(data: object) -> bool:
    return isinstance(data, list) and all(isinstance(row, dict) for row in data)


def _tail(pieces: Iterable[memoryview], size: int) -> str:
    tail, cut = b"", False
    for piece in pieces:
        cut = cut or len(tail) + len(piece) > size
        tail = (tail + piece[-size:])[-size:]
    return "…" * cut + tail.decode(errors="replace")
