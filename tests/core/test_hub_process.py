import _thread
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest
from filelock import FileLock

import snippbot_nb as snb
from harness import wait_until
from harness.processes import alive, kill_hub
from harness.relay import Relay
from snippbot_agent.protocol import limits
from snippbot_agent.support.daemon import Daemon
from snippbot_nb.home import HubHome
from snippbot_nb.hub import listeners


@pytest.fixture
def home(tmp_path, monkeypatch):
    # Too long for a Unix socket's path, so these tests also cover pinned TLS on loopback.
    home = HubHome(tmp_path / ("deep" * 25))
    monkeypatch.setenv("SNIPPBOT_NB_HOME", str(home.folder))
    yield home
    home.daemon.stop()


def test_kernels_that_connect_at_once_share_one_hub_which_outlives_them(home):
    code = "import snippbot_nb as snb; print(snb.connect().status().pid, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    kernels = [subprocess.Popen([sys.executable, "-c", code], start_new_session=True, **pipes) for _ in range(3)]
    (pid,) = {int(kernel.stdout.readline()) for kernel in kernels}
    for kernel in kernels:
        os.killpg(kernel.pid, signal.SIGKILL)
        kernel.communicate()
    with snb.connect() as hub:
        assert hub.status().pid == pid
    assert home.contact().tls_port


def test_a_stopped_hub_stays_stopped_until_a_fresh_connect_and_keeps_its_listeners(home):
    with snb.connect() as hub:
        hub.pair()
        before = hub.status()
        home.daemon.stop()
        with pytest.raises(snb.HubUnavailable, match=r"was stopped.*snb\.connect"):
            hub.devices()
        assert not home.daemon.is_running()
        with snb.connect():
            after = wait_until(lambda: hub.connection.outbox) and hub.status()
    assert (after.listen, after.local, after.pin) == (before.listen, before.local, before.pin)
    with pytest.raises(snb.HubUnavailable, match="closed"):
        hub.devices()


def test_a_hub_that_cannot_start_says_why(home, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("SNIPPBOT_NB_LOCAL", f"127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(snb.SnippbotError, match=r"cannot listen on 127\.0\.0\.1.*--local"):
            snb.connect()
    monkeypatch.setenv("SNIPPBOT_NB_LOCAL", "0.0.0.0:0")
    with pytest.raises(snb.SnippbotError, match="stays on loopback"):
        snb.connect()

    with closing(sqlite3.connect(home.database)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(snb.SnippbotError, match="newer snippbot-nb"):
        snb.connect()


def test_a_taken_default_port_gives_way_to_another_which_is_kept(home, monkeypatch):
    monkeypatch.delenv("SNIPPBOT_NB_LOCAL")
    with socket.socket() as squatter:
        try:
            squatter.bind(("127.0.0.1", listeners.DEFAULT_LOCAL_PORT))
            squatter.listen()
        except OSError:
            pass  # someone else has it, which serves as well
        with snb.connect() as hub:
            chosen = hub.status().local
    assert chosen != f"127.0.0.1:{listeners.DEFAULT_LOCAL_PORT}"
    assert home.settings().local == chosen


def test_a_hub_of_another_protocol_gets_advice(own_hub, monkeypatch):
    monkeypatch.setenv("SNIPPBOT_NB_HOME", str(own_hub.home.folder))
    monkeypatch.setattr(limits, "PROTOCOL_VERSION", limits.PROTOCOL_VERSION + 1)
    with pytest.raises(snb.VersionMismatch, match="snippbot-nb hub stop"):
        snb.connect()


def test_a_hub_that_is_down_gets_one_message(own_hub):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(snb.HubUnavailable, match=r"Cannot reach the hub at 127\.0\.0\.1"):
            snb.connect(f"http://127.0.0.1:{unused.getsockname()[1]}", token=own_hub.create_token("far"))


def test_a_submission_whose_answer_is_lost_is_repeated_but_runs_once(own_hub):
    (agent,) = own_hub.add_agents(["pi"])
    with (
        Relay(int(own_hub.status().local.rpartition(":")[2])) as relay,
        snb.connect(f"http://127.0.0.1:{relay.port}", token=own_hub.create_token("far")) as client,
    ):
        device = client.device("pi")
        relay.drop_answers = True

        def cut_once_it_has_run(jobs):
            if relay.drop_answers and (agent.home / "runs").exists():
                relay.drop_answers = False
                relay.cut()

        assert device.shell("echo x >> runs; echo out", progress=cut_once_it_has_run).stdout == "out\n"
    assert (agent.home / "runs").read_text() == "x\n"
    assert len(own_hub.history()) == 1


def test_an_agent_that_starts_before_its_hub_waits_for_it(own_hub, transport, monkeypatch):
    invitation, agent = own_hub.pair(), own_hub.new_agent("pi", config={"transport": transport})
    agent.pair(invitation.code, invitation.addresses[0])
    own_hub.home.daemon.stop()
    agent.start()
    wait_until(lambda: agent.paths.log.exists() and "Cannot reach" in agent.paths.log.read_text())
    own_hub.connection.endpoint.launch()
    wait_until(lambda: own_hub.connection.outbox)
    own_hub.wait_online(agent)
    assert own_hub.device("pi").shell("echo up").stdout == "up\n"


def test_a_long_code_outlives_the_hub_and_a_short_one_says_that_it_did_not(own_hub):
    short, long = own_hub.pair(), own_hub.pair(uses=2)
    kill_hub(own_hub)
    with pytest.raises(snb.PairingFailed, match="restart"):
        short.wait()
    own_hub.new_agent("pi").pair(long.code, long.addresses[0])
    assert list(own_hub.devices().name) == ["pi"]


def test_a_forked_child_is_told_to_connect_anew(hub):
    code = """
import os, snippbot_nb as snb
device = snb.connect().device("bench-0")
if not os.fork():
    try:
        device.shell("true")
    except snb.HubUnavailable as error:
        print(error, snb.connect().device("bench-0").shell("echo child").stdout, flush=True)
    os._exit(0)
os.wait()
print(device.shell("echo parent").stdout)
"""
    env = {**os.environ, "SNIPPBOT_NB_HOME": str(hub.home.folder)}
    said = subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], env=env, text=True)
    assert said.split()[-4:] == ["this", "process.", "child", "parent"]


def test_a_local_fleet_goes_away_with_a_killed_owner():
    code = """
import snippbot_nb as snb
hub = snb.testing.local_fleet(1)
child = hub.device("bench-0").shell("sleep 100 & echo $!").stdout.strip()
print(hub.folder, hub.status().pid, hub.agents["bench-0"].process.pid, child, flush=True)
input()
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as owner:
        folder, *pids = owner.stdout.readline().split()
        owner.kill()
    wait_until(lambda: not os.path.exists(folder) and not any(alive(int(pid)) for pid in pids))


def test_an_interrupt_that_does_not_wake_a_wait_still_ends_it(own_hub):
    # This sets Python's flag and sends no signal, which is all that is left of one that came just before the wait.
    interrupt = threading.Timer(0.2, _thread.interrupt_main)
    invitation = own_hub.pair(ttl=60)
    with pytest.raises(KeyboardInterrupt):
        interrupt.start()
        invitation.wait()
    assert invitation.record.expires_at > time.time()


def test_a_slow_check_for_a_daemon_does_not_pass_for_one(tmp_path):
    daemon = Daemon("hub", tmp_path / "hub")
    checking = FileLock(daemon.lock_file, thread_local=False)
    checking.acquire()
    threading.Timer(1, checking.release).start()
    with daemon.claimed():
        assert daemon.pid() == os.getpid()
