"""The venv that this agent was installed in, and the releases that are unpacked beside it."""

import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
import zipfile
from importlib import metadata
from pathlib import Path

import snippbot_agent
from snippbot_agent.launch import PROGRAM
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.protocol.releases import DISTRIBUTION, wheel_name
from snippbot_agent.support.files import write_private
from snippbot_agent.update import trial

_SITE = Path(sysconfig.get_path("purelib"))
_SWITCH = _SITE / "snippbot_agent_update.pth"
_RELEASES = Path(sys.prefix, "snippbot-releases")
_RUNNING_FROM = Path(snippbot_agent.__file__).parents[1]
_PIP_PATIENCE_S = 3600  # a small board may have to compile
_TRY_AGAIN_S = 86400


def why_not_updatable() -> str:
    if _installed("snippbot-nb"):
        return "it is part of the hub's distribution"
    if not _installed(DISTRIBUTION) or not (_RUNNING_FROM.samefile(_SITE) or _RUNNING_FROM.parent == _RELEASES):
        return "it runs from a checkout, or from outside its Python's own packages"
    if sys.prefix == sys.base_prefix:
        return "it is not in a virtual environment"
    return ""


class Release:
    def __init__(self, version: str) -> None:
        self.version = version
        self.folder = _RELEASES / version
        self._failure = _RELEASES / f"{version}.failure"

    def recent_failure(self) -> str:
        """Why its trial failed, if it had one today. The hub may merely have been away, so it gets another."""
        try:
            recent = abs(time.time() - self._failure.stat().st_mtime) < _TRY_AGAIN_S
            return self._failure.read_text(encoding="utf-8") if recent else ""
        except FileNotFoundError:
            return ""

    def unpack(self, wheel: bytes, paths: AgentPaths) -> None:
        """Make it ready to run, while the old version goes on working. Blocks."""
        _RELEASES.mkdir(exist_ok=True)
        for old in _RELEASES.iterdir():
            if old != _RUNNING_FROM:
                shutil.rmtree(old) if old.is_dir() else old.unlink()
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
            archive.extractall(self.folder)
        if not _needs(self.folder) <= _needs(_SITE):  # then it gets its own copy of every library
            shutil.rmtree(self.folder)
            (file := _RELEASES / wheel_name(self.version)).write_bytes(wheel)
            pip = [sys.executable, "-I", "-m", "pip", "install", "--quiet", "--prefer-binary", "--no-input"]
            _run("pip", [*pip, "--target", str(self.folder), str(file)], _PIP_PATIENCE_S)
        # A library built for another processor kills its process outright, and that must not be the agent's.
        check = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('snippbot_agent')"
        arguments = [str(self.folder), "--config", str(paths.config), "capabilities"]
        _run("it", [sys.executable, "-P", "-c", check, *arguments], 300)
        for file in filter(Path.is_file, self.folder.rglob("*")):  # it must be on the disk before the switch is
            with open(file, "r+b") as opened:
                os.fsync(opened.fileno())

    def trial_program(self, paths: AgentPaths) -> tuple[str, ...]:
        # It holds only while the version that pip installed is there, so pip can still upgrade or remove the agent.
        (installed,) = _SITE.glob(f"{DISTRIBUTION.replace('-', '_')}-*.dist-info")
        line = f"import os, sys; os.path.isdir({str(installed)!a}) and sys.path.insert(0, {str(self.folder)!a})\n"
        write_private(pending := _RELEASES / "pending.pth", line.encode())
        pending.chmod(0o644)
        write_private(self._failure, b"it ended before it had connected")
        plan = trial.Plan(
            release=str(self.folder),
            pending_switch=str(pending),
            switch=str(_SWITCH),
            status=str(paths.status),
            spool=str(paths.spool / "spool.db"),
            failure=str(self._failure),
            patience_s=limits.DELIVERY_S,
            old_program=PROGRAM,
        )
        return sys.executable, "-P", trial.__file__, json.dumps(plan)


def _installed(name: str, folder: Path = _SITE) -> list[metadata.Distribution]:
    return list(metadata.distributions(name=name, path=[str(folder)]))


def _needs(folder: Path) -> set[str]:
    return {need for each in _installed(DISTRIBUTION, folder) for need in each.requires or [] if "extra ==" not in need}


def _run(what: str, command: list[str], patience_s: float) -> None:
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience_s)
    if ended.returncode:
        last_line = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise SnippbotError(f"{what} exited with {ended.returncode}: {last_line}")
