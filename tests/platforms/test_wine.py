"""The Windows agent under Wine, against a real hub. Not part of CI: docs/platforms.md says how to run it."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

import snippbot_agent
import snippbot_nb as snb
from harness import wait_until

FOLDER = os.environ.get("WINE_TEST_FOLDER")
pytestmark = pytest.mark.skipif(not FOLDER, reason="WINE_TEST_FOLDER is not set; see docs/platforms.md")


def sleep(seconds):
    return f'python -c "import time; time.sleep({seconds})"'


def sleepers(seconds):
    lines = (" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
    return [line for line in lines if "python" in line and f"time.sleep({seconds})" in line]


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class WindowsAgent:
    def __init__(self, hub):
        self.hub = hub
        self.home = hub.folder / "Zoë O'Neil"
        self.home.mkdir()
        self.folder = self.home / ".snippbot-device"
        self.env = {
            **os.environ,
            **hub.env,
            "WINEPREFIX": f"{FOLDER}/prefix",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mshtml=;winemenubuilder.exe=",
            "LC_ALL": "C.UTF-8",
            "POWERSHELL_TELEMETRY_OPTOUT": "1",
            "POWERSHELL_UPDATECHECK": "Off",
            "PYTHONPATH": windows_path(Path(snippbot_agent.__file__).parents[1]),
            "PYTHONPYCACHEPREFIX": windows_path(f"{FOLDER}/pycache"),
        }

    def cli(self, *arguments):
        """Through a venv, whose python.exe is a launcher for the real one."""
        # Wine sets these two itself, and its own `powershell` is an empty stub.
        path = ";".join(windows_path(f"{FOLDER}/{each}") for each in ("venv/Scripts", "powershell/powershell"))
        start = (
            "import os, runpy;"
            f"os.environ.update(USERPROFILE={windows_path(self.home)!a}, PATH={path!a} + ';' + os.environ['PATH']);"
            "runpy.run_module('snippbot_agent', run_name='__main__')"
        )
        command = ["wine", f"{FOLDER}/venv/Scripts/python.exe", "-X", "utf8", "-c", start, *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, env=self.env, **pipes) as process:
            process.wait()
            os.set_blocking(process.stdout.fileno(), False)  # Wine's own processes keep it open
            return process.returncode, (process.stdout.read() or b"").decode()

    def start(self):
        code, said = self.cli("start")
        assert code == 0, said
        wait_until(lambda: self.device.refresh()[0].online)


@pytest.fixture(scope="module")
def agent():
    with snb.testing.local_fleet(0) as hub:
        agent, invitation = WindowsAgent(hub), hub.pair()
        # psutil takes the lowest pid to have no parent. Windows keeps that pid for itself; Wine would give it to a job.
        lowest = subprocess.Popen(["wine", "cmd"], env=agent.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        lowest.stdout.read(1)
        port = invitation.addresses[0].rpartition(":")[2]
        code, said = agent.cli("pair", "--host", "127.0.0.1", "--port", port, "--code", invitation.code, "--name", "pc")
        assert code == 0, said
        agent.device = hub.device("pc")
        agent.start()
        yield agent
        print((agent.folder / "agent.log").read_text())
    lowest.communicate()


@pytest.fixture
def pc(agent):
    return agent.device


def test_it_is_online_and_sends_heartbeats(agent, pc):
    assert pc.refresh()[0].platform.lower() == "windows"
    assert wait_until(lambda: pc.refresh()[0].figures.get("memory_percent")) > 0
    assert pc.run("get_system_info").data["home"] == windows_path(agent.home)
    code, said = agent.cli("status")
    assert code == 0 and "Connected" in said
    assert "already running" in agent.cli("start")[1]


def test_powershell_is_the_default(agent, pc):
    script = 'param($x = "é€日本")\r\n"$x $env:N"\r\n(Get-Location).Path\r\n[Console]::Error.WriteLine("ü")'
    result = pc.shell(script, env={"N": 3})
    assert (result.stdout, result.stderr) == (f"é€日本 3\r\n{windows_path(agent.home)}\r\n", "ü\r\n")


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("exit 7", 7),
        ("cmd /c exit 3", 3),
        ("cmd /c exit 3; 'carried on'", 0),
        ("no-such-program", 1),
        ("throw 'x'", 1),
        ("if (", 1),
        ("#!cmd\nexit /b 5", 5),
        ("#!cmd\npython -c exit(4)", 4),
        ("#!/usr/bin/env python\nraise SystemExit(6)", 6),
        ("#!/bin/nothing", -1),
    ],
)
def test_exit_codes(pc, script, code):
    assert pc.shell(script, check=False).exit_code == code


def test_cmd(pc):
    assert pc.shell("#!cmd\necho one\necho %N%", env={"N": "two"}).stdout == "one\r\ntwo\r\n"


def test_text_from_python_is_utf_8(pc):
    assert pc.shell("#!python\nprint('é日本')").stdout == "é日本\r\n"


def test_bytes_pass_unchanged_both_ways(pc):
    data = bytes(range(256)) * 20_000
    copy = "#!python\nimport sys\nsys.stdout.buffer.write(sys.stdin.buffer.read() * 6)"
    assert pc.shell(copy, stdin=data).stdout_bytes == data * 6


def test_a_background_child_does_not_hold_the_job(pc):
    child = f"subprocess.Popen({sleep(201)!r}, close_fds=False)"
    assert len(pc.shell(f"#!python\nimport subprocess\n{child}\nprint('x' * 100_000)", timeout=60).stdout) == 100_002
    wait_until(lambda: sleepers(201))


@pytest.mark.parametrize("ending", ["timeout", "cancelled"])
def test_a_stop_ends_the_whole_tree(pc, ending):
    orphan = f"import os, subprocess; del os.environ['SNIPPBOT_JOB_ID']; subprocess.Popen({sleep(202)!r})"
    script = f"""#!python
import subprocess
subprocess.run(["python", "-c", {orphan!r}])
print("so far")
subprocess.run({sleep(203)!r})"""
    job = pc.start("shell", script=script, stdin=b"x" * 2**20, timeout=15 if ending == "timeout" else 100)
    wait_until(lambda: sleepers(203) and sleepers(202))
    if ending == "cancelled":
        job.cancel()
    result = job.wait(check=False)
    assert (result.status, result.stdout) == (ending, "so far\r\n")
    wait_until(lambda: not sleepers(202) and not sleepers(203), timeout=10)


def test_files(agent, pc, tmp_path):
    pc.run("write_file", path="a/b.bin", content=b"\r\n\x1a\n")
    pc.run("write_file", path="a/b.bin", content=b"\n", append=True)
    assert pc.run("read_file", path="~/a/b.bin").stdout_bytes == b"\r\n\x1a\n\n"
    assert [row["name"] for row in pc.run("list_directory", path="a").data] == ["b.bin"]


def test_put_and_get(pc, tmp_path):
    (tmp_path / "sent/é").mkdir(parents=True)
    content = os.urandom(3_000_000) + b"\r\n\x1a\n"
    (tmp_path / "sent/é/data").write_bytes(content)
    for _ in range(2):
        pc.put(tmp_path / "sent", "~/copy")
    pc.get("copy", tmp_path / "back")
    assert (tmp_path / "back/é/data").read_bytes() == content


def test_python(pc):
    assert pc.python("print('é日本'); import os; os.system('echo child')").stdout.split() == ["é日本", "child", "0"]
    pc.python("x = given * 2", session="s", push={"given": b"\r\n\x1a"})
    assert pc.python("", session="s", pull=["x"]).values["x"] == b"\r\n\x1a" * 2
    assert pc.python("import time; time.sleep(100)", session="s", timeout=2, check=False).status == "timeout"
    pc.reset_session("s")
    assert pc.python("print(1)", session="s").stdout.strip() == "1"


def test_a_tracked_figure(pc):
    pc.track("answer", "#!cmd\necho 42")
    wait_until(lambda: pc.refresh()[0].figures.get("answer") == 42)
    pc.untrack("answer")


def test_processes_are_listed(pc):
    assert any("snippbot_agent" in (row["command"] or "") for row in pc.run("list_processes").data)


@pytest.mark.parametrize("turn", range(5))  # its files are read and removed at once, which is a race here
def test_it_restarts_from_one_of_its_own_jobs(agent, pc, turn):
    before = (agent.folder / "agent.pid").read_text()
    assert "is restarting" in pc.shell("#!cmd\npython -m snippbot_agent restart").stdout
    assert pc.shell("#!cmd\necho back").stdout == "back\r\n"
    assert (agent.folder / "agent.pid").read_text() != before


def test_it_stops_when_asked_and_starts_again(agent, pc):
    job = pc.start("shell", script=f"#!cmd\n{sleep(204)}")
    wait_until(lambda: sleepers(204))
    assert "has stopped" in agent.cli("stop")[1]
    assert job.wait(check=False).status == "lost"
    wait_until(lambda: not sleepers(204), timeout=10)
    assert "Agent stopped." in (agent.folder / "agent.log").read_text()
    assert agent.cli("status")[0] == 3
    agent.start()
    assert pc.shell("#!cmd\necho back").stdout == "back\r\n"


def test_many_short_jobs_all_end_with_their_output(pc):
    jobs = [pc.start("shell", script=f"#!cmd\necho {number}\ncmd /c exit 0", timeout=30) for number in range(200)]
    assert [job.wait().stdout for job in jobs] == [f"{number}\r\n" for number in range(200)]
