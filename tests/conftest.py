import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import snippbot_nb as snb

pytest_plugins = ["harness.jupyter"]

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Under `pytest &` SIGINT is ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.umask(0o022)  # tests compare the modes of files


@pytest.fixture(scope="session", autouse=True)
def isolated_from_the_user():
    """No test sees the real home folder, the user's hub, or a port beyond loopback."""
    with tempfile.TemporaryDirectory(prefix="snb-home-") as home, pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SNIPPBOT_", "XDG_", "JUPYTER", "IPYTHON")) and name != "XDG_CONFIG_DIRS":
                patch.delenv(name)
        # In the checkout's build folder, so that tests that install things download them once.
        patch.setenv("UV_CACHE_DIR", os.environ.get("UV_CACHE_DIR", str(Path(__file__).parents[1] / "build/uv-cache")))
        patch.setenv("HOME", home)
        patch.setenv("SNIPPBOT_NB_HOME", f"{home}/hub")
        patch.setenv("SNIPPBOT_NB_LISTEN", "127.0.0.1:0")
        patch.setenv("SNIPPBOT_NB_LOCAL", "127.0.0.1:0")
        yield


@pytest.fixture(scope="session")
def hub(isolated_from_the_user):
    """Shared, so leave it as you found it: bench-0 and bench-1 (tag:local) push, and poller polls."""
    with snb.testing.local_fleet(2) as fleet:
        fleet.add_agents(["poller"], config={"transport": "poll"})
        yield fleet


@pytest.fixture
def pi(hub):
    return hub.device("bench-0")


@pytest.fixture(params=["push", "poll"])
def transport(request):
    return request.param


@pytest.fixture
def device(hub, transport):
    """A shared device, once on each transport."""
    return hub.device("bench-0" if transport == "push" else "poller")


@pytest.fixture
def own_hub():
    """A hub with no devices, for a test that changes or breaks things."""
    with snb.testing.local_fleet(0) as fleet:
        yield fleet
