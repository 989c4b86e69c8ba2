"""Runs a new release on trial: `python trial.py PLAN ARGUMENTS...`.

This file is the old version's, and uses only the standard library, so the way back needs nothing of the new one.
"""

import contextlib
import json
import os
import runpy
import shutil
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn


class Plan(NamedTuple):
    release: str  # the folder to import from
    pending_switch: str  # the file that makes it the venv's agent...
    switch: str  # ...once it is moved here
    status: str  # says when it has logged in
    spool: str
    failure: str  # where to say why it failed
    patience_s: float
    old_program: Sequence[str]


def become(command: Sequence[str]) -> NoReturn:
    """Replace this program, keeping its pid where the system can, so that a service manager sees no exit."""
    sys.stdout.flush()
    if sys.platform == "win32":
        subprocess.Popen(command)
        os._exit(0)
    os.execv(command[0], list(command))


class Trial:
    def __init__(self, plan: Plan, arguments: Sequence[str]) -> None:
        self._plan = plan
        self._arguments = list(arguments)
        self._deciding = threading.Lock()
        self._passed = self._spool_saved = False
        # The new version may change the spool's format, which the old one would then refuse.
        self._spool_copy = Path(f"{plan.spool}.before-update")

    def run(self) -> None:
        try:
            shutil.copy(self._plan.spool, self._spool_copy)
            self._spool_saved = True
            threading.Thread(target=self._watch, daemon=True).start()
            sys.path.insert(0, self._plan.release)
            sys.argv[1:] = self._arguments
            runpy.run_module("snippbot_agent", run_name="__main__")
        except SystemExit as ending:
            if ending.code:
                self._go_back(f"it exited with {ending.code}")
            self._spool_copy.unlink(missing_ok=True)
            raise
        except Exception as error:
            self._go_back(f"it crashed with {traceback.format_exception_only(error)[-1].strip()}")
            raise

    def _watch(self) -> None:
        deadline = time.monotonic() + self._plan.patience_s
        while not (status := self._status()).get("transport"):
            if time.monotonic() > deadline:
                self._go_back(f"it did not connect within {self._plan.patience_s:g} s. {status.get('problem', '')}")
            time.sleep(0.02)
        with self._deciding:
            self._passed = True
            os.replace(self._plan.pending_switch, self._plan.switch)
            self._spool_copy.unlink()

    def _status(self) -> dict[str, str]:
        try:
            return dict(json.loads(Path(self._plan.status).read_bytes()))
        except (OSError, ValueError):
            return {}

    def _go_back(self, reason: str) -> None:
        with self._deciding:
            if self._passed or self._status().get("transport"):
                return
            try:
                with contextlib.suppress(OSError):  # a full disk must not stop the rest
                    os.unlink(self._plan.pending_switch)
                    Path(self._plan.failure).write_text(reason.strip(), encoding="utf-8")
                if self._spool_saved:
                    Path(f"{self._plan.spool}-wal").unlink(missing_ok=True)
                    os.replace(self._spool_copy, self._plan.spool)
            finally:
                become([*self._plan.old_program, *self._arguments])


if __name__ == "__main__":
    Trial(Plan(*json.loads(sys.argv[1])), sys.argv[2:]).run()
