"""A job outlives the link, the kernel and the hub, and never runs twice or late. Each test runs on both transports."""

import shutil
import subprocess
import sys

import pytest

import snippbot_nb as snb
from harness import wait_until
from harness.processes import alive, hub_process, kill_hub, processes_of
from harness.relay import add_relayed_agent
from snippbot_agent.config import load_config

ONE_TO_TWENTY = "".join(f"{number}\n" for number in range(1, 21))
COUNT = "echo x >> runs; seq 10; until [ -e go ]; do sleep 0.02; done; seq 11 20; touch ended; exit 7"
QUICK = {"SNIPPBOT_TIME_SCALE": "0.1"}


class Far:
    """A hub and one agent, with a relay between them."""

    def __init__(self, hub, transport):
        self.hub = hub
        self.agent, self.relay = add_relayed_agent(hub, config={"transport": transport})
        self.device = hub.device("far")
        self.home = self.agent.home

    def start_counting(self, **options):
        """Prints 1 to 10, and 11 to 20 once `finish_counting` is called."""
        job = self.device.start("shell", script=COUNT, **options)
        next(job.stream())
        return job

    def finish_counting(self):
        (self.home / "go").touch()
        wait_until((self.home / "ended").exists)

    def check_counted(self, job):
        result = job.wait(check=False)
        assert (result.stdout, result.exit_code) == (ONE_TO_TWENTY, 7)
        assert (self.home / "runs").read_text() == "x\n"


def far_fixture(env):
    @pytest.fixture
    def fixture(transport):
        with snb.testing.local_fleet(0, env=env) as hub:
            far = Far(hub, transport)
            with far.relay:
                yield far

    return fixture


far = far_fixture({})
hasty = far_fixture(QUICK)  # a silence of 4 s drops a link, and a job has 6 s to arrive


def in_new_python(hub, code, **env):
    program = f"import snippbot_nb as snb\nhub = snb.connect()\n{code}"
    environment = {**hub.agents["far"].env, "SNIPPBOT_NB_HOME": str(hub.home.folder), **env}
    return subprocess.Popen([sys.executable, "-c", program], env=environment, stdout=subprocess.PIPE, text=True)


def test_a_job_outlives_a_cut_link(far, transport):
    assert list(far.hub.devices().transport) == [transport]
    job = far.start_counting()
    with far.relay.down():
        wait_until(lambda: job.waiting == "link")
        far.finish_counting()
    far.check_counted(job)
    wait_until(lambda: not list((far.agent.paths.spool / "logs").iterdir()), what="the spool to empty")


def test_a_job_outlives_a_killed_hub_which_the_client_restarts(far):
    job, before = far.start_counting(), hub_process(far.hub).pid
    kill_hub(far.hub)
    far.finish_counting()
    far.check_counted(job)
    assert hub_process(far.hub).pid != before
    assert list(far.hub.history().exit_code) == [7]


def test_a_job_outlives_its_kernel(far):
    with in_new_python(far.hub, f"hub.device('far').shell({COUNT!r}, label='count')") as kernel:
        wait_until((far.home / "runs").exists)
        kernel.kill()
    job = far.hub.job("count")
    assert job.state != "completed"
    far.finish_counting()
    assert "".join(job.stream()) == ONE_TO_TWENTY
    far.check_counted(job)


def test_a_killed_agent_keeps_results_loses_the_unfinished_and_leaves_no_stray(far):
    finishing = far.start_counting()
    script = "echo x >> other; echo so far; (setsid sleep 100 &); until [ -e go ]; do sleep 0.02; done; echo unsent; "
    unfinished = far.device.start("shell", script=script + "echo $$ > pid; exec env -i sleep 100")
    next(unfinished.stream())
    with far.relay.down():
        far.finish_counting()
        pid = int(wait_until(lambda: (far.home / "pid").exists() and (far.home / "pid").read_text()))
        spool = far.agent.paths.spool
        wait_until(lambda: b"unsent" in (spool / "logs" / unfinished.id).read_bytes())
        wait_until(lambda: b'"exit_code":7' in (spool / "spool.db-wal").read_bytes())
        far.agent.kill()
        far.agent.start()
    far.check_counted(finishing)
    result = unfinished.wait(check=False)
    assert (result.status, result.exit_code, result.stdout) == ("lost", None, "so far\nunsent\n")
    assert not processes_of(unfinished.id)
    assert not alive(pid)
    assert (far.home / "other").read_text() == "x\n"


def test_output_that_was_never_sent_outlives_the_agent(far):
    job = far.device.start("shell", script="touch began; until [ -e go ]; do sleep 0.02; done; seq 20; sleep 100")
    wait_until((far.home / "began").exists)
    with far.relay.down():
        (far.home / "go").touch()
        log = far.agent.paths.spool / "logs" / job.id
        wait_until(lambda: log.exists() and log.read_bytes().endswith(b"20\n"))
        far.agent.kill()
        far.agent.start()
    assert (job.wait(check=False).status, job.wait(check=False).stdout) == ("lost", ONE_TO_TWENTY)


def test_a_device_that_is_sending_its_backlog_is_not_silent(far):
    job = far.device.start("shell", script="echo a; until [ -e go ]; do sleep 0.02; done; seq 500000; touch ended")
    next(job.stream())
    with far.relay.down():
        wait_until(lambda: job.waiting == "link")
        far.finish_counting()
        far.relay.bytes_per_second = 500_000
    wait_until(lambda: job.feed.size > 100)
    assert (job.waiting, job.record.silent_since) == (None, None)
    far.relay.bytes_per_second = None
    assert job.wait().stdout.endswith("500000\n")


def test_a_job_that_kills_its_agent_does_not_loop(far):
    job = far.device.start("shell", script=f"echo x >> runs; kill -9 {far.agent.process.pid}")
    wait_until(lambda: not far.agent.running)
    shutil.rmtree(far.agent.paths.spool)  # as a power cut might leave it
    far.agent.start()
    assert job.wait(check=False).status == "lost"
    far.device.shell("true")
    assert (far.home / "runs").read_text() == "x\n"


def test_a_request_lost_on_the_way_is_sent_again_also_by_a_new_hub(far):
    far.relay.freeze()
    job = far.device.start("shell", script='echo "$V" >> runs', env={"V": "kept"})
    kill_hub(far.hub)
    far.relay.cut()
    far.relay.thaw()
    assert job.wait().ok
    assert (far.home / "runs").read_text() == "kept\n"


def test_a_stopped_agent_fails_calls_unless_they_ask_to_queue(far):
    running = far.start_counting()
    far.agent.stop()
    assert running.wait(check=False).status == "lost"
    assert not processes_of(running.id)
    with pytest.raises(snb.DeviceOffline, match="far is offline") as failure:
        far.device.shell("touch never")
    assert failure.value.job.record.outcome.status == "undelivered"
    with pytest.raises(snb.DeviceOffline):
        far.device.start("shell", script="touch never")
    with pytest.raises(snb.DeviceOffline):
        far.device.shell("touch never", queue_for=0.2)

    cancelled = far.device.start("shell", script="touch never", queue_for="1h")
    queued = [far.device.start("shell", script=f"echo {number}", queue_for="1h") for number in range(3)]
    assert [(job.state, job.waiting) for job in queued] == [("pending", "device")] * 3
    cancelled.cancel()
    kill_hub(far.hub)
    far.agent.start()
    assert [job.wait().stdout for job in queued] == ["0\n", "1\n", "2\n"]
    assert list(far.hub.history().status) == ["success"] * 3 + ["cancelled"] + ["undelivered"] * 3 + ["lost"]
    assert not (far.home / "never").exists()


def test_a_cancel_that_cannot_arrive_says_so_and_is_delivered_later(far):
    job = far.start_counting()
    with far.relay.down():
        wait_until(lambda: job.waiting == "link")
        with pytest.raises(snb.DeviceOffline, match="has not reached far"):
            job.cancel()
        kill_hub(far.hub)
    result = job.wait(check=False)
    assert (result.status, result.stdout) == ("cancelled", ONE_TO_TWENTY[:21])
    assert not processes_of(job.id)


def test_both_ends_notice_silence_and_the_old_socket_does_not_harm_the_new(hasty):
    job = hasty.start_counting()
    hasty.relay.refusing = True
    wake_old_socket = hasty.relay.strand()
    wait_until(lambda: not hasty.device.online)
    wait_until(lambda: "WARNING" in hasty.agent.paths.log.read_text())
    hasty.relay.refusing = False
    hasty.hub.wait_online(hasty.agent)
    wake_old_socket()
    hasty.finish_counting()
    hasty.check_counted(job)


def test_a_link_too_slow_for_a_large_frame_still_carries_output(hasty):
    hasty.relay.bytes_per_second = 110_000  # 512 KiB would take longer than the limit on silence
    assert len(hasty.device.shell("head -c 600000 /dev/zero").stdout_bytes) == 600_000
    assert "is offline" not in hasty.hub.home.log.read_text()


def test_a_new_login_replaces_a_socket_that_only_the_hub_thinks_alive(far):
    far.device.shell("true")
    wake_old_socket = far.relay.strand()
    far.agent.kill()
    far.agent.start()
    wait_until(lambda: far.agent.paths.log.read_text().count("Connected") == 2)
    wake_old_socket()
    assert far.device.shell("echo here").stdout == "here\n"
    assert far.hub.home.log.read_text().count("is offline") == 1
    assert not far.hub.devices().conflict[0]


def test_a_command_in_a_link_that_wakes_late_does_not_start(far):
    with far.agent.frozen():
        job = far.device.start("shell", script="touch ran", queue_for=0.3)
        with pytest.raises(snb.WaitTimedOut):
            job.wait(timeout=0.6)
    assert job.wait(check=False).status == "undelivered"
    assert not (far.home / "ran").exists()


def test_a_blocking_call_gives_up_on_a_silent_device_and_can_be_attached(hasty):
    code = f"""
try:
    hub.device('far').shell({COUNT!r})
except snb.DeviceOffline as error:
    print(error.job.id)
"""
    with in_new_python(hasty.hub, code) as caller:
        wait_until((hasty.home / "runs").exists)
        with hasty.agent.frozen():
            job_id = caller.stdout.read().strip()
    hasty.finish_counting()
    hasty.check_counted(hasty.hub.job(job_id))


def test_a_cloned_disk_is_a_named_conflict_and_gets_no_job(far):
    clone = far.hub.new_agent("clone")
    shutil.copy(far.agent.paths.config, clone.paths.config)
    assert load_config(clone.paths.config).device_id == far.device.id
    clone.start()
    wait_until(lambda: clone.paths.log.exists() and "Identity conflict" in clone.paths.log.read_text())
    assert "cloned" in far.hub.devices().conflict[0]
    assert far.hub.home.log.read_text().count("is online") == 1

    with far.agent.frozen():  # so that the clone is first at the new hub
        kill_hub(far.hub)
        clone.kill()
        clone.start()
        job = far.device.start("shell", script="pwd", queue_for=60)
        wait_until(lambda: far.hub.devices().conflict[0])
    assert job.wait().stdout == f"{far.home}\n"
