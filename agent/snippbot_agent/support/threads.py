"""Blocking work beside an event loop."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_tasks: set[asyncio.Task[Any]] = set()


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread` for work that may hang: it takes no pool slot and never delays exit."""
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(done)


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that nobody awaits: it is kept alive, and its failure is logged."""
    task = asyncio.get_running_loop().create_task(work)
    _tasks.add(task)
    task.add_done_callback(_reap)
    return task


async def finish_within(seconds: float, clean_up: Coroutine[Any, Any, T]) -> T:
    """For a task that has been cancelled. Raises TimeoutError.

    In such a task `asyncio.timeout` raises CancelledError on Python 3.11.2, which Debian 12 and Raspberry Pi OS ship.
    So the clean-up, with any timeouts inside it, gets a task of its own.
    """
    return await asyncio.wait_for(asyncio.create_task(clean_up), seconds)


def _reap(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled() and (error := task.exception()):
        logging.getLogger("snippbot").error("A background task failed", exc_info=error)
