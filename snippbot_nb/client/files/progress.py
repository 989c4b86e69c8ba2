"""A transfer's progress bar. It is text, which looks the same in a terminal, a notebook and a saved notebook."""

import sys
import time
from typing import Any, TextIO

_SILENT_FOR_S = 0.5


def _watched_stream() -> TextIO | None:
    # A notebook paints stderr red, as for an error.
    if type(sys.stdout).__module__.startswith("ipykernel"):
        return sys.stdout
    return sys.stderr if sys.stderr and sys.stderr.isatty() else None


class ProgressBar:
    def __init__(self, title: str, *, wanted: bool) -> None:
        self._title = title
        self._stream = _watched_stream() if wanted else None
        self._due = time.monotonic() + _SILENT_FOR_S
        self._bar: Any = None

    def show(self, done_bytes: int, total_bytes: int) -> None:
        if self._bar is None:
            if not self._stream or time.monotonic() < self._due or not total_bytes:
                return
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._title,
                file=self._stream,
                total=total_bytes,
                initial=min(done_bytes, total_bytes),
                unit="B",
                unit_scale=True,
                unit_divisor=1024,
                miniters=0,
                mininterval=0.2,
                ncols=None if self._stream.isatty() else 90,
            )
        self._bar.total = max(total_bytes, done_bytes)
        self._bar.update(max(0, done_bytes - self._bar.n))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
