import json

import pytest

import snippbot_nb as snb
from harness import wait_until
from snippbot_agent.protocol.errors import InvalidInput, LimitExceeded, NotFound

# One worker runs them all, so that one agent serves them all.
pytestmark = pytest.mark.xdist_group("stock-commands")


@pytest.fixture(scope="module")
def agent(new_stock_agent):
    with snb.testing.local_fleet(0) as hub:
        yield new_stock_agent(hub, "old box").join()


@pytest.fixture
def box(agent):
    return agent.device


def test_it_is_listed_under_its_own_name(box):
    (record,) = box.refresh()
    assert (record.name, record.tags, record.agent_version) == ("old-box", ["stock"], "snippbot-device 0.1.7")
    assert set(box.commands) == {"shell", "python", "read_file", "write_file", "list_directory", "get_system_info"}


def test_its_arguments_are_our_agents(box, pi):
    ours = pi.commands
    for name, spec in box.commands.items():
        assert set(spec.parameters.properties) <= set(ours[name].parameters.properties)
        assert (spec.body, spec.capability) == (ours[name].body, ours[name].capability)


def test_shell_is_bash_in_the_home_folder(agent, box):
    result = box.shell('\ufeff[[ -n $BASH_VERSION ]] && pwd\r\necho "it\'s é" >&2\r\nexit 3', check=False)
    assert (result.stdout, result.stderr) == (f"{agent.home}\n", "it's é\n")
    assert (result.status, result.exit_code) == ("error", 3)
    assert agent.hub.job(result.id).wait(check=False).stdout == result.stdout
    assert box.shell("").ok
    assert box.shell("kill -HUP $$", check=False).exit_code == 129


def test_the_first_line_names_the_interpreter(box):
    assert (
        box.shell("#!/usr/bin/env python3\nimport sys\nprint('a\\\\b', repr(sys.stdin.read()))").stdout == "a\\b ''\n"
    )


@pytest.mark.parametrize("folder", ["a b", "-", "$(touch x)'", "~odd name"])
def test_a_folder_stays_text(agent, box, folder):
    (path := agent.home / folder).mkdir()
    for cwd in (folder, f"~/{folder}", str(path)):
        assert box.shell("pwd", cwd=cwd).stdout == f"{path}\n"
    assert box.run("python", code="import os; print(os.getcwd())", cwd=folder).stdout == f"{path}\n"


def test_nothing_runs_in_a_missing_folder(box):
    for command, args in (("shell", {"script": "echo ran"}), ("python", {"code": "print('ran')"})):
        result = box.run(command, args=args, cwd="nowhere", check=False)
        assert (result.stdout, result.exit_code) == ("", -1)
        assert "nowhere does not exist" in result.error


def test_python(box):
    result = box.run("python", code="from __future__ import annotations\nprint('é', __name__)\n1 / 0", check=False)
    assert (result.stdout, result.exit_code) == ("é __main__\n", 1)
    assert "line 3" in result.stderr and "ZeroDivisionError" in result.stderr
    assert [box.python(code).stdout for code in ("x = 2\nx + 1", "1;", "")] == ["3\n", "", ""]
    with pytest.raises(InvalidInput, match="pull"):
        box.python("x = 1", pull=["x"])


def test_a_timeout(box):
    result = box.shell("sleep 100", timeout=0.2, check=False)
    assert (result.status, result.exit_code, result.stderr) == ("timeout", -2, "Command timed out after 200ms")


def test_files(agent, box):
    assert box.run("write_file", path="notes/a\tb.txt", content="é\n").data["size"] == 3
    assert (agent.home / "notes/a\tb.txt").read_text() == "é\n"
    assert box.run("read_file", path="~/notes/a\tb.txt").stdout == "é\n"
    (agent.home / "notes/inner").mkdir()
    (agent.home / "notes/z\udcff").touch()
    rows = box.run("list_directory", path="~/notes", check=False)
    assert [(row["name"], row["kind"]) for row in rows.data] == [
        ("a\tb.txt", "file"),
        ("inner", "directory"),
        ("z?", "file"),
    ]
    assert box.run("list_directory", path="notes/inner").data == []
    assert "not allowed" in box.run("read_file", path=str(agent.home.parent / "x"), check=False).error


@pytest.mark.parametrize("content", [b"\xffa", b"a\r\nb", b"a\xff\r\n\r\n"])
def test_a_file_that_it_would_alter_is_refused(agent, box, content):
    (agent.home / "odd").write_bytes(content)
    result = box.run("read_file", path="odd", check=False)
    assert not result.stdout and "would alter odd" in result.error


def test_cut_output_is_flagged(agent, box):
    whole = box.shell("head -c 1048575 /dev/zero; head -c 1048575 /dev/zero >&2")  # 12 MiB as JSON
    assert (len(whole.stdout), len(whole.stderr), whole.dropped_bytes) == (2**20 - 1, 2**20 - 1, 0)
    (agent.home / "long.json").write_text(json.dumps(["é"] * 300_000, ensure_ascii=False))
    for cut in (box.shell("cat long.json"), box.run("read_file", path="long.json")):
        assert len(cut.stdout) == 2**20 and cut.dropped_bytes
        assert "its end is missing" in cut.error and "its end is missing" in cut.stderr
        with pytest.raises(LimitExceeded):
            cut.json()


def test_system_info(box, pi):
    theirs, ours = box.run("get_system_info").data, pi.run("get_system_info").data
    assert set(theirs) < set(ours)
    assert (theirs["hostname"], theirs["platform"]) == (ours["hostname"], ours["platform"])
    assert theirs["memory_total_bytes"] == pytest.approx(ours["memory_total_bytes"], rel=0.01)


def test_what_it_cannot_do_is_refused_by_name(agent, box):
    for name, value in {"env": {"A": "1"}, "stdin": b"x", "session": "s", "pty": True, "login": True}.items():
        with pytest.raises(InvalidInput, match=name):
            box.shell("touch ran", timeout=5, **{name: value})
    with pytest.raises(NotFound, match="screenshot"):
        box.run("screenshot")
    for timeout in (301, None):
        with pytest.raises(LimitExceeded, match="timeout of at most"):
            box.shell("touch ran", timeout=timeout)
    assert "127 KiB" in box.shell("touch ran #" + "x" * 200_000, check=False).error
    assert "not UTF-8" in box.run("write_file", path="ran", content=b"\xff", check=False).error
    assert "10 MiB" in box.run("write_file", path="ran", content="\0" * 2_000_000, check=False).error
    assert not (agent.home / "ran").exists()


def test_jobs_take_turns_and_only_a_waiting_one_can_be_cancelled(agent, box):
    first = box.start("shell", script="touch began; until [ -e go ]; do sleep 0.02; done", timeout=200)
    second, third = (box.start("shell", script=f"touch {name}", timeout=200) for name in ("second", "third"))
    wait_until((agent.home / "began").exists)
    wait_until(lambda: second.record.waiting == "slot")
    second.cancel()
    with pytest.raises(snb.SnippbotError, match="cannot cancel a running job"):
        first.cancel()
    (agent.home / "go").touch()
    assert [job.wait(check=False).status for job in (first, second, third)] == ["success", "cancelled", "success"]
    assert not (agent.home / "second").exists()


def test_heartbeats(box):
    figures = wait_until(lambda: box.refresh()[0].figures)
    assert 0 < figures["memory_percent"] < 100 and figures["memory_available_bytes"] > 2**20
