import sys

import pytest

import snippbot_nb as snb
from harness import wait_until
from harness.processes import alive, kill_hub
from harness.relay import add_relayed_agent
from snippbot_nb.client import loop


@pytest.fixture(scope="module")
def far():
    with snb.testing.local_fleet(0) as hub:
        agent, relay = add_relayed_agent(hub)
        with relay:
            yield hub, agent, relay


def test_state_and_a_pull_outlive_a_cut_link_and_the_hub(far, tmp_path):
    hub, agent, relay = far
    device = hub.device("far")
    device.shell("kept=shell", session="sh")
    code = f"""
import os, time
print("training")
while not os.path.exists({str(tmp_path / "gate")!r}): time.sleep(0.01)
scores = weights * 2
open({str(tmp_path / "done")!r}, "w").close()
"""
    push = {"weights": bytes(range(256)) * 9000}
    job = device.start("python", code=code, session="py", interpreter=sys.executable, push=push, pull=["scores"])
    next(job.stream())
    with relay.down():
        (tmp_path / "gate").touch()
        wait_until((tmp_path / "done").exists)
        kill_hub(hub)
    assert job.wait().values == hub.job(job.id).wait().values == {"scores": push["weights"] * 2}
    hub.wait_online(agent)
    assert device.shell("echo $kept", session="sh").stdout == "shell\n"
    assert device.python("len(scores)", session="py").stdout == f"{256 * 9000 * 2}\n"


def test_a_push_that_is_cut_off_runs_nothing_and_keeps_the_session(far):
    hub, agent, relay = far
    device = hub.device("far")
    device.python("x = 'before'", session="cut", interpreter=sys.executable)
    scratch = agent.paths.spool / "scratch"
    blocker = device.start("python", code="import time; time.sleep(60)", session="cut")
    job = device.start("python", code="x = 'after'", session="cut", push={"big": bytes(3_000_000)})
    loop.background_loop().call_soon_threadsafe(job.pipe.break_off, "So that the push cannot finish.")
    wait_until(lambda: not job.feed.pipe)
    blocker.cancel()
    wait_until(lambda: list(scratch.glob("*.values")))
    relay.cut()
    assert "cut off on the way" in job.wait(check=False).error
    assert device.python("x", session="cut").stdout == "'before'\n"
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_the_agent_s_end_leaves_no_process_and_is_reported(far, ending):
    hub, agent, _ = far
    device = hub.device("far")
    idle, busy = f"idle-{ending}", f"busy-{ending}"
    pids = device.shell("sleep 60 & echo $! $$", session=idle).stdout.split()
    code = "import os, time; print(os.getpid()); time.sleep(60)"
    pids.append(next(device.start("python", code=code, session=busy, interpreter=sys.executable).stream()))
    getattr(agent, ending)()
    wait_until(lambda: not device.online)
    agent.start()
    hub.wait_online(agent)
    assert not [pid for pid in pids if alive(int(pid))]
    for result in (device.shell("true", session=idle, check=False), device.python("1", session=busy, check=False)):
        assert "did not run" in result.error and "the agent restarted" in result.error
    device.reset_session(idle)
    assert device.shell("echo fresh", session=idle).stdout == "fresh\n"
