import os
import signal
import threading
import time

import psutil
import pytest

import snippbot_nb as snb
from harness import wait_until
from harness.processes import alive, hub_process, processes_of

TRY_IT = """#!/bin/bash
echo "hostname: $(hostname)"
echo "kernel:   $(uname -sr)"
echo "cwd:      $(pwd)"
"""


def held_until(file):
    return f"until [ -e {file} ]; do sleep 0.02; done"


def test_a_script_reports_the_machine(hub, device):
    result, system = device.shell(TRY_IT), os.uname()
    assert result.stdout.splitlines() == [
        f"hostname: {system.nodename}",
        f"kernel:   {system.sysname} {system.release}",
        f"cwd:      {hub.agents[device.name].home}",
    ]
    assert (result.exit_code, result.status, result.ok, result.stderr) == (0, "success", True, "")
    assert result.duration > 0


def test_a_character_split_in_time_is_one_character(device):
    job = device.start("shell", script=r"printf '\342\202'; sleep 0.3; printf '\254'")
    assert list(job.stream()) == ["€"]
    assert job.wait().stdout == "€"


def test_bytes_that_are_not_text_survive(device):
    result = device.shell(r"printf 'a\377b\n'")
    assert (result.stdout, result.stdout_bytes) == ("a\ufffdb\n", b"a\xffb\n")


@pytest.mark.parametrize(
    ("script", "stdout"),
    [
        ("if true; then\r\n  echo crlf\r\nfi\r\n", "crlf\n"),
        ("\ufeff#!/bin/sh\r\necho bom\r\n", "bom\n"),
        ("#!/usr/bin/env python3\nprint(6 * 7)", "42\n"),
        ("\n#!/usr/bin/env python3\nprint('after a blank line')", "after a blank line\n"),
        ("[[ -n $BASH_VERSION ]] && echo bash", "bash\n"),
        ("echo a b | awk '{print $1}'; echo {1..3}", "a\n1 2 3\n"),
        ('read x; echo "got:$x"\necho second line', "got:\nsecond line\n"),
        ("", ""),
    ],
)
def test_scripts_run_as_written(pi, script, stdout):
    assert pi.shell(script).stdout == stdout


def test_the_first_line_may_carry_an_option(pi):
    result = pi.shell("#!/bin/bash -e\nfalse\necho reached", check=False)
    assert (result.exit_code, result.stdout) == (1, "")


def test_python_output_shows_before_python_exits(device, tmp_path):
    code = f"import os, time\nprint(1)\nwhile not os.path.exists('{tmp_path}/go'): time.sleep(0.02)"
    job = device.start("shell", script=f'python3 -c "{code}"')
    assert next(job.stream()).strip() == "1"
    assert job.state == "in_progress"
    (tmp_path / "go").touch()
    assert job.wait().ok


def test_long_output_arrives_whole(device):
    assert device.shell("seq 3000000").stdout_bytes == b"".join(b"%d\n" % n for n in range(1, 3_000_001))


def test_a_flood_times_out_with_flat_memory_while_heartbeats_and_cancels_pass(own_hub):
    (agent,) = own_hub.add_agents(["loud"], config={"heartbeat_interval": 0.2})
    device = own_hub.device("loud")
    processes = [agent.process, hub_process(own_hub), psutil.Process()]
    before = [process.memory_info().rss for process in processes]
    flood, other = device.start("shell", script="yes", timeout=3), device.start("shell", script="sleep 100")
    growth, uptimes = [0, 0, 0], set()

    def watch(_jobs):
        for index, process in enumerate(processes):
            growth[index] = max(growth[index], process.memory_info().rss - before[index])
        uptimes.add(str(device.refresh()[0].figures))
        other.cancel()

    result = flood.wait(check=False, progress=watch)
    assert (result.status, other.wait(check=False).status) == ("timeout", "cancelled")
    assert result.stdout_tail().endswith("y\ny\n")
    assert len(uptimes) > 1
    assert max(growth) < 100e6


def test_a_background_child_is_left_alone(device, tmp_path):
    result = device.shell(f"({held_until(tmp_path / 'go')}; echo late; touch {tmp_path}/wrote) & echo started")
    assert result.stdout == "started\n"
    (tmp_path / "go").touch()
    wait_until((tmp_path / "wrote").exists)  # so its echo met no closed pipe


def test_a_timeout_ends_a_tree_that_ignores_term(device):
    result = device.shell("echo early; trap '' TERM; sleep 60 | cat", timeout=1, check=False)
    assert (result.status, result.exit_code, result.stdout) == ("timeout", -2, "early\n")
    assert result.stderr.endswith("Command timed out after 1000ms")
    assert not processes_of(result.id)


def test_a_cancel_reaches_children_that_left_the_session_or_cleared_their_variables(pi):
    job = pi.start("shell", script="(setsid sleep 60 & echo $!); (env -i sleep 60 & echo $!); echo ready; sleep 60")
    text = ""
    for piece in job.stream():
        if "ready" in (text := text + piece):
            break
    job.cancel()
    assert not any(alive(int(pid)) for pid in text.split()[:2])
    assert (job.wait(check=False).status, job.wait(check=False).exit_code) == ("cancelled", None)


def test_a_cancelled_script_never_reaches_its_next_line(pi, tmp_path):
    for _ in range(20):
        job = pi.start("shell", script="(bash -c 'echo ready; exec sleep 60'; : > inner); : > outer", cwd=tmp_path)
        next(job.stream())
        job.cancel()
    assert not list(tmp_path.iterdir())


def test_term_comes_first_and_its_handler_may_still_print(pi):
    job = pi.start("shell", script="trap 'echo cleaned up; exit' TERM; echo ready; while :; do sleep 0.02; done")
    next(job.stream())
    job.cancel()
    assert job.wait(check=False).stdout == "ready\ncleaned up\n"


@pytest.mark.parametrize("stdin", ["text\n", b"\x00\xff" * 2_000_000], ids=["text", "4 MB of bytes"])
def test_stdin_is_passed(device, stdin):
    assert device.shell("cat", stdin=stdin).stdout_bytes == (stdin.encode() if isinstance(stdin, str) else stdin)


def test_stdin_that_is_never_read_does_no_harm(pi):
    assert pi.shell("echo done", stdin=b"x" * 1_000_000).stdout == "done\n"


def test_reading_the_terminal_fails_at_once_with_a_hint(pi):
    result = pi.shell("read -r answer < /dev/tty", check=False)
    assert result.status == "error"
    assert "terminal" in result.error


def test_login_reads_the_profile_and_exit_127_hints_at_it(own_hub):
    (agent,) = own_hub.add_agents(["pi"])
    (agent.home / "tools").mkdir()
    (agent.home / "tools/my-tool").write_text("#!/bin/sh\necho found")
    (agent.home / "tools/my-tool").chmod(0o755)
    (agent.home / ".profile").write_text('PATH="$HOME/tools:$PATH"')
    with pytest.raises(snb.CommandFailed, match="login=True") as failure:
        own_hub.device("pi").shell("my-tool")
    assert failure.value.result.exit_code == 127
    assert own_hub.device("pi").shell("my-tool", login=True).stdout == "found\n"


def test_a_variable_is_one_value_and_runs_nothing(pi):
    value = "a b; echo x $(echo y) `echo z`\n"
    assert pi.shell('printf %s "$v$n"', env={"v": value, "n": 3}).stdout == value + "3"


def test_an_interrupt_cancels_the_job(hub, device, tmp_path):
    def interrupt():
        wait_until((tmp_path / "started").exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            device.shell("touch started; sleep 60; touch marker", cwd=tmp_path, label=tmp_path.name)
    finally:
        signal.signal(signal.SIGINT, previous)
    job = hub.job(tmp_path.name)
    assert job.wait(check=False).status == "cancelled"
    assert not processes_of(job.id)
    assert not (tmp_path / "marker").exists()


def test_a_failure_names_the_device_and_carries_the_result(pi):
    with pytest.raises(snb.CommandFailed, match=r"bench-0 exited with 3\.\nwhy") as failure:
        pi.shell("echo out; echo why >&2; exit 3")
    assert failure.value.result.stdout == "out\n"


def test_death_by_signal_is_128_plus_its_number(pi):
    assert pi.shell("kill -9 $$", check=False).exit_code == 137


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"script": "true", "cwd": "/no/such/folder"}, "/no/such/folder"),
        ({"script": "#!/no/such/interpreter\n"}, "/no/such/interpreter"),
        ({"script": "true", "env": {"a=b": "c"}}, "a=b"),
    ],
)
def test_a_job_that_cannot_start_says_why(pi, arguments, named):
    result = pi.run("shell", check=False, **arguments)
    assert (result.status, result.exit_code) == ("error", -1)
    assert named in result.stderr


def test_the_script_is_private_and_is_removed(pi, tmp_path):
    path, mode = pi.shell('echo "$0"; stat -c %a "$0"', cwd=tmp_path).stdout.split()
    assert mode == "600"
    assert not os.path.exists(path)
    assert not list(tmp_path.iterdir())


def test_secret_variables_are_not_inherited(own_hub):
    secrets = {"AWS_KEY": "1", "my_secret": "2", "Gh_Token": "3", "DB_PASSWORD": "4", "LAB_CODE": "5"}
    own_hub.add_agents(["pi"], env={**secrets, "KEPT": "6"}, config={"blocked_env_vars": ["lab_*"], "max_timeout": 0.5})
    device = own_hub.device("pi")
    names = {line.partition("=")[0] for line in device.shell("env", env={"GIVEN_TOKEN": "7"}).stdout.splitlines()}
    assert {"KEPT", "GIVEN_TOKEN"} <= names
    assert not names & secrets.keys()

    capped = device.shell("sleep 60", timeout=None, check=False)
    assert capped.status == "timeout"
    assert "max_timeout" in capped.error


def test_a_timeout_counts_from_the_start_and_light_commands_take_no_slot(own_hub, tmp_path, capsys):
    own_hub.add_agents(["pi"], config={"max_concurrent_tasks": 1})
    device = own_hub.device("pi")
    first = device.start("shell", script=held_until(tmp_path / "go"))
    second = device.start("shell", script="echo ran", timeout=2)
    third = device.start("shell", script=f"touch {tmp_path}/third")
    wait_until(lambda: second.waiting == "slot")
    assert device.run("get_system_info").data["cpu_count"] == os.cpu_count()
    third.cancel()
    started = time.monotonic()
    while "free slot" not in capsys.readouterr().err:
        with pytest.raises(snb.WaitTimedOut):
            second.wait(timeout=3)
    assert time.monotonic() - started > 2
    (tmp_path / "go").touch()
    assert (first.wait().ok, second.wait().stdout) == (True, "ran\n")
    assert not (tmp_path / "third").exists()
