"""The client's own event loop, on a background thread, so that it never touches the user's."""

import asyncio
import os
import sys
import threading
from _asyncio import Task
from collections.abc import Coroutine
from functools import cache
from typing import Any, TypeVar

from snippbot_agent.protocol.limits import MIB
from snippbot_agent.support.memory import reuse_buffers

T = TypeVar("T")
_starting = threading.Lock()
_running: dict[int, tuple[asyncio.AbstractEventLoop, threading.Thread]] = {}


def background_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_for(os.getpid())  # a forked child needs its own


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the background loop and wait for it. An interrupt cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, background_loop())
    try:
        return future.result()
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
