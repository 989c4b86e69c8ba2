"""A transfer's progress bar. It is text, which looks the same in a terminal, a notebook and a saved notebook."""

import sys
import time
from typing import Any

_SILENT_FOR_S = 0.5


def _is_watched() -> bool:
    # IPython's kernel replaces stderr with a stream of its own.
    return sys.stderr is not None and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"))


class ProgressBar:
    def __init__(self, title: str, *, wanted: bool) -> None:
        self._title = title
        self._due = time.monotonic() + _SILENT_FOR_S if wanted and _is_watched() else float("inf")
        self._bar: Any = None

    def show(self, done_bytes: int, total_bytes: int) -> None:
        if self._bar is None:
            if time.monotonic() < self._due or not total_bytes:
                return
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._title,
                total=total_bytes,
                initial=min(done_bytes, total_bytes),
                unit="B",
                unit_scale=True,
                unit_divisor=1024,
                miniters=0,
                mininterval=0.2,
                ncols=None if sys.stderr.isatty() else 100,
            )
        self._bar.total = max(total_bytes, done_bytes)
        self._bar.update(max(0, done_bytes - self._bar.n))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
