"""Running a cell's code, and reporting its errors."""

from __future__ import annotations
import __future__

import ast
import contextlib
import io
import linecache
import os
import re
import sys
import textwrap
import traceback
from functools import cache
from types import CodeType
from typing import Any

_CO_COROUTINE = 0x80  # inspect has it, but is slow to import
_FUTURE_FLAGS = __future__.annotations.compiler_flag
_features = 0  # what earlier cells imported from __future__


def execute(code: str, name: str, namespace: dict[str, Any]) -> Any:
    """Run `code`, and return the value of its last expression unless a semicolon ends it."""
    if re.match(r"([ \t]*\r?\n)*[ \t]+[^\s#]", code):  # indented as a whole, as in a function's string
        code = textwrap.dedent(code)
    lines = io.StringIO(code + "\n", newline=None).readlines()
    linecache.cache[name] = (len(code), None, lines, name)  # for tracebacks, also in later cells
    tree = _compile("".join(lines), name, "exec", ast.PyCF_ONLY_AST)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or _ends_in_semicolon(last, lines):
        _run(_compile(tree, name, "exec"), namespace)
        return None
    del tree.body[-1]
    body, expression = _compile(tree, name, "exec"), _compile(ast.Expression(last.value), name, "eval")
    _run(body, namespace)
    return _run(expression, namespace)


def report(error: BaseException) -> str:
    """Print the traceback without our own frames. Returns the error in one line."""
    own_folder = os.path.dirname(__file__)
    described = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in described.stack if os.path.dirname(frame.filename) != own_folder]
    if not any(frame.filename.startswith("<cell") for frame in theirs):
        theirs = theirs[-1:] if not isinstance(error, KeyboardInterrupt) else []
    described.stack[:] = theirs
    with (
        contextlib.suppress(OSError),
        open(2, "w", encoding="utf-8", errors="backslashreplace", closefd=False) as stderr,
    ):
        stderr.write("".join(described.format()))
    summary = next((line for line in described.format_exception_only() if not line.startswith(" ")), "")
    return summary.partition("\n")[0]


def exit_code(request: SystemExit) -> int:
    """As the interpreter itself would treat it."""
    if request.code is None or isinstance(request.code, int):
        return (request.code or 0) % 256
    print(request.code, file=sys.stderr)
    return 1


def _compile(source: Any, name: str, mode: str, flags: int = 0) -> Any:
    global _features
    compiled = compile(source, name, mode, flags | _features | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    _features |= getattr(compiled, "co_flags", 0) & _FUTURE_FLAGS
    return compiled


def _ends_in_semicolon(last: ast.Expr, lines: list[str]) -> bool:
    return lines[(last.end_lineno or 0) - 1].encode()[last.end_col_offset :].lstrip().startswith(b";")


def _run(code: CodeType, namespace: dict[str, Any]) -> Any:
    value = eval(code, namespace)
    if not code.co_flags & _CO_COROUTINE:
        return value
    task = _event_loop().create_task(value)
    try:
        return _event_loop().run_until_complete(task)
    finally:
        if task.cancel():  # interrupted: it must not go on in the next cell that awaits
            _event_loop().run_until_complete(sys.modules["asyncio"].wait([task]))


@cache
def _event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()
