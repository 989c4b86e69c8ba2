"""The tables that built-in commands return, as DataFrames with the same columns and types when empty."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

import msgspec

from snippbot_agent.protocol.errors import ProtocolError
from snippbot_nb.client.result import FleetResults, Result

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
_DTYPES = {int: "int64", int | None: "Int64", float | None: "float64", bool: "bool"}


def data_as(result: Result, kind: type[T]) -> T:
    try:
        return msgspec.convert(result.data, kind)
    except msgspec.ValidationError as error:
        raise ProtocolError(f"{result.device} gave a malformed result for {result.command}: {error}.") from None


def table(outcome: Result | FleetResults, row_type: type[msgspec.Struct]) -> "pd.DataFrame":
    """A fleet's table starts with a `device` column. A job that failed, under check=False, adds no rows."""
    import pandas as pd

    results: Iterable[Result] = [outcome] if isinstance(outcome, Result) else outcome.values()
    rows = [
        (result.device, *msgspec.structs.astuple(row))
        for result in results
        if result.ok
        for row in data_as(result, list[row_type])  # type: ignore[valid-type]
    ]
    dtypes = {field.name: _DTYPES.get(field.type) for field in msgspec.structs.fields(row_type)}
    frame = pd.DataFrame(rows, columns=["device", *dtypes]).astype(
        {name: kind for name, kind in dtypes.items() if kind}
    )
    return frame.drop(columns="device") if isinstance(outcome, Result) else frame
