"""The two distributions, installed outside the checkout as users install them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from harness import require_program, wait_until

pytestmark = pytest.mark.xdist_group("install")
ROOT = Path(__file__).parents[2]
MAIN_JOB = """
import sys, snippbot_nb as snb
from IPython import InteractiveShell
assert snb.__file__.startswith(sys.prefix)
with snb.testing.local_fleet(1) as hub:
    shell = InteractiveShell.instance(user_ns={})
    shell.run_line_magic("load_ext", "snippbot_nb")
    shell.run_cell_magic("remote", "shell", "echo $((6 * 7))")
    assert hub.panel() is not None
    while hub.metrics("all").empty:
        pass
    print(hub.history().status[0], hub.metrics("all").device[0])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def repository(folder):
    """A git repository of the working tree as it stands."""
    git, copy = require_program("git"), folder / "repository"
    listed = subprocess.check_output([git, "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in (name for name in listed.splitlines() if (ROOT / name).is_file()):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    for words in ("init -q", "add -A", "-c user.name=test -c user.email=test@example.invalid commit -qm test"):
        subprocess.run([git, *words.split()], cwd=copy, check=True)
    return copy


def uv(*words):
    subprocess.run([find_uv_bin(), "--quiet", *map(str, words)], check=True)


def install(venv, requirement):
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv / "bin/python", requirement)
    return venv / "bin/python"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_from_an_installed_package(folder, repository, source):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        uv("build", "--out-dir", folder / "dist", repository)
        (requirement,) = (folder / "dist").glob("*.whl")
    python = install(folder / source, requirement)
    said = subprocess.check_output([python, "-c", MAIN_JOB], cwd=folder, text=True)
    assert said.split()[0] == "42"
    assert said.endswith("success bench-0\n")
    assert list(python.parent.parent.glob("lib/*/site-packages/snippbot_nb/notebooks/tour.ipynb"))


def test_the_agent_installs_alone_and_idles_under_45_mb(folder, repository, own_hub):
    python = install(folder / "agent", f"git+{repository.as_uri()}#subdirectory=agent")
    installed = {path.name.lower() for path in next(python.parent.parent.glob("lib/*/site-packages")).iterdir()}
    assert not installed & {"pandas", "numpy", "ipython", "ipykernel", "jupyter_core", "aiohttp", "snippbot_nb"}

    invitation, agent = own_hub.pair(), own_hub.new_agent("pi")
    line = invitation.command.replace("snippbot-device start", "true")
    path = {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(line, shell=True, check=True, env=agent.env | path, cwd=agent.home)
    agent.python = str(python)
    for _ in range(2):  # the first start also compiles the bytecode, which uv leaves out
        agent.stop()
        agent.start()
        assert own_hub.device("pi").shell("echo $((6 * 7))", queue_for=60).stdout == "42\n"
    wait_until(lambda: len(own_hub.metrics("pi")) >= 3)
    assert agent.process.memory_info().rss < 45e6
