"""`snippbot-nb`, as typed on the hub's machine."""

import json
import signal
import subprocess
import sys
from base64 import b64decode

import pytest

from harness import wait_until
from harness.gateways import free_port
from harness.processes import alive
from harness.terminal import Terminal


@pytest.fixture(scope="module")
def desk(hub):
    return Terminal(hub, "desk")


def test_run_copies_both_streams_exactly_and_exits_with_the_jobs_code(desk):
    ran = desk.run(r"""snippbot-nb run --on bench-0 'printf "a\377b"; echo oops >&2; exit 7'""", code=7)
    assert (ran.stdout.encode(errors="surrogateescape"), ran.stderr) == (b"a\xffb", "oops\n")


def test_run_keeps_a_programs_arguments_as_they_were_quoted(desk):
    ran = desk.run("snippbot-nb run --on bench-0 --cwd /tmp -- printf '[%s]' 'a  b' '$HOME; id' --json")
    assert ran.stdout == "[a  b][$HOME; id][--json]"


def test_run_takes_a_script_file_standard_input_and_variables(desk):
    (desk.home / "job.sh").write_bytes(b"\xef\xbb\xbfcat\r\necho $API_KEY $N\r\n")
    line = "snippbot-nb run --on poller --from job.sh --stdin - --var API_KEY --env N=3"
    assert desk.run(line, input="typed ", API_KEY="k3y").stdout == "typed k3y 3\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_run_streams_and_passes_an_interrupt_on(desk, hub, stop):
    with desk.spawn(f"snippbot-nb run --on bench-0 --label stop-{stop} 'echo $$; sleep 60'") as run:
        pid = int(run.stdout.readline())
        run.send_signal(stop)
        assert run.wait() == 130 and "cancelled" in run.stderr.read()
    assert not alive(pid) and hub.job(f"stop-{stop}").wait(check=False).status == "cancelled"


def test_run_cancels_its_job_when_its_reader_has_gone(desk, hub):
    script = "while echo line; do sleep 0.02; done"
    ran = desk.run(f"snippbot-nb run --on bench-0 --label headed '{script}' | head -1")
    assert (ran.stdout, ran.stderr) == ("line\n", "")
    assert hub.job("headed").wait(check=False).status == "cancelled"


def test_run_on_a_fleet_names_each_line_and_exits_with_the_highest_code(desk):
    ran = desk.run("snippbot-nb run --on tag:local 'echo hi; exit ${HOME: -1}'", code=1)
    assert sorted(ran.stdout.splitlines()) == ["bench-0 | hi", "bench-1 | hi"]
    assert "bench-1 exited with 1" in ran.stderr


def test_run_prints_a_json_line_for_each_device(desk, hub):
    lines = desk.run("snippbot-nb run get_system_info --on 'bench-*' --json").stdout.splitlines()
    assert [json.loads(line)["data"]["home"] for line in lines] == [str(hub.folder / f"bench-{n}") for n in (0, 1)]
    line = r"""snippbot-nb run shell 'printf "\377"; sleep 60' --on bench-0 --timeout 0.5s --json"""
    result = json.loads(desk.run(line, code=124).stdout)
    assert (result["status"], result["exit_code"], b64decode(result["stdout_base64"])) == ("timeout", -2, b"\xff")


def test_run_saves_attachments_under_names_of_its_own(desk):
    code = 'type("Picture", (), {"_repr_png_": lambda self: b"\\x89PNG\\r\\n\\x1a\\n"})()'
    desk.run(f"snippbot-nb run python --on bench-0 --save shots '{code}'")
    (saved,) = (desk.home / "shots").glob("bench-0-*-1.png")
    assert saved.read_bytes() == b"\x89PNG\r\n\x1a\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("-- true", "bench-0, bench-1, poller"),
        ("--on bench0 -- true", "Did you mean 'bench-0'"),
        ("--on bench-0 get_sytem_info", "Did you mean 'get_system_info'"),
        ("--on bench-0 --timout 5 -- true", "Did you mean '--timeout'"),
        ("--on bench-0 --timeout soon -- true", "duration"),
        ("--on bench-0 --cwd /no/such -- true", "/no/such"),
    ],
)
def test_run_refuses_with_one_line_and_a_code_of_its_own(desk, words, said):
    assert said in desk.refused(f"snippbot-nb run {words}", code=255)


def test_a_background_job_is_attached_cancelled_and_found_in_history(desk):
    script = "echo begun\033[2J; sleep 60"
    job_id = desk.run(f"snippbot-nb run --on bench-1 --bg --label cli-soak '{script}'").stdout.strip()
    with desk.spawn("snippbot-nb attach cli-soak") as attach:
        assert attach.stdout.readline().startswith("begun")
        assert "stopped" in desk.run(f"snippbot-nb cancel {job_id}").stdout
        assert attach.wait() == 130
    (job,) = json.loads(desk.run("snippbot-nb history bench-1 --label cli-soak --since 1h --json").stdout)
    assert (job["id"], job["status"], job["summary"]) == (job_id, "cancelled", script)
    assert job["created_at"].endswith("Z")
    headings, row = desk.run("snippbot-nb history --label cli-soak").stdout.splitlines()
    assert row.index("cancelled") == headings.index("STATUS") and "\033" not in row


def test_devices(desk):
    rows = [line.split()[:3] for line in desk.run("snippbot-nb devices").stdout.splitlines()]
    assert rows[:3] == [["NAME", "STATE", "TAGS"], ["bench-0", "online", "local"], ["bench-1", "online", "local"]]
    (poller,) = json.loads(desk.run("snippbot-nb devices 'p*' --json").stdout)
    assert (poller["name"], poller["online"], poller["transport"]) == ("poller", True, "poll")


def test_no_command_loads_a_heavy_library(desk):
    code = """if True:
        import sys
        from snippbot_nb.cli import main
        for words in (["devices"], ["history"], ["hub", "status"], ["--help"], ["run", "--on=bench-0", "--", "true"]):
            try:
                main(words)
            except SystemExit as ending:
                assert not ending.code
        print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", code], env=desk.env, text=True).splitlines()[-1].split()
    assert "snippbot_nb.cli.run" in loaded
    assert not {"pandas", "numpy", "pyarrow", "IPython", "aiohttp", "PIL"} & {*loaded}


def test_pair_shows_the_line_and_waits_for_the_device(box, yard):
    with box.spawn("snippbot-nb pair --tag lab --json") as pair:
        box.run(json.loads(pair.stdout.readline())["command"])
        device = json.loads(pair.stdout.readline())
        assert pair.wait() == 0 and device["tags"] == ["lab"] and device["id"] == box.config.device_id
    box.paths.daemon.stop()
    assert "offline" in box.refused(f"snippbot-nb run --on {device['name']} -- true", code=255)

    with box.spawn("snippbot-nb pair") as pair:
        line = next(line for line in pair.stdout if "snippbot-device pair" in line)
        pair.send_signal(signal.SIGINT)
        assert pair.wait() == 130
    assert "wrong, used or expired" in box.refused(line)


def test_the_hub_starts_once_keeps_its_settings_and_stops(box):
    box.env["SNIPPBOT_NB_HOME"] = str(box.home / "hub")
    del box.env["SNIPPBOT_NB_LOCAL"]
    local = f"127.0.0.1:{free_port()}"
    assert "not running" in box.run("snippbot-nb hub status", code=3).stdout
    assert f"http://{local}" in box.run(f"snippbot-nb hub start --local {local}").stdout
    pid = json.loads(box.run("snippbot-nb hub status --json").stdout)["pid"]
    assert f"pid {pid}" in box.run("snippbot-nb hub start").stdout
    assert "hub stop" in box.refused("snippbot-nb hub start --local 127.0.0.1:0")
    assert "has stopped" in box.run("snippbot-nb hub stop").stdout
    wait_until(lambda: not alive(pid))
    with box.spawn("snippbot-nb hub start -f") as foreground:
        assert "started" in foreground.stdout.readline()
        assert local in box.run("snippbot-nb hub status").stdout
        foreground.send_signal(signal.SIGINT)
        assert foreground.wait() == 0
