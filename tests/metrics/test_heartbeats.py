"""Real agents."""

import glob
import sqlite3
import time
from contextlib import closing

import pandas as pd
import psutil
import pytest

import snippbot_nb as snb
from harness import lacking, wait_until
from harness.processes import alive, kill_hub
from harness.relay import add_relayed_agent
from snippbot_agent.protocol.metrics import FIGURES

FAST = {"heartbeat_interval": 0.2}
# A figure that numbers the beats, so that a lost or repeated one shows; and that notes when each was taken.
COUNTER = "date +%s.%N >> taken; wc -l < taken"


def newest(device, name):
    values = device.metrics(since="30s", columns=[name])[name].dropna()
    return values.iloc[-1] if len(values) else None


def taken(agent):
    return [float(line) for line in (agent.home / "taken").read_text().split()]


def take_more(agent, count):
    wanted = len(taken(agent)) + count
    wait_until(lambda: len(taken(agent)) >= wanted)


def stored(device):
    return device.metrics(columns="n").dropna()


def assert_whole(device, agent, *, may_lack=0):
    """Each beat so far arrives, once, at the time when it was taken."""
    count = len(taken(agent))
    wait_until(lambda: len({*range(2, count + 1)} - {*stored(device)["n"]}) <= may_lack)
    frame = stored(device)
    assert frame["n"].is_unique and frame["n"].is_monotonic_increasing
    times = taken(agent)
    errors = [abs(row.time.timestamp() - times[int(row.n) - 1]) for row in frame.itertuples()]
    assert max(errors) < 3 and pd.Series(errors).median() < 0.5


@pytest.fixture(scope="module")
def agent(spare_hub):
    env = {"LAB_API_KEY": "7", "LAB_PLAIN": "5"}
    (agent,) = spare_hub.add_agents(["measured"], config=FAST, env=env)
    yield agent
    agent.stop()


@pytest.fixture
def measured(spare_hub, agent):
    device = spare_hub.device(agent.name)
    yield device
    for name in device.tracked:
        device.untrack(name)


def test_heartbeats_arrive_with_true_figures(device):
    wait_until(lambda: newest(device, "latency_ms") is not None)
    frame = device.metrics(since="1min")
    assert list(frame.columns[: 2 + len(FIGURES)]) == ["time", "device", *FIGURES]
    last = frame.iloc[-1]
    assert last["device"] == device.name and abs(last["time"].timestamp() - time.time()) < 30
    assert 0 <= last["cpu_percent"] <= 100 and 0 < last["memory_percent"] < 100 and last["load_1m"] >= 0
    assert last["disk_percent"] == pytest.approx(psutil.disk_usage(device.hub.folder).percent, abs=2)
    assert last["uptime_s"] == pytest.approx(time.time() - psutil.boot_time(), abs=30)
    assert pd.isna(last["battery_percent"]) == (psutil.sensors_battery() is None)


def test_a_result_has_the_heartbeats_of_its_job(measured):
    wait_until(lambda: len(measured.metrics()))
    job = measured.start("shell", script="until [ -e go ]; do sleep 0.05; done; rm go")
    wait_until(lambda: (measured.metrics()["running_jobs"] >= 1).sum() >= 3)
    measured.shell("touch go")
    result = job.wait()
    wait_until(lambda: measured.metrics()["time"].max().timestamp() > job.record.finished_at)
    during = result.metrics()
    assert 2 <= len(during) < len(measured.metrics()) - 1
    assert job.record.started_at <= during["time"].min().timestamp()
    assert during["time"].max().timestamp() <= job.record.finished_at
    assert during["running_jobs"].median() >= 1


def test_a_tracked_figure_is_a_column_until_it_is_untracked(measured, agent):
    (agent.home / "probe").write_text("21.5\n")
    measured.track("probe", "cat probe")
    assert measured.tracked == ["probe"] and "probe" in measured.metrics()
    wait_until(lambda: newest(measured, "probe") == 21.5)
    measured.track("probe", "echo 3")
    wait_until(lambda: newest(measured, "probe") == 3)
    measured.untrack("probe")
    ended = time.time() + 0.5
    assert wait_until(lambda: measured.metrics(since=ended)["probe"].isna().tolist()) and measured.tracked == []
    assert measured.metrics(since=ended)["probe"].isna().all()
    assert {21.5, 3} <= set(measured.metrics()["probe"])


def test_a_tracked_script_does_not_see_secrets(measured):
    measured.track("env", "echo ${LAB_API_KEY:-1}$LAB_PLAIN")
    assert wait_until(lambda: newest(measured, "env")) == 15


def test_a_failing_script_is_nan_and_says_why(measured, agent):
    with pytest.warns(UserWarning, match=r"absent is NaN on measured.*exited with 1.*No such file"):
        measured.track("absent", "cat absent")
    assert newest(measured, "absent") is None
    (agent.home / "absent").write_text("1")
    assert wait_until(lambda: newest(measured, "absent")) == 1


def test_a_script_that_hangs_or_floods_does_not_stall_the_heartbeat(measured, agent):
    measured.track("hangs", "sleep 600 & echo $! >> sleepers; wait").track("floods", "yes")
    measured.track("slow", "sleep 0.5; echo 9")
    started = time.time()
    first = int(wait_until(lambda: (agent.home / "sleepers").read_text().split())[0])
    wait_until(lambda: not alive(first) and newest(measured, "slow") == 9)  # by its time limit
    wait_until(lambda: len(measured.metrics(since=started)) > 8)
    frame = measured.metrics(since=started)
    assert frame["time"].diff().median() < pd.Timedelta("0.4s")
    assert frame[["hangs", "floods"]].isna().all(axis=None)
    measured.untrack("hangs")
    assert not any(alive(int(pid)) for pid in (agent.home / "sleepers").read_text().split())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda device: device.track("cpu_percent", "echo 1"), "built-in"),
        (lambda device: device.track("Time", "echo 1"), "built-in"),
        (lambda device: device.track("../x", "echo 1"), "cannot name a figure"),
        (lambda device: device.untrack("never"), "No figure named 'never'"),
        (lambda device: device.set_heartbeat(0.01), "at least 0.1"),
        (lambda device: device.set_heartbeat(0), "positive duration"),
    ],
)
def test_wrong_settings_are_refused(measured, change, message):
    with pytest.raises(snb.SnippbotError, match=message):
        change(measured)


def test_the_rate_and_figures_last_until_the_config_says_otherwise(spare_hub):
    (agent,) = spare_hub.add_agents(["settings"], config={"heartbeat_interval": 3600})
    device = spare_hub.device("settings").set_heartbeat("0.1s").track("n", COUNTER)
    take_more(agent, 4)
    agent.kill()
    agent.start()
    take_more(agent, 4)
    agent.stop()
    count, restarted = len(taken(agent)), time.time()
    agent.configure(capabilities=["system_info"], heartbeat_interval=0.5)
    agent.start()
    wait_until(lambda: len(device.metrics(since=restarted)) > 3)
    assert device.metrics(since=restarted)["time"].diff().median() > pd.Timedelta("0.3s")
    assert len(taken(agent)) == count  # with the shell off, no script runs
    with pytest.raises(snb.SnippbotError, match=r"system\.track"):
        device.track("other", "echo 1")
    agent.stop()


def test_beats_outlast_a_cut_link_a_silent_one_and_restarts(spare_hub, transport):
    agent, relay = add_relayed_agent(spare_hub, f"far-{transport}", config=FAST | {"transport": transport})
    with relay:
        device = spare_hub.device(agent.name).track("n", COUNTER)
        take_more(agent, 2)
        with relay.down():
            take_more(agent, 5)
        assert_whole(device, agent)

        relay.strand()  # what is sent into it never arrives
        take_more(agent, 5)
        assert_whole(device, agent)

        with relay.down():
            for _ in range(2):  # the second run never hears the hub's time
                take_more(agent, 4)
                agent.stop()
                agent.start()
            take_more(agent, 4)
        assert_whole(device, agent, may_lack=2)  # a stop may fall in the middle of a beat
        agent.stop()


def test_beats_outlast_a_killed_hub_and_then_leave_the_spool(own_hub):
    (agent,) = own_hub.add_agents(["pi"], config=FAST)
    device = own_hub.device("pi").track("n", COUNTER)
    take_more(agent, 3)
    kill_hub(own_hub)
    take_more(agent, 3)
    assert_whole(device, agent)
    filled_in = time.time()
    wait_until(lambda: len(device.metrics(since=filled_in + 6)) > 1)
    agent.kill()
    with closing(sqlite3.connect(agent.paths.spool / "spool.db")) as spool:
        assert spool.execute("SELECT count(*) FROM beats WHERE time < ?", [filled_in - 1]).fetchone() == (0,)


def test_metrics_carry_the_hubs_time_when_a_clock_says_1970_and_then_jumps(spare_hub, tmp_path):
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1") or lacking("faketime is not installed")
    (clock := tmp_path / "clock").write_text("@1970-01-02 00:00:00")
    env = {"FAKETIME_TIMESTAMP_FILE": str(clock), "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    env |= {"LD_PRELOAD": libraries[0], "FAKETIME_DISABLE_SHM": "1"}
    env["FAKETIME_FORCE_MONOTONIC_FIX"] = "0"  # or Python's threads crawl
    agent, relay = add_relayed_agent(spare_hub, "no-clock", config=FAST, env=env)
    with relay:
        device = spare_hub.device(agent.name)
        assert device.shell("date +%Y").stdout == "1970\n"
        device.track("n", f"env -u LD_PRELOAD {COUNTER}")
        with relay.down():
            agent.stop()
            agent.start()
            take_more(agent, 3)
            (tmp_path / "next").write_text("@2040-01-01 00:00:00")
            (tmp_path / "next").replace(clock)
            take_more(agent, 3)
        assert_whole(device, agent, may_lack=1)
        assert device.shell("date +%Y").stdout == "2040\n"
        assert device.metrics()["uptime_s"].between(0, time.time() - psutil.boot_time() + 5).all()
        agent.stop()
