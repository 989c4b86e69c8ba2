"""The venv that this agent was installed in, and the releases that are unpacked beside it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from importlib import metadata
from pathlib import Path

from filelock import FileLock

import snippbot_agent
from snippbot_agent.launch import PROGRAM
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.protocol.releases import DISTRIBUTION, wheel_name
from snippbot_agent.support.files import write_private
from snippbot_agent.support.system import system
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
    def __init__(self, version: str, paths: AgentPaths) -> None:
        self.version = version
        self._paths = paths
        self._failure = paths.spool / f"update-{version}.failure"

    def recent_failure(self) -> str:
        """Why its trial failed, if it had one today. The hub may merely have been away, so it gets another."""
        try:
            recent = abs(time.time() - self._failure.stat().st_mtime) < _TRY_AGAIN_S
            return self._failure.read_text(encoding="utf-8") if recent else ""
        except FileNotFoundError:
            return ""

    def forget_trial(self) -> None:
        self._failure.unlink(missing_ok=True)

    def unpack(self, wheel: bytes) -> None:
        """Make it ready to run, while the old version goes on working. Blocks."""
        self.folder = _RELEASES / f"{self.version}-{hashlib.sha256(wheel).hexdigest()[:8]}"
        _RELEASES.mkdir(exist_ok=True)
        with FileLock(_RELEASES / "lock"):  # an agent with another config may be taking the same update
            for old in filter(Path.is_dir, _RELEASES.iterdir()):
                if old not in (_RUNNING_FROM, self.folder):
                    shutil.rmtree(old)
            if not self.folder.exists():
                with tempfile.TemporaryDirectory(dir=_RELEASES) as workshop:
                    self._build(wheel, Path(workshop)).rename(self.folder)
        # A library built for another processor kills its process outright, and that must not be the agent's.
        check = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('snippbot_agent')"
        arguments = [str(self.folder), "--config", str(self._paths.config), "capabilities"]
        _run("the new version", [sys.executable, "-P", "-c", check, *arguments], 300)

    def _build(self, wheel: bytes, workshop: Path) -> Path:
        (file := workshop / wheel_name(self.version)).write_bytes(wheel)
        with zipfile.ZipFile(file) as archive:
            archive.extractall(built := workshop / "alone")
        if not _needs(built) <= _needs(_SITE):
            built = workshop / "with-libraries"
            pip = [sys.executable, "-I", "-m", "pip", "install", "--quiet", "--prefer-binary", "--no-input"]
            _run("pip", [*pip, "--target", str(built), str(file)], _PIP_PATIENCE_S)
        for each in filter(Path.is_file, built.rglob("*")):  # it must be on the disk before the switch is
            with open(each, "r+b") as opened:
                system.sync(opened.fileno())
        return built

    def trial_program(self) -> tuple[str, ...]:
        # It holds only while the version that pip installed is there, so pip can still upgrade or remove the agent.
        (installed,) = _SITE.glob(f"{DISTRIBUTION.replace('-', '_')}-*.dist-info")
        line = f"import os, sys; os.path.isdir({str(installed)!a}) and sys.path.insert(0, {str(self.folder)!a})\n"
        write_private(pending := _RELEASES / f"{os.getpid()}.pending", line.encode())
        pending.chmod(0o644)
        write_private(self._failure, b"it ended before it had connected")
        plan = trial.Plan(
            release=str(self.folder),
            pending_switch=str(pending),
            switch=str(_SWITCH),
            status=str(self._paths.status),
            spool=str(self._paths.spool / "spool.db"),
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
