"""The pasted line in an empty home folder, against an installed hub, and then that agent's updates."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import urllib.request
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from uv import find_uv_bin

import snippbot_nb as snb
from harness import require_program, wait_until
from harness.terminal import Terminal
from snippbot_agent import __version__
from snippbot_nb.hub import agent_wheel

pytestmark = pytest.mark.xdist_group("pasted-line")
ROOT = Path(__file__).parents[2]
QUICK = {"SNIPPBOT_TIME_SCALE": "0.2"}


def pack_wheels(requirements, folder):
    """This environment's own copies, as wheels, so that pip does all its work without an index."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        installed = metadata.distribution(requirement.name)
        with zipfile.ZipFile(folder / f"{installed.name}-{installed.version}-py3-none-any.whl", "w") as wheel:
            for file in installed.files:
                if file.parts[0] != ".." and file.suffix != ".pyc":
                    wheel.write(file.locate(), str(file))
        pack_wheels(installed.requires or [], folder)


class InstalledHub:
    """A hub that runs from snippbot-nb's own wheel, with no checkout in sight."""

    def __init__(self, folder):
        self.site = folder / "site"
        subprocess.run([find_uv_bin(), "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
        (self.wheel,) = folder.glob("*.whl")
        shutil.unpack_archive(self.wheel, self.site, "zip")
        self.hub = snb.testing.local_fleet(0, env={"PYTHONPATH": str(self.site)})

    def change(self, version, edits):
        """Make it another release, with each (file, old, new) of `edits` applied, and restart it."""
        self.hub.home.daemon.stop()
        shutil.unpack_archive(self.wheel, self.site, "zip")
        for name, old, new in [("snippbot_agent/__init__.py", __version__, version), *edits]:
            text = (self.site / name).read_text()
            assert old in text
            (self.site / name).write_text(text.replace(old, new, 1))
            for stale in (self.site / name).parent.glob(f"__pycache__/{Path(name).stem}.*"):
                stale.unlink()
        self.hub.connection.endpoint.launch()

    def upgrade(self, version, edits=()):
        self.change(version, edits)
        assert wait_until(self._version) == version

    def _version(self):
        with contextlib.suppress(snb.HubUnavailable):
            return self.hub.status().version


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    installed = InstalledHub(folder := tmp_path_factory.mktemp("installed"))
    with installed.hub:
        yield installed
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def pi(installed):
    """A machine that had only python3 and curl when the line was pasted."""
    hub = installed.hub
    (wheels := hub.folder / "wheels").mkdir()
    (programs := hub.folder / "programs").mkdir()
    pack_wheels(agent_wheel.project()["dependencies"], wheels)
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    (programs / "curl").symlink_to(require_program("curl"))
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels), "PIP_CONFIG_FILE": os.devnull, "PIP_COMPILE": "0"}
    pi = Terminal(hub, "pi", PATH=f"{hub.folder}/pi/.local/bin:{programs}:/usr/bin:/bin", **pip)
    del pi.env["PYTHONPATH"]
    invitation = hub.pair()
    pi.said = pi.run(f"{invitation.install_command} --name pi").stdout
    pi.device = invitation.wait()
    return pi


def version_of(terminal):
    record = terminal.hub.device(terminal.name).records[0]
    return record.online and record.agent_version


def test_the_pasted_line_installs_pairs_and_starts(installed, pi):
    assert "Paired as pi" in pi.said and "reboots: snippbot-device service install" in pi.said
    venv = pi.paths.folder / "venv"
    assert pi.device.shell("echo $((6 * 7)) $SNIPPBOT_CODE; command -v snippbot-device").stdout.split() == [
        "42",
        str(pi.home / ".local/bin/snippbot-device"),
    ]
    assert str(venv) in pi.device.shell("ps -ww -o args= -p $PPID").stdout
    packages = {path.name for path in next(venv.glob("lib/*/site-packages")).iterdir()}
    assert "snippbot_agent" in packages and not packages & {"snippbot_nb", "pandas", "aiohttp"}

    invitation = installed.hub.pair()
    assert "already running" in pi.refused(invitation.install_command)
    invitation.close()


def test_the_pasted_line_runs_nothing_from_another_certificate(box, yard):
    require_program("curl")
    invitation = yard.pair()
    wrong_pin = re.sub(r"sha256//\S{4}", "sha256//AAAA", invitation.install_command)
    assert "pinned public key" in box.refused(wrong_pin)
    assert not list(box.home.iterdir())
    invitation.close()


def test_a_hub_in_a_checkout_serves_the_same_wheel(installed, yard):
    def wheel_of(hub):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{hub.status().local}/install/wheel") as response:
            return zipfile.ZipFile(io.BytesIO(response.read()))

    installed.upgrade(__version__)
    ours, theirs = wheel_of(yard), wheel_of(installed.hub)
    assert {file.filename: file.CRC for file in ours.filelist} == {file.filename: file.CRC for file in theirs.filelist}
    with zipfile.ZipFile(installed.wheel) as whole:
        assert {name for name in whole.namelist() if name.startswith("snippbot_agent/")} <= set(ours.namelist())


def test_an_agent_in_a_checkout_is_not_updatable(pi):
    code = "from snippbot_agent.update.releases import why_not_updatable; print(why_not_updatable())"
    ask = f"~/.snippbot-device/venv/bin/python -Bc '{code}'"
    assert pi.run(ask).stdout == "\n"
    assert "checkout" in pi.run(ask, PYTHONPATH=str(ROOT / "agent")).stdout


def test_a_broken_update_falls_back_and_a_good_one_stays(installed, pi):
    hub, log = installed.hub, pi.paths.log.read_text
    pi.run("snippbot-device stop && snippbot-device start", **QUICK)
    pid = pi.paths.daemon.pid()
    (shared,) = hub.add_agents(["shared"], env=QUICK)
    (asked_not_to := Terminal(hub, "asked-not-to", **QUICK)).env |= {"PATH": pi.env["PATH"], "PYTHONPATH": ""}
    asked_not_to.pair()
    asked_not_to.paths.config.write_text(f"auto_update = false\n{asked_not_to.paths.config.read_text()}")
    asked_not_to.run("snippbot-device start")

    # It moves the spool to a newer format, and then looks for the hub in vain.
    lost = ("snippbot_agent/link/routes.py", "pinned_context(config.hub_pin)", 'pinned_context("")')
    migrates = ("snippbot_agent/jobs/spool.py", "PRAGMA synchronous = NORMAL", "PRAGMA user_version = 9")
    installed.upgrade("7.0", [lost, migrates])
    wait_until(lambda: "Agent 7.0 started" in log() and "did not connect" in log(), 180)
    wait_until(lambda: version_of(pi) == __version__)
    assert "never updates itself" in shared.paths.log.read_text()
    assert "turns updates off" in asked_not_to.paths.log.read_text()
    shared.stop()
    asked_not_to.paths.daemon.stop()

    installed.upgrade("7.1", [("snippbot_agent/agent.py", "    runner = ", "    1 / 0\n    runner = ")])
    wait_until(lambda: "crashed with ZeroDivisionError" in log(), 180)
    wait_until(lambda: version_of(pi) == __version__)

    # This one needs a library that the first did not, and must wait for a job.
    job = pi.device.start("shell", script="echo begun; until [ -e go ]; do sleep 0.1; done", queue_for=60)
    next(job.stream())
    pack_wheels(["idna"], hub.folder / "wheels")
    needs = ("snippbot_nb/agent.toml", "dependencies = [", 'dependencies = ["idna",')
    installed.upgrade("7.2", [needs, ("snippbot_agent/agent.py", "import os", "import idna, os")])
    wait_until(lambda: "7.2 once this device is idle" in log())
    (pi.home / "go").touch()
    assert hub.job(job.id).wait().ok
    wait_until(lambda: version_of(pi) == "7.2", 180)
    # It is made permanent just after that login.
    wait_until(lambda: any(pi.paths.folder.glob("venv/lib/*/site-packages/snippbot_agent_update.pth")))
    assert pi.device.shell("echo $PPID; snippbot-device --version").stdout.split()[::3] == [str(pid), "7.2"]

    pi.run("snippbot-device stop && snippbot-device start")
    assert wait_until(lambda: version_of(pi)) == "7.2" and log().count("Agent 7.0 started") == 1


def test_an_agent_that_a_newer_protocol_locks_out_still_updates(installed, pi):
    pi.run("snippbot-device stop && snippbot-device start", SNIPPBOT_TIME_SCALE="0.1")
    installed.change("8.0", [("snippbot_agent/protocol/limits.py", "PROTOCOL_VERSION = ", "PROTOCOL_VERSION = 1 + ")])
    wait_until(lambda: "Upgrade the agent" in pi.paths.log.read_text())
    wait_until(lambda: "Connected to" in pi.paths.log.read_text().partition("Agent 8.0 started")[2], 180)
