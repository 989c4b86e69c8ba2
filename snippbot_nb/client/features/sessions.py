"""Python on a device, and sessions."""

from typing import TYPE_CHECKING, Any

from snippbot_nb.client.result import FleetResults, Result
from snippbot_nb.client.targets import DeviceBase, FleetBase

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = [
    "name",
    "kind",
    "state",
    "interpreter",
    "cwd",
    "cells",
    "idle_seconds",
    "memory_mb",
    "pid",
    "job",
    "why_ended",
]


class DeviceSessions(DeviceBase):
    def python(self, code: str, **options: Any) -> Result:
        """Run code as a notebook cell runs. `push={"a": 1}` defines variables first; `pull=["b"]` fills `.values`.

        Also takes `session`, `interpreter`, `cwd`, `env`, `stdin`, `pty`, `secrets`, and the options of `run`.
        """
        return self.run("python", code=code, **options)

    def sessions(self) -> "pd.DataFrame":
        """A row for each shell or Python session."""
        return _frame(self.run("list_sessions").data, _COLUMNS)

    def close_session(self, name: str) -> None:
        """End a session and all that it left running."""
        self.run("close_session", session=name)

    def reset_session(self, name: str) -> None:
        """Make the session's next cell start afresh, in the same interpreter. It need not exist yet."""
        self.run("reset_session", session=name)


class FleetSessions(FleetBase):
    def python(self, code: str, **options: Any) -> FleetResults:
        """`Device.python` on every device. `.values[name]` is a dict by device, or one DataFrame."""
        return self.run("python", code=code, **options)

    def sessions(self) -> "pd.DataFrame":
        """A row for each session on each device."""
        results = self.run("list_sessions")
        rows = [row | {"device": device} for device, result in results.items() for row in result.data]
        return _frame(rows, ["device", *_COLUMNS])

    def close_session(self, name: str) -> None:
        self.run("close_session", session=name)

    def reset_session(self, name: str) -> None:
        self.run("reset_session", session=name)


def _frame(rows: list[dict[str, Any]], columns: list[str]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=columns).astype({"cells": "Int64", "pid": "Int64"})
