"""Installs the snippbot-nb agent in a virtual environment of its own, then pairs and starts it.

The hub serves this file, followed by a call of `main` that carries the agent's wheel. The arguments are those of
`snippbot-device pair`, and the code is in SNIPPBOT_CODE. With no arguments it only installs.
It runs on a bare device, so it needs only the standard library, and any Python 3.6 can say that it is too old.
"""

import base64
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

OLDEST_PYTHON = (3, 11)
VENV = Path.home() / ".snippbot-device" / "venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
AGENT, PYTHON = (PROGRAMS / (name + ".exe" * (os.name == "nt")) for name in ("snippbot-device", "python"))

NO_VENV = "Python could not make a virtual environment. On Debian or Ubuntu, run `sudo apt install python3-venv`"
NO_LIBRARIES = (
    "pip could not install the agent's libraries; its reason is above. This device must reach a package index. "
    "If a build failed, as it may on 32-bit Arm, run `sudo apt install gcc python3-dev libffi-dev` "
    "(for cryptography, also `libssl-dev pkg-config cargo`)"
)


def main(wheel_name: str, wheel: str) -> None:
    code = os.environ.pop("SNIPPBOT_CODE", "")  # for `pair` alone: the agent's jobs must not inherit it
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(
            f"The agent needs Python 3.11 or newer, and this is {sys.version.split()[0]}. "
            "Install one, and put its name in place of python3 in the line."
        )
    if PYTHON.exists() and AGENT.exists() and succeeds(AGENT, "status", quiet=True):
        sys.exit(f"The agent is already running here. To pair it anew, run `{AGENT} stop` and paste the line again.")
    install(wheel_name, base64.b64decode(wheel))
    name = put_on_path()
    if not sys.argv[1:]:
        return print(f"Installed. Next: {name} pair")
    if not succeeds(AGENT, "pair", *sys.argv[1:], SNIPPBOT_CODE=code):
        sys.exit("The agent is installed, so the next try will be quick. Paste a new line from hub.pair().")
    if not succeeds(AGENT, "start"):
        sys.exit(1)
    return print(f"To keep it running across reboots: {name} service install")


def install(wheel_name: str, wheel: bytes) -> None:
    print(f"Installing the agent in {VENV}", flush=True)
    VENV.parent.mkdir(mode=0o700, exist_ok=True)
    # pip keeps the system's configuration, which on a Raspberry Pi names an index with wheels for Arm.
    pip = [PYTHON, "-I", "-m", "pip", "--disable-pip-version-check", "--no-input", "--quiet"]
    works = PYTHON.exists() and succeeds(*pip, "--version", quiet=True)
    if not works and not succeeds(sys.executable, "-I", "-m", "venv", "--clear", VENV):
        sys.exit(f"{NO_VENV}, and paste the line again.")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, wheel_name)
        file.write_bytes(wheel)
        if not succeeds(*pip, "install", "--prefer-binary", file):
            sys.exit(f"{NO_LIBRARIES}, and paste the line again.")
        # pip keeps another build of the same version, and an earlier update would hide this one.
        if works and not succeeds(*pip, "install", "--force-reinstall", "--no-deps", file):
            sys.exit(1)
    for switch in VENV.glob("[Ll]ib/**/snippbot_agent_update.pth"):
        switch.unlink()


def put_on_path() -> str:
    """Link the agent into ~/.local/bin, unless something else has its name there. Returns what to type for it."""
    link = Path.home() / ".local" / "bin" / AGENT.name
    if os.name != "nt" and not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(AGENT)
    found = shutil.which(AGENT.name)
    return AGENT.name if found and Path(found).resolve() == AGENT.resolve() else str(AGENT)


def succeeds(*command: object, quiet: bool = False, **variables: str) -> bool:
    output = subprocess.DEVNULL if quiet else None
    words, env = [str(word) for word in command], {**os.environ, **variables}
    return subprocess.call(words, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env) == 0
