import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import snippbot_nb as snb
from harness.web import Site


@pytest.fixture(scope="session")
def studio_hub(isolated_from_the_user):
    """A hub whose devices and history these tests may add to: rig-0, which has the showcase plugin, and rig-1."""
    with snb.testing.local_fleet(0) as hub:
        (info := hub.folder / "site" / "showcase-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Name: showcase\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[snippbot_agent.commands]\nshowcase = showcase\n")
        shutil.copy(Path(__file__).with_name("showcase.py"), info.parent)
        hub.add_agents(["rig-0"], tags=["lab"], env={"PYTHONPATH": str(info.parent)})
        hub.add_agents(["rig-1"], tags=["lab"])
        yield hub


@pytest.fixture(scope="session")
def api(studio_hub):
    return Site(studio_hub.status().local, str(studio_hub.create_token("robot")))


@pytest.fixture(scope="session")
def reader(studio_hub):
    return Site(studio_hub.status().local, str(studio_hub.create_token("reader", read_only=True)))


@pytest.fixture(scope="session")
def start_panel(studio_hub):
    """Starts `snippbot-device panel` for a local agent, where neither the hub's nor the notebook's libraries import."""
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['aiohttp', 'pandas', 'IPython', 'snippbot_nb']));"
        "from snippbot_agent.cli import main; main()"
    )
    started = []

    def start(agent):
        command = [sys.executable, "-c", program, "--config", agent.paths.config, "panel", "--no-browser"]
        started.append(process := subprocess.Popen(command, env=agent.env, stdout=subprocess.PIPE, text=True))
        return process, process.stdout.readline().strip()

    yield start
    for process in started:
        process.terminate()
        process.communicate()
