"""Heartbeats as DataFrames, and what goes into them."""

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import msgspec

from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.metrics import QueryMetrics
from snippbot_nb.client.connection import Connection
from snippbot_nb.client.job import Job
from snippbot_nb.client.result import FleetResults
from snippbot_nb.client.selection import Selection, selector
from snippbot_nb.client.targets import DeviceBase, FleetBase, Target
from snippbot_nb.client.times import Duration, Moment, moment, seconds

if TYPE_CHECKING:
    import pandas as pd

Columns = str | Sequence[str]


class HubMetrics:
    connection: Connection

    def metrics(
        self,
        target: Selection | None = None,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        every: Duration | None = None,
        columns: Columns | None = None,
    ) -> "pd.DataFrame":
        """A row for each heartbeat, oldest first: `time` in UTC, `device`, and its figures, NaN where it has none.

        `since` and `until` take a duration ago, such as "2h", or a timestamp. `every="1min"` gives a row for each
        minute in which a device sent any, with their means. `columns` picks figures.
        """
        return _fetch(self.connection, None if target is None else selector(target), {}, since, until, every, columns)


def metrics_during(jobs: Sequence[Job], **options: Any) -> "pd.DataFrame":
    """The heartbeats of each job's device, from the job's start to its end."""
    if not jobs:
        raise InvalidInput("There are no results here, so no heartbeats either. See hub.metrics().")
    connection = jobs[0].hub.connection
    spans = {
        record.device_id: (record.started_at, record.finished_at or connection.hub_time())
        if record.started_at
        else (record.created_at, record.created_at)
        for record in (job.record for job in jobs)
    }
    options.setdefault("since", min(start for start, _ in spans.values()))
    options.setdefault("until", max(end for _, end in spans.values()))
    return _fetch(connection, ",".join(spans), spans, **options)


class _Measured(Target):
    if TYPE_CHECKING:

        def run(self, command: str, /, *, args: Any = None, **options: Any) -> Any: ...

    def metrics(self, **options: Any) -> "pd.DataFrame":
        """Its heartbeats. Takes the options of `hub.metrics`."""
        return self.hub.metrics(self, **options)

    def set_heartbeat(self, interval: Duration | None, **options: Any) -> Self:
        """Send a heartbeat this often from now on, also after a restart. None goes back to the agent's config."""
        self.run("set_heartbeat", interval=None if interval is None else seconds(interval, "interval"), **options)
        return self

    def track(self, name: str, script: str, **options: Any) -> Self:
        """Add the number that `script` prints to each heartbeat, as the column `name`, until `untrack`.

        Whenever it fails the figure is NaN. It is tried at once, and a warning tells of a failure then.
        """
        returned = self.run("track", name=name, script=script, **options)
        results = returned.values() if isinstance(returned, FleetResults) else [returned]
        failed = [result for result in results if isinstance(result.data, dict) and result.data.get("problem")]
        if failed:
            where = failed[0].device + (f" and {len(failed) - 1} more" if len(failed) > 1 else "")
            warnings.warn(f"{name} is NaN on {where} for now: {failed[0].data['problem']}", stacklevel=2)
        return self

    def untrack(self, name: str, **options: Any) -> Self:
        """Stop tracking a figure. Its past stays."""
        self.run("untrack", name=name, **options)
        return self


class DeviceMetrics(DeviceBase, _Measured):
    @property
    def tracked(self) -> list[str]:
        """The names of the figures that it tracks."""
        names = self.refresh()[0].facts.get("tracked")
        return [str(name) for name in names] if isinstance(names, list) else []


class FleetMetrics(FleetBase, _Measured):
    pass


def _fetch(
    connection: Connection,
    target: str | None,
    spans: dict[str, tuple[float, float]],
    since: Moment | None = None,
    until: Moment | None = None,
    every: Duration | None = None,
    columns: Columns | None = None,
) -> "pd.DataFrame":
    call = QueryMetrics(
        target,
        None if since is None else moment(since, "since", connection.hub_time()),
        None if until is None else moment(until, "until", connection.hub_time()),
        None if every is None else seconds(every, "every"),
        None if columns is None else figure_names(columns),
        spans,
    )
    if call.since is not None and call.until is not None and call.since > call.until:
        raise InvalidInput(f"since={since!r} is later than until={until!r}. Swap them.")
    return as_frame(connection.call_raw(call))


def figure_names(columns: Columns) -> list[str]:
    """From a list, or from text such as "cpu_percent, load_1m"."""
    return re.findall(r"[^,\s]+", columns if isinstance(columns, str) else ",".join(map(str, columns)))


def as_frame(reply: bytes) -> "pd.DataFrame":
    """The reply to QueryMetrics."""
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    from snippbot_agent.protocol.packing import unpack

    batch = pa.ipc.open_stream(reply).read_next_batch()
    figures = msgspec.json.decode(batch.schema.metadata[b"figures"], type=list[str])
    block = np.empty((len(figures), len(batch)))  # as pandas keeps them, so that it copies nothing
    for row, name in zip(block, figures, strict=True):
        if name in batch.schema.names:
            unpack(batch[name].to_numpy(), out=row)
        else:
            row.fill(np.nan)
    frame = pd.DataFrame(block.T, columns=figures, copy=False)
    devices = batch["device"]
    frame.insert(0, "device", pd.Index(devices.dictionary.to_pylist(), dtype=str).take(devices.indices.to_numpy()))
    frame.insert(0, "time", pd.DatetimeIndex(batch["time"].to_numpy(), tz="UTC"))
    return frame
