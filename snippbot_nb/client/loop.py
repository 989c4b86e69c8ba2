"""The client's own event loop, on a background thread, so that it never touches the user's."""

import asyncio
import contextlib
import math
import os
import sys
import threading
import time
from _asyncio import Task
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from snippbot_agent.protocol.limits import MIB
from snippbot_agent.support.memory import reuse_buffers

T = TypeVar("T")
_SLICE_S = 0.1
_starting = threading.Lock()
_running: dict[int, tuple[asyncio.AbstractEventLoop, threading.Thread]] = {}


def background_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_for(os.getpid())  # a forked child needs its own


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the background loop and wait for it. An interrupt cancels it."""
    return result_of(asyncio.run_coroutine_threadsafe(work, background_loop()))


def result_of(future: Future[T], timeout_s: float | None = None) -> T:
    """Wait for it, and cancel it on an interrupt or a TimeoutError.

    In slices, because a wait on a lock sleeps through a Ctrl-C that came just before it, and on Windows through any.
    """
    deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
    try:
        while not future.done() and (left := deadline - time.monotonic()) > 0:
            with contextlib.suppress(TimeoutError):
                future.exception(min(left, _SLICE_S))
        return future.result(0)
    finally:
        future.cancel()


@cache
def _loop_for(pid: int) -> asyncio.AbstractEventLoop:
    reuse_buffers(24 * MIB)
    loop: asyncio.AbstractEventLoop
    if sys.platform == "win32":
        loop = asyncio.new_event_loop()
    else:
        import uvloop

        loop = uvloop.new_event_loop()
    # nest_asyncio swaps asyncio.Task for a class under which, on Python 3.14, no timeout works.
    loop.set_task_factory(lambda loop, coro, **options: Task(coro, loop=loop, context=options.get("context")))
    thread = threading.Thread(target=loop.run_forever, name="snippbot-nb", daemon=True)
    thread.start()
    _running[pid] = loop, thread
    return loop


def stop() -> None:
    """For the interpreter's exit: uvloop crashes the process if it wakes while Python is being torn down."""
    if running := _running.get(os.getpid()):
        loop, thread = running
        loop.call_soon_threadsafe(loop.stop)
        thread.join(2)
