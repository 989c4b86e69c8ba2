import os

import psutil
import pytest

import snippbot_nb as snb
from harness import wait_until
from harness.processes import alive, processes_of


def test_folder_variables_and_functions_are_kept(device, tmp_path):
    device.shell(f"cd {tmp_path}; plain=1; declare -a list=(a b); greet() {{ echo hi $1; }}", session="kept")
    device.shell("true", session="kept", env={"GIVEN": "a b; echo 'x'\n!$é"})
    result = device.shell("pwd; echo $plain ${list[1]}; greet you; printenv GIVEN; echo bad >&2", session=" kept ")
    device.close_session("kept")
    assert result.stdout == f"{tmp_path}\n1 b\nhi you\na b; echo 'x'\n!$é\n"
    assert result.stderr == "bad\n"


def test_each_cell_is_a_job_with_its_own_ending(hub, sh):
    failed, passed = sh("echo one; (exit 7)"), sh("echo $SNIPPBOT_JOB_ID")
    assert (failed.status, failed.exit_code, passed.stdout) == ("error", 7, f"{passed.id}\n")
    assert hub.job(failed.id).wait(check=False).stdout == "one\n"


def test_scripts_run_as_they_do_outside_a_session(sh, tmp_path):
    for script, options, expected in [
        ("echo a\r\necho b\r\n", {}, "a\nb\n"),
        ("# only a comment", {}, ""),
        ("", {}, ""),
        ("echo a # comment", {}, "a\n"),
        ("echo 'a!b' a!b", {}, "a!b a!b\n"),
        ('read x; echo "got:$x"\necho next', {}, "got:\nnext\n"),
        ("cat /dev/stdin", {"stdin": b"fed"}, "fed"),
        ("cat <<END\n}\nEND", {}, "}\n"),
        ("shopt -s extglob\ncase ab in @(ab|c)) echo yes;; esac", {}, "yes\n"),
        ("pwd", {"cwd": str(tmp_path)}, f"{tmp_path}\n"),
        ("#!/bin/cat\ntext", {}, "#!/bin/cat\ntext"),
        ("#!/usr/bin/env bash\nsourced=yes", {}, ""),
        ("echo $sourced $PWD", {}, f"yes {tmp_path}\n"),
        ("echo ${#BIG}", {"env": {"BIG": "x" * 70_000}}, "70000\n"),
    ]:
        result = sh(script, **options)
        assert (result.stdout, result.stderr, result.exit_code) == (expected, "", 0), script


def test_an_error_ends_the_cell_and_keeps_the_session(sh):
    sh("kept=yes")
    for script, code in [
        ("if then\necho no", 2),
        ("echo 'open", 2),
        (": ${missing:?}\necho no", 1),
        ("set -u\necho $missing\necho no", 1),
        ("set +u -e; false; echo no", 1),
        ("false; echo set -e still holds", 1),
        ("inner() { (exit 4); echo no; }; outer() { inner; echo no; }; outer; echo no", 4),
        ("x=$(false); echo no", 1),
        ("if then", 2),
        ("set +e; return 5; echo no", 5),
        ("#!/bin/bash -e\nfalse\necho no", 1),
    ]:
        result = sh(script)
        assert result.stdout == "" and result.exit_code in ((1, 2) if code == 2 else (code,)), script  # bash 4 gives 1
    assert sh("false || echo $kept; set +e; false; echo on").stdout == "yes\non\n"


@pytest.mark.parametrize(
    "work",
    [
        "sleep 60",
        "while :; do :; done",
        "echo ran$(sleep 60)",
        "sleep 60 & wait",
        "f() { if sleep 60; then :; else echo no; fi; }; while ! f; do :; done",
        "set -e; (while :; do :; done) | cat",
        "( (while :; do sleep 1; done) & ); sleep 60",
        "trap 'echo mine >&2' INT; sleep 60",
    ],
)
def test_a_cancel_ends_the_cell_and_keeps_the_session(pi, sh, session, work):
    leader = int(sh("kept=yes; echo $$").stdout)
    job = pi.start("shell", script=f"echo early; {work}; echo no", session=session)
    next(job.stream())
    job.cancel()
    result = job.wait(check=False)
    assert (result.status, result.stdout) == ("cancelled", "early\n")
    assert sh("echo $kept; set -e; false; echo no").stdout == "yes\n"
    assert sh("echo still").stdout == "still\n"
    assert members_of(leader) == {leader}


def members_of(leader):
    def belongs(pid):
        try:
            return os.getsid(pid) == leader and alive(pid)
        except OSError:
            return False

    return set(filter(belongs, psutil.pids()))


def test_a_timeout_kills_the_cell_s_processes_and_spares_earlier_ones(sh):
    earlier = sh("sleep 60 & echo $!; (while :; do sleep 1; done) & echo $!").stdout.split()
    result = sh("echo early; (trap '' TERM; sleep 60) | cat", timeout=0.5)
    assert (result.status, result.exit_code, result.stdout) == ("timeout", -2, "early\n")
    assert not processes_of(result.id)
    assert all(alive(int(pid)) for pid in earlier)
    assert sh("jobs -p").stdout.split() == earlier


def test_no_output_reaches_another_cell(sh, tmp_path):
    gate, done = tmp_path / "gate", tmp_path / "done"
    sh(f"(until [ -e {gate} ]; do sleep 0.01; done; echo late; echo late >&2; touch {done}) &")
    waiting = sh(f"touch {gate}; until [ -e {done} ]; do sleep 0.01; done; echo mine")
    assert (waiting.stdout, waiting.stderr) == ("mine\n", "")
    for script in [
        "exec >/dev/null 2>&1",
        "exec 3>&1 1>&- 2>&- <&-",
        "exec 10>/dev/null 11>/dev/null 12>/dev/null 13>/dev/null",
        "exec > >(cat) 2>&1",
        "printf 'no newline'",
        'echo "$SNIPPBOT_SESSION_ID ended 1 9 ,,"; echo __snb_end 1',
        "head -c 3000000 /dev/zero",
        "cat; unalias -a; IFS=x; PS1='$(echo prompt)'; PROMPT_COMMAND='echo prompt'",
        "echo() { :; }; alias builtin=false; unset -f echo; unalias builtin",
    ]:
        assert sh(script).exit_code == 0, script
        following = sh("echo out; echo err >&2")
        assert (following.stdout, following.stderr, following.exit_code) == ("out\n", "err\n", 0), script


def test_a_dead_session_refuses_cells_until_it_is_reset(pi, sh, session, tmp_path):
    child = int(sh("sleep 60 & echo $!").stdout)
    ended = sh("exit 3")
    assert ended.exit_code == 3 and "has ended" in ended.error
    assert not alive(child)
    for _ in range(2):
        with pytest.raises(snb.CommandFailed, match=r"did not run.*exited with 3.*reset_session\('test'\)"):
            sh(f"touch {tmp_path}/ran", check=True)
    assert not (tmp_path / "ran").exists()
    assert pi.sessions().set_index("name").state[session] == "ended"
    pi.reset_session(session)
    assert sh("echo fresh").stdout == "fresh\n"


def test_closing_fails_the_running_cell_and_those_that_wait(pi, sh, session, tmp_path):
    running = pi.start("shell", script="echo $$; sleep 60", session=session)
    leader = int(next(running.stream()))
    waiting = pi.start("shell", script=f"touch {tmp_path}/ran", session=session)
    pi.close_session(session)
    assert not running.wait(check=False).ok
    assert "it was closed" in running.wait(check=False).error and "it was closed" in waiting.wait(check=False).error
    assert not (tmp_path / "ran").exists() and not members_of(leader)
    assert session not in list(pi.sessions().name)
    with pytest.raises(snb.CommandFailed, match="There is no session 'test'"):
        pi.close_session(session)


def test_cells_run_in_order_and_sessions_side_by_side(pi, sh, session, tmp_path):
    first = pi.start("shell", script=f"until [ -e {tmp_path}/gate ]; do sleep 0.01; done; seen=0", session=session)
    rest = [pi.start("shell", script=f"seen+={number}; echo $seen", session=session) for number in range(1, 10)]
    wait_until(lambda: list(pi.sessions().query("name == 'test'").job) == [first.id])
    pi.shell(f"touch {tmp_path}/gate", session="beside")
    pi.close_session("beside")
    assert rest[-1].wait().stdout == "0123456789\n"


def test_idle_sessions_take_no_slot_and_their_number_is_limited(hub):
    device = hub.device("bench-1")
    names = [f"idle-{number}" for number in range(32)]
    try:
        for name in names:
            device.shell("true", session=name)
        assert device.shell("echo free").stdout == "free\n"
        with pytest.raises(snb.CommandFailed, match="32 open sessions, which is the limit"):
            device.shell("true", session="one-more")
        listed = hub.fleet("bench-1").sessions()
        assert sorted(listed.name) == sorted(names) and set(listed.state) == {"idle"} and set(listed.cells) == {1}
    finally:
        for job in [device.start("close_session", session=name) for name in names]:
            job.wait(check=False)


def test_bad_arguments_are_named_and_cost_the_session_nothing(pi, sh, py):
    sh("kept=yes")
    assert "/no/such/folder" in sh("true", cwd="/no/such/folder").error
    assert "cannot be a shell variable" in sh("true", env={"a-b": "1"}).error
    assert "readonly" in sh("echo no", env={"UID": "1"}).stderr
    assert "cannot be a session name" in sh("true", session="a/b").error
    assert "is a shell session" in py("1").error
    assert sh("echo $kept").stdout == "yes\n"


def test_login_reads_the_profile_into_the_session(hub, sh):
    profile = hub.agents["bench-0"].home / ".profile"
    profile.write_text("from_profile() { echo found; }\n")
    try:
        assert "login=True" in sh("from_profile").error
        assert sh("from_profile", login=True).stdout.endswith("found\n")
        assert sh("from_profile").stdout == "found\n"
    finally:
        profile.unlink()
