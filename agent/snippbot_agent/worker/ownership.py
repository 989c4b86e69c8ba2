"""Which cell a piece of running code belongs to, so that a thread or task left behind stays out of later cells."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

_ATTRIBUTE = "_snippbot_cell"
_present = 0
_owner: ContextVar[int] = ContextVar("cell")  # asyncio's tasks inherit it by themselves


def begin_cell() -> int:
    """Returns the cell's number, from 1."""
    global _present
    _present += 1
    _owner.set(_present)
    return _present


def in_present_cell() -> bool:
    return _owning_cell() == _present


def follow_threads() -> None:
    """From now on a thread belongs to whoever starts it, and a pool's task to whoever submits it."""
    from concurrent.futures import ThreadPoolExecutor

    plain_start, plain_submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start(thread: threading.Thread) -> None:
        if getattr(getattr(thread, "_target", None), "__module__", None) == "multiprocessing.pool":
            _follow_thread_pools()  # not sooner, since the module is slow to import
        else:
            setattr(thread, _ATTRIBUTE, _owning_cell())
        plain_start(thread)

    def submit(executor: ThreadPoolExecutor, task: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        return plain_submit(executor, _owned(task), *args, **keywords)

    threading.Thread.start = start  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign, assignment]


@cache
def _follow_thread_pools() -> None:
    from inspect import signature
    from multiprocessing.pool import ThreadPool

    def owning(method: Callable[..., Any]) -> Callable[..., Any]:
        bind = signature(method).bind

        @wraps(method)
        def submit(*args: Any, **keywords: Any) -> Any:
            call = bind(*args, **keywords)
            for name in ("func", "callback", "error_callback"):
                if call.arguments.get(name) is not None:
                    call.arguments[name] = _owned(call.arguments[name])
            return method(*call.args, **call.kwargs)

        return submit

    for name in ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered"):
        setattr(ThreadPool, name, owning(getattr(ThreadPool, name)))


def _owning_cell() -> int:
    return _owner.get(0) or getattr(threading.current_thread(), _ATTRIBUTE, _present)


def _owned(task: Callable[..., Any]) -> Callable[..., Any]:
    """It will run for the caller's cell, on whichever thread."""
    return partial(_run_for, _owning_cell(), task)


def _run_for(cell: int, task: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    _owner.set(cell)
    return task(*args, **keywords)
