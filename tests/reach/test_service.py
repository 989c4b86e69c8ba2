"""Services, against stand-ins for systemctl, loginctl and launchctl: no test may enable a real one."""

import os
import plistlib
import shutil
import stat
import subprocess

import pytest

from snippbot_agent.paths import AgentPaths
from snippbot_agent.protocol.errors import SnippbotError
from snippbot_agent.service import launchd, systemd

# It notes each call, and starts and stops the unit's own ExecStart line.
STAND_IN = r"""#!/bin/sh
echo "${0##*/} $*" >> "$CALLS"
case "${0##*/} $*" in
    $FAIL) echo "Failed to connect to bus" >&2; exit 1 ;;
    "systemctl --user start "*)
        exec > /dev/null 2>&1
        eval "$(sed -n 's/^ExecStart=//p' ~/.config/systemd/user/$3)" & ;;
    "systemctl --user disable --now "*) snippbot-device stop ;;
esac
"""


@pytest.fixture
def calls(box, monkeypatch):
    """Puts the stand-ins first on PATH, and returns what takes the calls made since the last time."""
    (folder := box.home / "stand-ins").mkdir()
    for name in ("systemctl", "loginctl", "launchctl"):
        (folder / name).write_text(STAND_IN)
        (folder / name).chmod(0o755)
    (log := folder / "calls").touch()
    box.env |= {"PATH": f"{folder}{os.pathsep}{box.env['PATH']}", "CALLS": str(log), "FAIL": "nothing"}
    for name in ("PATH", "CALLS", "FAIL", "HOME"):
        monkeypatch.setenv(name, box.env[name])
    monkeypatch.setattr(systemd, "SYSTEM_UNITS", box.home / "etc")
    monkeypatch.setattr(launchd, "SYSTEM_JOBS", box.home / "LaunchDaemons")

    def take():
        made = log.read_text().splitlines()
        log.write_text("")
        return made

    return take


@pytest.fixture
def odd_paths(box):
    paths = AgentPaths(box.home / 'a "lab" 100% $HOME é' / "config.toml")
    paths.folder.mkdir()
    paths.config.touch()
    return paths


def test_a_service_takes_over_from_an_idle_agent_and_is_removed_again(box, calls):
    assert "not paired" in box.refused("snippbot-device service install --user")
    device = box.pair()
    box.run("snippbot-device start")
    by_hand = box.paths.daemon.pid()
    said = box.run("snippbot-device service install --user", HTTPS_PROXY="http://me:pa$s@localhost:1", A_KEY="x").stdout
    (unit,) = (box.home / ".config/systemd/user").iterdir()
    assert "starts at boot" in said and "pa$s" not in unit.read_text()
    assert calls() == [
        "systemctl --user daemon-reload",
        f"systemctl --user enable {unit.name}",
        "loginctl --no-ask-password enable-linger",
        f"systemctl --user start {unit.name}",
    ]
    assert device.shell("true", queue_for=60).ok and box.paths.daemon.pid() != by_hand
    variables = box.paths.folder / "agent.env"
    assert box.run(f". {variables}; echo $HTTPS_PROXY$A_KEY").stdout == "http://me:pa$s@localhost:1\n"
    assert stat.S_IMODE(variables.stat().st_mode) == 0o600

    assert str(unit) in box.run("snippbot-device stop && snippbot-device start && snippbot-device status").stdout
    assert calls() == [f"systemctl --user start {unit.name}"]
    assert "--force" in device.shell("snippbot-device service uninstall", queue_for=60, check=False).stderr
    box.run("snippbot-device service uninstall")
    assert not unit.exists() and not variables.exists() and not box.paths.daemon.is_running()


def test_installing_from_a_job_ends_nothing(box, calls):
    device = box.pair()
    box.run("snippbot-device start", FAIL="loginctl*")
    said = device.shell("snippbot-device service install --user").stdout
    assert "next start" in said and "sudo loginctl enable-linger" in said
    assert not any("start" in call for call in calls())


def test_without_systemd_nothing_is_left_behind(box, calls, monkeypatch, odd_paths):
    monkeypatch.setenv("FAIL", "systemctl*")
    service = systemd.Systemd(odd_paths, system_wide=False)
    with pytest.raises(SnippbotError, match=r"Failed to connect to bus.*crontab"):
        service.install()
    assert not service.is_installed() and list(odd_paths.folder.iterdir()) == [odd_paths.config]


def test_a_system_unit_runs_as_the_configs_owner_and_systemd_accepts_it(box, calls, odd_paths):
    service = systemd.Systemd(odd_paths, system_wide=True)
    assert service.install() == "at boot"
    assert calls() == ["systemctl --system daemon-reload", f"systemctl --system enable {service.file.name}"]
    unit = service.file.read_text()
    assert f"User={os.getuid()}\n" in unit and "WantedBy=multi-user.target" in unit
    assert r'a \"lab\" 100%% $$HOME é/config.toml" "start" "-f"' in unit
    if analyze := shutil.which("systemd-analyze"):
        verified = subprocess.run([analyze, "verify", service.file], capture_output=True, text=True)
        assert verified.returncode == 0 and service.name not in verified.stderr, verified.stderr


@pytest.mark.parametrize(("system_wide", "domain"), [(False, f"gui/{os.getuid()}"), (True, "system")])
def test_a_launchd_job(box, calls, odd_paths, system_wide, domain):
    service = launchd.Launchd(odd_paths, system_wide=system_wide)
    service.install()
    service.start()
    job = plistlib.loads(service.file.read_bytes())
    assert service.file.parent.name == ("LaunchDaemons" if system_wide else "LaunchAgents")
    assert job["ProgramArguments"][-4:] == [str(odd_paths.config), "start", "-f", "--as-service"]
    assert job["RunAtLoad"] and job["KeepAlive"] == {"SuccessfulExit": False} and ("UserName" in job) == system_wide
    service.uninstall()
    unload = f"launchctl bootout {domain}/{job['Label']}"
    assert calls() == [
        f"launchctl enable {domain}/{job['Label']}",
        *(unload, f"launchctl bootstrap {domain} {service.file}", unload),
    ]
    assert not service.file.exists()
