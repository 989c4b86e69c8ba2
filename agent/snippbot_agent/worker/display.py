"""Showing values: tables as text cells, figures and images as pictures, and the rest as their repr."""

from __future__ import annotations

import importlib.util
import io
import json
import os
import sys
from collections.abc import Callable
from typing import Any

TABLE = "application/vnd.snippbot.table+json"
_ALL_ROWS_UP_TO, _END_ROWS, _END_COLUMNS = 60, 5, 10
_GAP = "..."

attach: Callable[[str, bytes], None] = lambda media_type, content: None  # noqa: E731
"""Replaced by the worker when it starts."""
secrets: list[str] = []
"""The present cell's. The agent masks them in its output, but cannot once they are JSON."""


def masked(text: str) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "*" * 8)
    return text.encode(errors="replace").decode()  # nor may it hold half a surrogate pair


def display(*values: object) -> None:
    """Show each value in the notebook, as a cell's last expression is shown."""
    for value in values:
        if is_table(value):
            attach(TABLE, json.dumps(_table(value)).encode())
        elif _is_instance(value, "matplotlib.figure", "Figure"):
            _show_figure(value)
        elif picture := _picture(value):
            attach(*picture)
        else:
            print(repr(value))


def is_table(value: object) -> bool:
    return _is_instance(value, "pandas", "DataFrame") or _is_instance(value, "pandas", "Series")


def show_open_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        try:
            for number in pyplot.get_fignums():
                if (figure := pyplot.figure(number)).axes or figure.images or figure.texts:
                    _show_figure(figure)
        finally:
            pyplot.close("all")


class InlineFigures:
    """An import hook that selects our backend. MPLBACKEND cannot name it: child processes would fail to import it."""

    def find_spec(self, name: str, *_: object) -> Any:
        if name != "matplotlib" or os.environ.get("MPLBACKEND") != "Agg":
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if not spec or not spec.loader:
            sys.meta_path.insert(0, self)  # it may yet be installed
            return None
        plain_exec = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            plain_exec(module)
            module.rcParams["backend"] = "module://snippbot_agent.worker.matplotlib_backend"

        spec.loader.exec_module = exec_module
        return spec


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _show_figure(figure: Any) -> None:
    try:
        figure.savefig(png := io.BytesIO(), format="png", bbox_inches="tight")
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)
    attach("image/png", png.getvalue())


def _picture(value: Any) -> tuple[str, bytes] | None:
    for kind in ("png", "jpeg"):
        if (method := getattr(type(value), f"_repr_{kind}_", None)) and isinstance(content := method(value), bytes):
            return f"image/{kind}", content
    return None


def _table(value: Any) -> dict[str, Any]:
    frame = value if value.ndim == 2 else value.to_frame("" if value.name is None else value.name)
    row_count, column_count = frame.shape
    cut_rows, cut_columns = row_count > _ALL_ROWS_UP_TO, column_count > 2 * _END_COLUMNS
    part = frame.iloc[_ends(_END_ROWS, cut_rows), _ends(_END_COLUMNS, cut_columns)]
    index, labels = list(map(_label, part.index)), list(map(_label, part.columns))
    columns = [_texts(part.iloc[:, [place]]) for place in range(len(labels))]
    if cut_columns:
        labels.insert(_END_COLUMNS, _GAP)
        columns.insert(_END_COLUMNS, [_GAP] * len(index))
    rows = [[column[place] for column in columns] for place in range(len(index))]
    if cut_rows:
        index.insert(_END_ROWS, _GAP)
        rows.insert(_END_ROWS, [_GAP] * len(labels))
    index_name = ", ".join(str(name) for name in frame.index.names if name is not None)
    return {"columns": labels, "index": index, "index_name": index_name, "rows": rows, "shape": frame.shape}


def _ends(count: int, cut: bool) -> list[int] | slice:
    return [*range(count), *range(-count, 0)] if cut else slice(None)


def _label(label: object) -> str:
    return masked(", ".join(map(str, label)) if isinstance(label, tuple) else str(label))[:200]


def _texts(column: Any) -> list[str]:
    """Each value as pandas prints it."""
    if column.empty:
        return []
    lines = column.to_string(index=False, header=False, max_colwidth=80).split("\n")
    texts = lines if len(lines) == len(column) else map(_label, column.iloc[:, 0])
    return [masked(text).strip() for text in texts]
