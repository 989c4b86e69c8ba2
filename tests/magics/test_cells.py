"""`%%remote` in a real kernel."""

import ast
import re
import socket

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from harness import wait_until
from harness.kernel import pointing_at
from harness.processes import processes_of

pytestmark = pytest.mark.xdist_group("magics")
TRY_IT = '#!/bin/bash\necho "hostname: $(hostname)"\necho "kernel:   $(uname -sr)"\necho "cwd:      $(pwd)"\n'


def remote(kernel, script, flags="", check=True):
    return kernel.run(f"%%remote --on bench-0 --out r {flags}\n{script}", check)


def value(kernel, expression):
    return ast.literal_eval(kernel.run(f"print(repr({expression}))").text)


def lines(cell):
    return cell.text.splitlines()[1:]


def test_try_it(kernel, hub, transport):
    name = "bench-0" if transport == "push" else "poller"
    cell = kernel.run(f"%%remote shell --on {name}\n{TRY_IT}")
    heading, host, system, cwd = cell.text.splitlines()
    assert heading.startswith(f"── {name} · exit 0")
    assert (host, cwd) == (f"hostname: {socket.gethostname()}", f"cwd:      {hub.agents[name].home}")
    assert re.fullmatch(r"kernel:   \S+ \S+", system)
    assert len(cell.outputs) == 1


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (r"printf 'a\377b\n'", ["a\ufffdb"]),
        ("echo one\r\nif true; then echo two; fi\r\n", ["one", "two"]),
        ("#!/usr/bin/env python3\nprint(6 * 7)", ["42"]),
        ('read x; echo "got:$x"', ["got:"]),
        ("echo a b | awk '{print $1}'; echo ${HOME:+set} {1..3}", ["a", "set 1 2 3"]),
        ("cat <<'E'\n>>> a\n... b\n   \n  In [1]: c\n!ls?\nE", [">>> a", "... b", "   ", "  In [1]: c", "!ls?"]),
    ],
)
def test_scripts_arrive_whole(kernel, script, expected):
    assert lines(remote(kernel, script)) == expected


def test_a_child_left_behind_holds_up_nothing_and_runs_on(kernel):
    assert lines(remote(kernel, "sleep 600 & echo started")) == ["started"]
    (child,) = processes_of(value(kernel, "r.id"))
    child.kill()


def test_login_reads_the_profile(kernel, tmp_path):
    (tmp_path / ".profile").write_text(f"PATH={tmp_path}:$PATH\n")
    (tmp_path / "own-tool").write_text("#!/bin/sh\necho found")
    (tmp_path / "own-tool").chmod(0o755)
    assert lines(remote(kernel, "own-tool", f"--login --env HOME={tmp_path}"))[-1] == "found"


def test_a_split_character_is_never_shown_broken(kernel, gate):
    cell = kernel.start(f"%%remote --on bench-0\nprintf 'x\\342\\202'; {gate.wait}; printf '\\254'")
    kernel.wait(cell, until=lambda cell: lines(cell) == ["x"])
    gate.open()
    assert lines(kernel.wait(cell)) == ["x€"]
    assert "\ufffd" not in repr([message["content"] for message in cell.messages])


def test_python_output_shows_at_once_and_an_interrupt_cancels(kernel, tmp_path):
    script = f'echo $SNIPPBOT_JOB_ID; python3 -c "import time; print(1); time.sleep(600)"; touch {tmp_path}/marker'
    cell = kernel.start(f"%%remote --on bench-0 --out r\n{script}")
    job_id, _ = lines(kernel.wait(cell, until=lambda cell: lines(cell)[1:] == ["1"]))
    kernel.interrupt()
    kernel.wait(cell)
    assert cell.error["traceback"] == ["\x1b[31mKeyboardInterrupt\x1b[0m: The job was cancelled."]
    assert "bench-0 · cancelled" in cell.text and lines(cell)[:2] == [job_id, "1"]
    assert not processes_of(job_id) and not (tmp_path / "marker").exists()
    assert value(kernel, "(r.status, r.stdout)") == ("cancelled", f"{job_id}\n1\n")


def test_progress_is_one_line_a_device_and_equal_endings_fold(kernel, gate):
    cell = kernel.start(f"%%remote --on tag:local\nprintf '1\\r2'; {gate.wait}; printf '\\r3'")
    live = r"shell on 2 devices · 0 of 2 done\n── bench-0 · running.*\n2\n── bench-1 · running.*\n2"
    kernel.wait(cell, until=lambda cell: re.fullmatch(live, cell.text))
    gate.open()
    assert re.fullmatch(r".*all succeeded\n── bench-0, bench-1 · exit 0.*\n3", kernel.wait(cell).text)


def test_a_flood_shows_its_ending_and_the_result_has_it_all(kernel):
    cell = remote(kernel, "seq 3000000")
    assert lines(cell)[0].startswith("… 2,999,000 earlier lines") and lines(cell)[-1] == "3000000"
    assert max(len(repr(message["content"])) for message in cell.messages) < 50_000
    assert value(kernel, r"r.stdout.count('\n')") == 3_000_000


def test_endless_output_is_throttled_and_times_out(kernel):
    cell = remote(kernel, "yes", "--timeout 0.4s", check=False)
    assert cell.error["ename"] == "CommandFailed" and "timed out" in cell.text
    frames = [message["header"]["date"] for message in cell.messages if "display_data" in message["msg_type"]]
    assert len(frames) <= 2 + 10 * (frames[-1] - frames[0]).total_seconds() + 1
    kernel.run("del r")


def test_a_timeout_keeps_the_output(kernel):
    cell = remote(kernel, "echo early; trap '' TERM; sleep 60 | cat", "--timeout 1 --no-check")
    assert lines(cell) == ["early", "Command timed out after 1000ms"]
    assert not processes_of(value(kernel, "r.id"))
    assert value(kernel, "(r.status, r.exit_code)") == ("timeout", -2)


@pytest.mark.parametrize(
    ("script", "flags", "message"),
    [
        ("echo oops >&2; exit 3", "", "shell on bench-0 exited with 3."),
        ("#!/bin/bash -e\nfalse\necho no", "", "exited with 1."),
        ("true", "--cwd /no/such", "/no/such"),
        ("no-such-tool", "", "--login"),
        ("read x < /dev/tty", "", "terminal"),
    ],
)
def test_a_failure_is_one_line_and_still_sets_out(kernel, script, flags, message):
    kernel.run("r = None")
    (line,) = remote(kernel, script, flags, check=False).error["traceback"]
    assert "CommandFailed" in line and message in line and "\n" not in line
    assert value(kernel, "r.status") == "error"


def test_a_failure_fails_a_batch_run(hub):
    sources = [f"{pointing_at(hub)}\n%load_ext snippbot_nb", "%%remote --on bench-1\nexit 3"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    with pytest.raises(CellExecutionError) as failure:
        NotebookClient(notebook, kernel_name="python3").execute()
    assert failure.value.evalue == "shell on bench-1 exited with 3."


def test_python_values_stay_values(kernel):
    kernel.run("v = 'a b; echo x'; n = 2.5; flag = True; pins = [1, 2]; data = b'in'; cwd = '/'")
    script = 'printf "%s\\n" "$v" "$n" "$flag" "$pins" "$E" "$(cat)" "$PWD"'
    cell = remote(kernel, script, "--var v,n --var flag --var pins --env E=$v --stdin $data --cwd $cwd")
    assert lines(cell) == ["a b; echo x", "2.5", "true", "[1, 2]", "a b; echo x", "in", "/"]


@pytest.mark.parametrize(
    ("target", "kind", "names"),
    [
        ("'bench-1'", "Result", ["bench-1"]),
        ("hub.device('bench-1')", "Result", ["bench-1"]),
        ("'bench-1*'", "FleetResults", ["bench-1"]),
        ("['bench-0', hub.device('bench-1')]", "FleetResults", ["bench-0", "bench-1"]),
        ("hub.fleet('tag:local')", "FleetResults", ["bench-0", "bench-1"]),
    ],
)
def test_on_takes_a_variable_even_a_local_one(kernel, target, kind, names):
    kernel.run(f"def f(t):\n    r = %remote shell true --on $t --quiet\n    return r\nr = f({target})")
    assert value(kernel, "type(r).__name__") == kind
    assert value(kernel, "[r.device] if isinstance(r, snb.Result) else list(r)") == names


def test_a_line_magic_shows_its_result_once_and_returns_it(kernel):
    assert len(kernel.run("%remote get_system_info --on bench-0").outputs) == 1
    assert "cpu_count" in kernel.run("_").html
    assert "cpu_count" in kernel.run("%%remote get_system_info --on bench-0").html


def test_use_sets_the_default_target(kernel):
    try:
        assert kernel.run("%remote use bench-1").text == "Cells run on bench-1.\n"
        assert kernel.run("%remote use nobody", check=False).error["ename"] == "NotFound"
        assert "── bench-1 " in kernel.run("%%remote\ntrue").text
        for empty in ("None", "[]", "''"):
            assert not kernel.run(f"t = {empty}\n%remote shell true --on $t", check=False).shown("text/html")
    finally:
        kernel.run("%remote use --clear")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("%%remote\ntrue", "Say which device.*bench-0, bench-1"),
        ("%%remote --on bench-9\ntrue", "Did you mean 'bench-"),
        ("%%remote --on $nobody\ntrue", "no Python variable 'nobody'"),
        ("%%remote --on bench-0 --timout 3\ntrue", "Did you mean '--timeout'"),
        ("%%remote --no bench-0\ntrue", "no flag --no"),
        ("%%remote --on bench-0 --timeout soon\ntrue", "timeout must be a positive duration"),
        ("%%remote --on bench-0 --var hub\ntrue", "--var hub is a Hub"),
        ("%%remote --on bench-0 --out 1x\ntrue", "'1x' cannot be"),
        ("%%remote --on bench-0 --pull x\ntrue", "no use for --pull"),
        ("%%remote --on all --bg --batch 1\ntrue", "cannot go with --bg"),
        ("%%remote --on bench-0", "needs --script"),
        ("%%remote get_system_info --on bench-0\ntext", "takes no body"),
        ("%remote shel --on bench-0", "Did you mean 'shell'"),
        ("%remote device", "Did you mean 'devices'"),
        ("%remote attach", "JOB is missing"),
    ],
)
def test_a_mistake_gets_one_line_and_runs_nothing(kernel, source, message):
    cell = kernel.run(source, check=False)
    (line,) = cell.error["traceback"]
    assert re.search(message, line) and len(cell.outputs) == 1


def test_one_failure_hides_no_other_result(kernel):
    cell = kernel.run("%%remote --on tag:local --out r\necho ${HOME##*-}; exit ${HOME##*-}", check=False)
    assert re.fullmatch(r".*1 of 2 succeeded · 1 failed\n── bench-0 · exit 0.*\n0\n── bench-1 · exit 1.*\n1", cell.text)
    assert cell.error["ename"] == "FleetFailed" and value(kernel, "list(r.failed)") == ["bench-1"]


def test_a_rolling_change_shows_who_waits_and_who_was_skipped(kernel, gate):
    cell = kernel.start(f"%%remote --on tag:local --batch 1 --max-failures 0 --no-check\n{gate.wait}; false")
    kernel.wait(cell, until=lambda cell: "bench-0 · running" in cell.text and "bench-1 · not started" in cell.text)
    gate.open()
    assert "── bench-1 · undelivered\nSkipped, since 1 had failed." in kernel.wait(cell).text


def test_a_background_job_is_attached_to_and_cancelled(kernel, hub):
    started = kernel.run("%%remote --on tag:local --bg --label 'long soak' --out job\necho begun; exec sleep 600")
    assert started.shown("application/vnd.jupyter.widget-view+json") and "%remote attach 'long soak'" in started.text
    cell = kernel.start("%remote attach 'long soak'")
    kernel.wait(cell, until=lambda cell: cell.text.count("begun") == 2)
    kernel.interrupt()
    assert "The job goes on" in kernel.wait(cell).error["traceback"][0]
    assert hub.job("long soak").state == "in_progress"
    assert "long soak" in kernel.run("%remote jobs --label 'long soak'").html
    assert kernel.run("%remote cancel $job").text == "Cancelled on bench-0, bench-1.\n"
    assert re.search("bench-0, bench-1 · cancelled.*\nbegun", kernel.run("%remote attach 'long soak' --no-check").text)


def test_pairing_then_the_only_device_then_a_wait_for_it(kernel, own_hub):
    kernel.run(f"other = snb.Hub(snb.client.endpoint.OwnHub(snb.home.HubHome({str(own_hub.home.folder)!r})))")
    try:
        assert "No device is paired yet" in kernel.run("%remote shell true", check=False).error["evalue"]
        cell = kernel.wait(kernel.start("%remote pair --tag lab --out pi"), until=lambda cell: cell.html)
        code = re.search(r"--code (\d{6})", cell.text)[1]
        agent = own_hub.new_agent("pi-1")
        agent.pair(code, own_hub.status().listen)
        agent.start()
        assert kernel.wait(cell).text == "Paired pi-1." and not cell.html
        assert value(kernel, "pi.tags") == ["lab"]
        own_hub.wait_online(agent)
        agent.stop()
        wait_until(lambda: not own_hub.device("pi-1").online)
        cell = kernel.start("%%remote --queue-for 5m\necho awake")
        kernel.wait(cell, until=lambda cell: "pi-1 · waiting for the device to come online" in cell.text)
        agent.start()
        assert lines(kernel.wait(cell)) == ["awake"]
    finally:
        kernel.run("other.close()")


@pytest.mark.parametrize(
    ("typed", "offered", "replaced"),
    [
        ("%remote get_sy", ["get_system_info"], "get_sy"),
        ("%remote att", ["attach"], "att"),
        ("%%remote --t", ["--timeout"], "--t"),
        ("%%remote shell --on bench-0 --cw", ["--cwd"], "--cw"),
        ("%%remote --on bench-", ["bench-0", "bench-1"], "bench-"),
        ("r = %remote shell --on=poller,tag:lo", ["tag:local"], "tag:lo"),
        ("%remote use pol", ["poller"], "pol"),
        ("%%remote --on $hu", ["$hub"], "$hu"),
    ],
)
def test_completion(kernel, typed, offered, replaced):
    reply = kernel.complete(typed)
    assert (reply["matches"], typed[reply["cursor_start"] :]) == (offered, replaced)


@pytest.mark.parametrize("line", ["panel", "dashboard tag:local"])
def test_widgets(kernel, line):
    assert kernel.run(f"widget = %remote {line}\nwidget").shown("application/vnd.jupyter.widget-view+json")
    kernel.run("widget.close()")


def test_help(kernel):
    assert "%remote attach JOB" in value(kernel, "get_ipython().object_inspect_mime('%remote')['text/plain']")
    assert re.search(r"--cwd TEXT .*--queue-for TIME", kernel.run("%remote shell --help").text, re.DOTALL)
    assert "get_system_info" in kernel.run("%remote commands").html
