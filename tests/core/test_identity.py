"""Changing addresses, wrong clocks, and requests that arrive twice."""

import asyncio
import glob
import subprocess
import sys
import time

from harness import lacking, require_program, wait_until
from snippbot_agent.config import Config
from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.runner import Runner
from snippbot_agent.jobs.spool import Spool
from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol.messages import ToolRequest
from snippbot_agent.registry import Registry

MOVING_HUB = """
import subprocess, snippbot_nb as snb
def ip(words): subprocess.run([{ip!r}, *words.split()], check=True)
for words in ("link set lo up", "address add 10.77.1.1/32 dev lo", "address add 10.77.2.1/32 dev lo"):
    ip(words)
with snb.testing.local_fleet(0, env=dict(SNIPPBOT_NB_LISTEN="*:0", SNIPPBOT_TIME_SCALE="0.1")) as hub:
    invitation, agent = hub.pair(), hub.new_agent("pi", config=dict(transport={transport!r}))
    assert "--host 10.77.1.1,10.77.2.1" in invitation.command, invitation.command
    agent.pair(invitation.code, invitation.addresses[0])
    agent.start()
    hub.wait_online(agent)  # at this time scale, an invitation waits only a second for it
    job = invitation.wait().start("shell", script="echo before; until [ -e go ]; do sleep 0.05; done; echo after")
    next(job.stream())
    ip("address del 10.77.1.1/32 dev lo")
    (agent.home / "go").touch()
    print(job.wait(60).stdout, agent.paths.log.read_text())
"""


def test_an_agent_finds_the_hub_at_its_other_address(transport):
    own_network = [require_program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*own_network, "true"], check=False).returncode:
        lacking("this machine does not allow network namespaces")
    code = MOVING_HUB.format(ip=require_program("ip"), transport=transport)
    said = subprocess.run(
        [*own_network, sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert said.startswith("before\nafter\n")
    assert "Connected to 10.77.2.1" in said


def test_a_device_whose_clock_says_1970_and_then_jumps(own_hub, tmp_path):
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1") or lacking("faketime is not installed")
    clock = tmp_path / "clock"
    clock.write_text(f"-{int(time.time()) - 86400}")
    faked = {"FAKETIME_TIMESTAMP_FILE": str(clock), "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    (agent,) = own_hub.add_agents(
        ["pi"],
        env={"LD_PRELOAD": libraries[0], "FAKETIME_DISABLE_SHM": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0", **faked},
    )
    assert agent.paths.log.read_text().startswith("1970")

    started = time.time()
    job = own_hub.device("pi").start("shell", script="date +%Y; until [ -e go ]; do /bin/true; done", timeout=600)
    assert next(job.stream()) == "1970\n"
    (tmp_path / "next").write_text("+3650d")
    (tmp_path / "next").replace(clock)
    (agent.home / "go").touch()
    assert 0 < job.wait().duration < time.time() - started
    assert int(own_hub.device("pi").shell("date +%s").stdout) > started + 3e8
    times = wait_until(lambda: [each.timestamp() for each in own_hub.metrics("pi").time if each.timestamp() > started])
    assert max(times) < time.time() + 5


def test_a_request_delivered_twice_runs_once_also_across_a_restart(tmp_path):
    paths = AgentPaths(tmp_path / "config.toml")

    async def agent_run(request=None):
        device = DeviceContext(Config(), paths, Spool(paths.spool))
        runner = Runner(device, Registry(device.config))
        await runner.recover()
        request = request or ToolRequest("shell", {"script": f"echo x >> {tmp_path}/f"}, None, device.run_id, 60)
        for _ in range(2):  # the second time, the hub has stored the result and the spool is empty
            runner.take("job", request)
            runner.take("job", request)
            while runner.unfinished:
                await asyncio.sleep(0.01)
            runner.forget(["job"])
        device.spool.close()
        return request

    asyncio.run(agent_run(asyncio.run(agent_run())))
    assert (tmp_path / "f").read_text() == "x\n"
