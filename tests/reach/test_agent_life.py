"""`snippbot-device`, from pairing to stop, as typed on a device."""

import re
import signal
import stat
import subprocess
import sys
import time

import psutil
import pytest

from harness import wait_until
from harness.gateways import free_port
from harness.processes import alive
from harness.relay import listen_port


def test_the_quick_start(box, yard):
    code = yard.pair().code
    assert (
        "Paired as" in box.run(f"snippbot-device pair --host 127.0.0.1 --port {listen_port(yard)} --code {code}").stdout
    )
    config = box.config
    assert (config.daemon_host, config.daemon_ws_port) == ("127.0.0.1", listen_port(yard))
    assert (config.max_concurrent_tasks, config.heartbeat_interval, config.auto_update) == (4, 15, True)
    assert stat.S_IMODE(box.paths.config.stat().st_mode) == 0o600
    device = yard.device(config.device_id)

    assert "The agent has started" in box.run("snippbot-device start").stdout
    assert device.shell("echo $HOME").stdout == f"{box.home}\n"
    status = box.run("snippbot-device status").stdout
    assert re.search(rf"running \(pid {box.paths.daemon.pid()}\), using \d+ MiB", status)
    assert f"Connected to 127.0.0.1:{listen_port(yard)} as {device.name}, by push" in status
    assert re.search(r"yes +execution.bash +shell", box.run("snippbot-device capabilities").stdout)
    with box.spawn("tail -f ~/.snippbot-device/agent.log") as tail:
        assert any("Connected to" in line for line in tail.stdout)
        box.run("snippbot-device stop")
        assert any("Agent stopped" in line for line in tail.stdout)
        tail.kill()
    assert not device.online
    assert "not running" in box.run("snippbot-device status", code=3).stdout
    assert "not running" in box.run("snippbot-device stop").stdout


def test_in_the_foreground_it_logs_to_stdout_and_ctrl_c_ends_it_and_its_jobs(box):
    device = box.pair()
    with box.spawn("snippbot-device -v start -f") as agent:
        assert any("Connected to" in line for line in agent.stdout)
        job = device.start("shell", script="echo $$; sleep 60")
        pid = int(next(job.stream()))
        assert any(job.id in line for line in agent.stdout)
        agent.send_signal(signal.SIGINT)
        assert agent.wait() == 0
    assert job.wait(check=False).status == "lost"
    assert not alive(pid)


def test_it_never_runs_twice_on_one_config(box):
    box.pair()
    starts = [box.spawn("snippbot-device start") for _ in range(3)]
    assert [(start.communicate()[1], start.returncode) for start in starts] == [("", 0)] * 3
    config = str(box.paths.config)
    wait_until(lambda: sum(config in (each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])) == 1)
    pid = box.paths.daemon.pid()
    assert f"already running (pid {pid})" in box.run("snippbot-device start").stdout
    assert f"already running (pid {pid})" in box.refused("snippbot-device start -f")
    assert "snippbot-device stop" in box.refused("snippbot-device pair --host 127.0.0.1 --code 123456")
    assert box.paths.daemon.pid() == pid


def test_a_stale_pid_file_kills_no_stranger(box):
    device = box.pair()
    with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as stranger:
        for line, said in (("stop", "not running"), ("restart", "has started")):
            box.paths.daemon.pid_file.write_text(f"{stranger.pid}\n")
            assert said in box.run(f"snippbot-device {line}").stdout
        assert device.shell("true").ok
        stranger.communicate(b"\n")
    assert stranger.returncode == 0


def test_the_log_is_rotated_and_private(box):
    box.pair()
    for name in ("agent.log", "agent.log.1", "agent.log.2", "agent.log.3"):
        (box.paths.folder / name).write_bytes(name.encode().ljust(5 * 1024 * 1024 if name == "agent.log" else 0))
    box.run("snippbot-device start")
    kept = [file.read_text().split()[0] for file in sorted(box.paths.folder.glob("agent.log.*"))]
    assert kept == ["agent.log", "agent.log.1", "agent.log.2"]
    assert "started" in box.paths.log.read_text()[:100]
    assert stat.S_IMODE(box.paths.log.stat().st_mode) == 0o600


@pytest.mark.parametrize("typed", ["--code {0} {1}", "--code ' {0}-{1} '", ""])
def test_a_code_works_as_people_type_it(box, yard, typed):
    invitation = yard.pair()
    halves = invitation.code[:3], invitation.code[3:]
    line = f"snippbot-device pair --host ' {invitation.addresses[0]}' --name {box.name} {typed.format(*halves)}"
    box.run(line, input="{} {}\r\n".format(*halves))
    assert box.config.device_id == yard.device(box.name).id


def test_a_bad_code_or_address_gets_one_message_and_spoils_nothing(box, yard):
    expired, invitation = yard.pair(ttl=0.01), yard.pair()
    pair = f"snippbot-device pair --host {invitation.addresses[0]}"
    wait_until(lambda: time.time() > expired.record.expires_at)
    for code in (expired.code, f"{(int(invitation.code) + 1) % 10**6:06d}"):
        assert "wrong, used or expired" in box.refused(f"{pair} --code {code}")
    assert "six digits" in box.refused(f"{pair} --code 12345")
    assert "cannot be a device name" in box.refused(f"{pair} --code {invitation.code} --name 'my pi'")
    assert "--host or --url" in box.refused("snippbot-device pair --code 123456")
    assert "use --url" in box.refused("snippbot-device pair --host https://localhost --code 123456")
    assert "Cannot reach" in box.refused(f"snippbot-device pair --host 127.0.0.1 --port {free_port()} --code 123456")
    assert "not paired" in box.refused("snippbot-device start")
    box.run(pair, SNIPPBOT_CODE=invitation.code)
    paired = box.paths.config.read_text()
    assert "wrong, used or expired" in box.refused(f"snippbot-device pair --code {invitation.code}")
    assert box.paths.config.read_text() == paired


def test_a_restart_sent_as_a_job_applies_the_config_and_reports_back(box):
    device = box.pair()
    box.run("snippbot-device start")
    pid = box.paths.daemon.pid()
    refusal = device.shell("snippbot-device stop && snippbot-device start", check=False)
    assert refusal.exit_code == 1 and "snippbot-device restart" in refusal.stderr

    edit = "sed -i.old '1i transport = \"poll\"' ~/.snippbot-device/config.toml"
    assert device.shell(f"{edit} && snippbot-device restart && echo after").stdout.endswith("after\n")
    assert device.refresh()[0].transport == "poll"
    assert device.shell("echo $PPID").stdout == f"{pid}\n"  # the same process, so a service manager sees no exit

    device.shell("snippbot-device stop --force", check=False)
    wait_until(lambda: not alive(pid))


def test_a_restart_never_strands_the_device(box):
    device = box.pair()
    box.run("snippbot-device start")
    nowhere = f"snippbot-device configure --url ws://127.0.0.1:{free_port()}"
    assert "would be cut off" in device.shell(f"{nowhere} && snippbot-device restart", check=False).stderr
    box.run("snippbot-device configure --local")
    good = box.paths.config.read_text()
    box.paths.config.write_text(f"oops\n{good}")
    assert "line 1" in box.refused("snippbot-device restart")
    assert box.paths.log.read_text().count("started") == 1
    box.paths.config.write_text(good)
    assert "The agent has restarted" in box.run("snippbot-device restart").stdout
    assert device.shell("true").ok and box.paths.log.read_text().count("started") == 2


def test_a_revoked_agent_says_so_and_a_service_manager_leaves_it_stopped(box):
    box.pair().revoke()
    assert "revoked" in box.refused("snippbot-device start -f")
    box.run("snippbot-device start -f --as-service")
    assert "revoked" in box.refused("snippbot-device start")
    wait_until(lambda: not box.paths.daemon.is_running())
    assert "revoked" in box.run("snippbot-device status", code=3).stdout


def test_a_stock_config_keeps_its_restrictions_and_asks_to_be_paired(box):
    (allowed := box.home / "shared").mkdir()
    box.paths.folder.mkdir()
    box.paths.config.write_text(
        stock := f"""
        [connection]
        daemon_host = "127.0.0.1"
        daemon_ws_port = 18781
        device_name = "My Box"
        device_token = "device_of_another_hub"
        device_id = "d1"
        [capabilities]
        capabilities = ["bash", "filesystem", "system_info"]
        [security]
        allowed_paths = ['{allowed}']
        blocked_env_vars = ["DATABASE_URL"]
        [performance]
        max_concurrent_tasks = 2
        heartbeat_interval = 15
        [updates]
        auto_update = false
        """
    )
    assert "must be paired" in box.refused("snippbot-device start")
    invitation = box.hub.pair()
    box.run(invitation.command, DATABASE_URL="postgres://secret", KEPT="yes")
    device = invitation.wait()
    assert device.name == "My-Box" and not box.config.auto_update
    assert device.shell("echo $DATABASE_URL$KEPT").stdout == "yes\n"
    assert device.run("list_directory", path=str(allowed)).ok
    assert "allowed_paths" in device.run("list_directory", path="~", check=False).error
    assert "turned off" in device.commands["open_serial"].unavailable
    assert (box.paths.folder / "config.toml.stock").read_text() == stock


def test_the_line_for_a_stock_agent_stays_on_loopback(own_hub):
    invitation, status = own_hub.pair(stock=True), own_hub.status()
    flags = f"--host 127.0.0.1 --port {status.local.rpartition(':')[2]} --code {invitation.code}"
    assert invitation.command == f"snippbot-device pair {flags} && snippbot-device start"
    assert not invitation.install_command and status.listen is None
