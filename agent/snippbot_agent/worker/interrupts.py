"""Turning the agent's stop signal into KeyboardInterrupt, in the user's code and never in ours."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_REPEAT_AFTER_S = 2  # the agent signals ten times a second, and clean-up code needs its time

_allowed = False
_pending = False
_last_stop: float | None = None


def install() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    if sys.platform != "win32":
        # Not SIGINT, which os.system() ignores while it waits: the cell would go on with its next line.
        signal.signal(signal.SIGURG, _stop)


def reset() -> None:
    global _pending, _last_stop
    _pending, _last_stop = False, None


@contextmanager
def allowed(value: bool = True) -> Iterator[None]:
    global _allowed
    before, _allowed = _allowed, value
    try:
        _raise_if_due()
        yield
    finally:
        _allowed = before
    _raise_if_due()


@contextmanager
def held() -> Iterator[None]:
    """An interrupt within the block is raised after it."""
    if threading.current_thread() is threading.main_thread():
        with allowed(False):
            yield
    else:
        yield


def _stop(number: int, frame: FrameType | None) -> None:
    global _last_stop
    if _last_stop is None or time.monotonic() - _last_stop > _REPEAT_AFTER_S:
        first, _last_stop = _last_stop is None, time.monotonic()
        theirs = signal.getsignal(signal.SIGINT)  # a training loop may have its own way to stop
        (theirs if first and _allowed and callable(theirs) else _interrupt)(signal.SIGINT, frame)


def _interrupt(number: int, frame: FrameType | None) -> None:
    global _pending
    _pending = True
    _raise_if_due()


def _raise_if_due() -> None:
    global _pending
    if _pending and _allowed:
        _pending = False
        raise KeyboardInterrupt
