"""The Windows agent under Wine, against a real hub. Not part of CI: docs/platforms.md says how to run it."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import snippbot_agent
import snippbot_nb as snb
from harness import wait_until
from harness.processes import alive, processes_of

FOLDER = os.environ.get("WINE_TEST_FOLDER")
pytestmark = pytest.mark.skipif(not FOLDER, reason="WINE_TEST_FOLDER is not set; see docs/platforms.md")
SLEEP = 'python -c "import time; time.sleep(200)"'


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
        with tempfile.TemporaryFile("w+") as output:
            # Not a pipe, which the agent's Wine process would hold open; not a bare file, which Wine 8 fumbles.
            relay = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=output)
            code = subprocess.call(
                command, env=self.env, stdin=subprocess.DEVNULL, stdout=relay.stdin, stderr=relay.stdin
            )
            relay.stdin.close()
            wait_until(lambda: os.fstat(output.fileno()).st_size)
            time.sleep(0.2)
            relay.kill()
            relay.wait()
            output.seek(0)
            return code, output.read()

    def start(self):
        code, said = self.cli("start")
        assert code == 0, said
        wait_until(lambda: self.device.refresh()[0].online)


@pytest.fixture(scope="module")
def agent():
    with snb.testing.local_fleet(0) as hub:
        agent, invitation = WindowsAgent(hub), hub.pair()
        port = invitation.addresses[0].rpartition(":")[2]
        code, said = agent.cli("pair", "--host", "127.0.0.1", "--port", port, "--code", invitation.code, "--name", "pc")
        assert code == 0, said
        agent.device = hub.device("pc")
        agent.start()
        yield agent
        print((agent.folder / "agent.log").read_text())


@pytest.fixture
def pc(agent):
    return agent.device


def test_it_is_online_and_sends_heartbeats(agent, pc):
    assert pc.refresh()[0].platform.lower() == "windows"
    assert wait_until(lambda: pc.refresh()[0].figures)["memory_percent"] > 0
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
    script = f"#!python\nimport subprocess\nsubprocess.Popen({SLEEP!r}, close_fds=False)\nprint('x' * 100_000)"
    result = pc.shell(script, timeout=60)
    assert len(result.stdout) == 100_002
    assert wait_until(lambda: sleepers(result.id))


def sleepers(job_id):
    return [each.pid for each in processes_of(job_id) if "time.sleep" in " ".join(each.cmdline())]


@pytest.mark.parametrize("ending", ["timeout", "cancelled"])
def test_a_stop_ends_the_whole_tree(pc, ending):
    # One child, and an orphan that has shed the job's environment.
    marker = f"time.sleep(200); {ending!r}"
    sleep = ["python", "-c", f"import time; {marker}"]
    orphan = f"import os, subprocess; del os.environ['SNIPPBOT_JOB_ID']; subprocess.Popen({sleep!r})"
    script = f"#!python\nimport subprocess\nsubprocess.run(['python', '-c', {orphan!r}])\nprint('so far')\nsubprocess.run({sleep!r})"
    job = pc.start("shell", script=script, stdin=b"x" * 2**20, timeout=20 if ending == "timeout" else None)
    next(job.stream())
    tree = wait_until(lambda: len(found := with_argument(marker)) >= 4 and found)
    if ending == "cancelled":
        job.cancel()
    result = job.wait(check=False)
    assert (result.status, result.stdout) == (ending, "so far\r\n")
    wait_until(lambda: not any(map(alive, tree)), timeout=10)


def with_argument(text):
    return [each.pid for each in psutil.process_iter(["cmdline"]) if text in " ".join(each.info["cmdline"] or [])]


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


def test_processes_are_listed(pc):
    assert "python.exe" in [row["name"] for row in pc.run("list_processes").data]


def test_it_restarts_from_one_of_its_own_jobs(agent, pc):
    before = (agent.folder / "agent.pid").read_text()
    assert "is restarting" in pc.shell("#!cmd\npython -m snippbot_agent restart").stdout
    assert pc.shell("#!cmd\necho back").stdout == "back\r\n"
    assert (agent.folder / "agent.pid").read_text() != before


def test_it_stops_when_asked_and_starts_again(agent, pc):
    job = pc.start("shell", script=f"#!cmd\n{SLEEP}")
    running = wait_until(lambda: sleepers(job.id))
    assert "has stopped" in agent.cli("stop")[1]
    assert job.wait(check=False).status == "lost"
    wait_until(lambda: not any(map(alive, running)), timeout=10)
    assert "Agent stopped." in (agent.folder / "agent.log").read_text()
    assert agent.cli("status")[0] == 3
    agent.start()
    assert pc.shell("#!cmd\necho back").stdout == "back\r\n"
