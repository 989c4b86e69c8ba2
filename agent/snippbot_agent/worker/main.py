"""The worker's loop: one request, one cell."""

from __future__ import annotations

import builtins
import importlib
import json
import os
import sys
from types import ModuleType
from typing import Any

from snippbot_agent.protocol import values
from snippbot_agent.worker import display, execution, interrupts, ownership
from snippbot_agent.worker.replies import Replies, Reply
from snippbot_agent.worker.stdio import Stdio, keep_leftovers_out, open_outlet

_BLOCK_BYTES = 512 * 1024


class Refusal(Exception):
    """A fault that a traceback would not explain."""


class Worker:
    def __init__(self) -> None:
        self._requests = open(os.dup(0), "rb")  # noqa: SIM115
        self._pid = os.getpid()
        self._stdio = Stdio()
        self._cells = 0
        self._replies: Replies | None = None
        # A real module, so that multiprocessing and dataclasses find what the cells define.
        self._module = sys.modules["__main__"] = ModuleType("__main__")
        interrupts.install()
        display.attach = self._attach
        vars(builtins)["display"] = display.display
        sys.meta_path.insert(0, display.InlineFigures())
        sys.path.insert(0, "")
        sys.argv = [""]

    def serve(self) -> None:
        for line in self._requests:
            self._serve(json.loads(line))
            del line  # it may hold secrets

    def _serve(self, request: dict[str, Any]) -> None:
        self._cells = ownership.begin_cell()
        if self._cells == 1 and not request["last"]:
            ownership.follow_threads()
            keep_leftovers_out()
        self._stdio.attach(*request["streams"], pty=request["pty"])
        self._replies = replies = Replies(open_outlet(request["replies"]))
        interrupts.reset()
        replies.send(Reply.STARTED, b".")
        display.secrets[:] = request["to_mask"]
        ending = {key: display.masked(each) if type(each) is str else each for key, each in self._run(request).items()}
        display.secrets.clear()
        if os.getpid() != self._pid:  # the cell forked, and this is the child
            os._exit(int(ending["code"]))
        for name in request["secrets"]:
            os.environ.pop(name, None)
        if not request["last"]:  # threads and exit handlers may still have something to say
            self._stdio.detach()
        forked: list[Any] = getattr(sys.modules.get("multiprocessing"), "active_children", list)()
        self._replies = None
        replies.send(Reply.ENDED, json.dumps({**ending, "children": [child.pid for child in forked]}).encode())
        replies.close()

    def _run(self, request: dict[str, Any]) -> dict[str, Any]:
        ending: dict[str, Any] = {"code": 0}
        try:
            with interrupts.allowed():
                self._prepare(request)
                try:
                    value = execution.execute(request["code"], f"<cell {self._cells}>", vars(self._module))
                except SystemExit as leaving:
                    value, ending["code"] = None, execution.exit_code(leaving)
                if value is not None:
                    display.display(value)
                    ending["table_text"] = repr(value) if display.is_table(value) else None
                if request["pull"] and not ending["code"] and os.getpid() == self._pid:
                    self._pull(request["pull"], request["pull_limit"])
                display.show_open_figures()
            return ending
        except Refusal as refusal:
            ending = {"code": 1, "hint": str(refusal)}
        except BaseException as error:
            ending = {"code": 130 if isinstance(error, KeyboardInterrupt) else 1, "hint": execution.report(error)}
        try:  # what was drawn before the error belongs to this cell, not the next
            with interrupts.allowed():
                display.show_open_figures()
        except BaseException as error:
            execution.report(error)
        return ending

    def _prepare(self, request: dict[str, Any]) -> None:
        os.environ.update(request["env"], **request["secrets"])
        if request["cwd"]:
            os.chdir(request["cwd"])
        if self._cells > 1:
            importlib.invalidate_caches()  # a module may have been put or installed meanwhile
        if request["pushed"]:
            with open(request["pushed"], "rb") as file:
                file.readinto(packed := bytearray(os.fstat(file.fileno()).st_size))
            try:
                vars(self._module).update(values.unpack(packed))
            except ValueError as error:
                raise Refusal(
                    f"{sys.executable} cannot read the pushed values: {error}. The code did not run."
                ) from None

    def _pull(self, names: list[str], limit: int) -> None:
        """Send those that can be sent, so that one wrong name does not cost a long job all its results."""
        packer, namespace, faults = values.Packer(), vars(self._module), []
        for name in names:
            try:
                packer.add(name, namespace[name])
            except KeyError:
                faults.append(f"{name} cannot be pulled, since the code left no variable of that name.")
            except values.UnsupportedValue as error:
                faults.append(str(error))
        blocks = packer.blocks()
        if (size := sum(map(len, blocks))) > limit:
            raise Refusal(
                f"The pulled values take {size >> 20:,} MiB, and the limit is {limit >> 20:,} MiB. "
                "Save them to a file, and fetch it with get()."
            )
        assert self._replies
        for block in blocks:
            for start in range(0, len(block), _BLOCK_BYTES):
                self._replies.send(Reply.VALUES, memoryview(block)[start : start + _BLOCK_BYTES])
        if faults:
            raise Refusal(" ".join(faults))

    def _attach(self, media_type: str, content: bytes) -> None:
        if (replies := self._replies) and os.getpid() == self._pid and ownership.in_present_cell():
            replies.send(Reply.ATTACHMENT, b"".join((media_type.encode(), b"\n", content)))
