"""One fleet for these tests: `desk` has a screen, a stand-in for Docker and a quiet Chromium; `kiosk` has no shell."""

import os
import shlex
import sys
from pathlib import Path

import pytest

import snippbot_nb as snb
from harness import require_program
from harness.display import Display
from harness.jupyter import QUIET_CHROMIUM


@pytest.fixture(scope="package")
def display():
    with Display() as running:
        yield running


@pytest.fixture(scope="package")
def fleet(display):
    with snb.testing.local_fleet(0) as hub:
        programs = hub.folder / "bin"
        programs.mkdir()
        chromium = require_program("chromium", "chromium-browser", "google-chrome")
        for name, command in {
            "docker": [sys.executable, "-IS", str(Path(__file__).with_name("stand_in_docker.py"))],
            "chromium": [chromium, *QUIET_CHROMIUM],
        }.items():
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
            (programs / name).chmod(0o755)
        env = {"WAYLAND_DISPLAY": "", "XDG_SESSION_TYPE": "", "PATH": f"{programs}:{os.environ['PATH']}"}
        hub.add_agents(["desk"], env=env | {"DISPLAY": display.name})
        hub.add_agents(
            ["kiosk"],
            env=env | {"DISPLAY": "", "XDG_RUNTIME_DIR": str(hub.folder / "kiosk")},
            config={"capabilities": ["capture", "serial"]},
        )
        yield hub


@pytest.fixture
def desk(fleet):
    return fleet.device("desk")


@pytest.fixture
def kiosk(fleet):
    return fleet.device("kiosk")


@pytest.fixture
def home(fleet):
    return fleet.agents["desk"].home
