"""An agent in its own environment: without the optional libraries, with the docs' plugin, and with broken ones."""

import re
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

import snippbot_nb as snb
from harness import wait_until
from harness.jupyter import expect

EXAMPLE = dict(
    re.findall(
        r"`(disk-check/\S+)`:\n\n```\w+\n(.*?)```", (Path(__file__).parents[2] / "docs/plugins.md").read_text(), re.S
    )
)
HEADER = """
import sys, threading
from snippbot_agent.commands import Contract, handles
def add(name, handler=lambda command, job: "ok", doc="", **options):
    class Added(Contract, name=name):
        __doc__ = doc
    handles(Added, **options)(handler)
"""
BROKEN = {
    "half_done": ("add('half'); import absent_library", "No module named 'absent_library'"),
    "exits": ("sys.exit(3)", "SystemExit: 3"),
    "hangs": ("threading.Event().wait()", "s to import"),
    "empty": ("", "declares no command"),
    "impostor": ("add('shell')", "already a command named shell"),
    "misnamed": ("add('no good')", "ValidationError"),
    "crowd": ("[add(f'c{n}') for n in range(200)]", "at most 200 commands"),
    "wordy": ("[add(f'w{n}', doc='x' * 4000) for n in range(135)]", "at most 512 KiB"),
    "garbled": ("", "cannot be read"),
}
ROUGH = (
    "add('quits', lambda c, j: sys.exit(1)); add('raises', lambda c, j: 1 / 0); add('unsure', missing=lambda: 1 / 0)"
)


def install_module(site, name, source):
    (site / f"{name}.py").write_text(HEADER + source)
    (info := site / f"{name}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    entry = "no equals sign" if name == "garbled" else f"{name} = {name}"
    (info / "entry_points.txt").write_text(f"[snippbot_agent.commands]\n{entry}\n")


@pytest.fixture(scope="module")
def fleet():
    with snb.testing.local_fleet(0) as hub:
        venv.create(environment := hub.folder / "venv", symlinks=True)
        python, (site,) = environment / "bin" / "python", environment.glob("lib/*/site-packages")
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if entry.name not in ("mss", "PIL", "cv2", "playwright", "pip", "__pycache__"):
                (site / entry.name).symlink_to(entry)
        for name, content in EXAMPLE.items():
            (hub.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (hub.folder / name).write_text(content)
        install = ["pip", "install", "--offline", "--no-cache", "--python", python, hub.folder / "disk-check"]
        subprocess.run([sys.executable, "-m", "uv", *install], check=True)
        for name, (source, _) in BROKEN.items():
            install_module(site, name, source)
        install_module(site, "rough", ROUGH)

        agent = hub.new_agent("custom", env={"PATH": str(environment / "bin"), "SNIPPBOT_TIME_SCALE": "0.1"})
        agent.python = str(python)
        invitation = hub.pair()
        agent.pair(invitation.code, invitation.addresses[0])
        agent.start()
        hub.wait_online(agent)
        yield hub


@pytest.fixture
def custom(fleet):
    return fleet.device("custom")


def test_the_example_is_short_and_only_on_the_device(custom):
    assert sum(len(content.splitlines()) for content in EXAMPLE.values()) < 30
    assert not find_spec("disk_check")
    assert custom.run("disk_check").data["free_gb"] >= 0
    with pytest.raises(snb.InvalidInput, match="least_gb must be at least 0"):
        custom.run("disk_check", least_gb=-1)


def test_the_example_is_a_magic_and_a_form(lab, fleet):
    cells = [
        "%load_ext snippbot_nb\n%remote disk_check --on custom --least-gb 0",
        "import snippbot_nb as snb\nsnb.connect().device('custom').form('disk_check')",
    ]
    with lab.open(cells, hub=fleet) as notebook:
        expect(notebook.run(0)).to_contain_text("free_gb")
        form = notebook.run(1)
        expect(form).to_contain_text("Fail below this.")
        form.get_by_label(re.compile("least.gb", re.I)).fill("1000000000")
        form.get_by_role("button", name="Send").click()
        expect(form).to_contain_text("Delete old logs.")


def test_a_broken_plugin_is_reported_and_stops_nothing_else(custom):
    problems = wait_until(lambda: custom.refresh()[0].facts.get("plugin_problems"))
    assert len(problems) == len(BROKEN)
    for name, (_, reason) in BROKEN.items():
        assert any(f"plugin {name} " in problem and reason in problem for problem in problems), name
    assert not {"half", "c0", "w0"} & custom.commands.keys()
    assert "script" in custom.commands["shell"].parameters.properties


def test_a_faulty_handler_fails_only_its_job(custom):
    assert "called exit(1)" in custom.run("quits", check=False).error
    assert "ZeroDivisionError" in custom.run("raises", check=False).error
    assert "ZeroDivisionError" in custom.commands["unsure"].unavailable
    assert custom.run("get_system_info").ok


def test_what_is_missing_comes_with_its_install_line(fleet, custom):
    agent = fleet.agents["custom"]
    command = [agent.python, "-m", "snippbot_agent", "capabilities"]
    listing = subprocess.run(command, env=agent.env | {"SNIPPBOT_TIME_SCALE": "0.02"}, capture_output=True, text=True)
    assert re.search(r"^yes +execution\.bash +shell", listing.stdout, re.M) and "plugin hangs" in listing.stdout
    install = f"uv pip install --python {agent.python}"
    for capability, call, line in [
        ("capture.screenshot", custom.screenshot, f"{install} mss pillow"),
        ("display.remote_view", custom.watch_screen, f"{install} mss pillow"),
        ("capture.camera_photo", custom.camera_photo, f"{install} opencv-python-headless"),
        ("browser.navigate", lambda: custom.browser_navigate("127.0.0.1:1"), f"{install} playwright"),
        ("execution.docker", custom.docker_list, "sudo apt install docker.io"),
    ]:
        assert re.search(rf"^no +{capability} .*\n.*{re.escape(line)}$", listing.stdout, re.M)
        with pytest.raises(snb.CommandUnavailable, match=re.escape(line)):
            call()


def test_no_optional_library_is_imported_at_start():
    start = "import sys, snippbot_agent.registry as r; r.built_in_commands(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", start], text=True).split()
    assert not {"mss", "PIL", "cv2", "playwright", "numpy", "serial"} & set(loaded)
