import json
import os
import re
import socket

import pytest

from harness import wait_until
from harness.jupyter import expect

MARKUP = "<script>window.injected = 1</script>"
IDENTITY = """#!/bin/bash
echo "hostname: $(hostname)"
echo "kernel:   $(uname -sr)"
echo "cwd:      $(pwd)"
"""
CELLS = [
    "import snippbot_nb as snb\nhub = snb.connect()\nhub.panel()",
    "hub.device('rig-0').form('shell')",
    "hub.device('rig-0').form('echo')",
]


@pytest.fixture(scope="module")
def notebook(lab, studio_hub):
    with lab.open(CELLS, hub=studio_hub) as notebook:
        notebook.run_all()
        yield notebook
        assert lab.outside_requests == [] and lab.page.evaluate("window.injected") is None


def send(output, **values):
    for name, value in values.items():
        output.get_by_label(name, exact=True).fill(value)
    output.get_by_role("button", name="Send to").click()
    return output.locator(".runs > .job").first


def test_the_form_runs_a_script(notebook, studio_hub):
    job = send(notebook.output(1), script=IDENTITY)
    expect(job).to_contain_text("exit code 0")
    system, home = os.uname(), studio_hub.agents["rig-0"].home
    lines = f"hostname: {socket.gethostname()}\nkernel:   {system.sysname} {system.release}\ncwd:      {home}\n"
    assert job.locator("[data-stream=stdout]").text_content() == lines
    expect(job.locator(".duration")).to_have_text(re.compile(r"[\d.]+ m?s"))
    expect(notebook.output(1).locator(".snb-still")).to_be_hidden()


def test_a_job_is_followed_and_cancelled(notebook):
    panel = notebook.output(0)
    panel.locator(".device", has_text="rig-1").click()
    panel.get_by_label("script").fill(f"echo '{MARKUP}' >&2; sleep 60")
    panel.get_by_label("script").press("Shift+Enter")  # which must send the form, and not run the cell
    job = panel.locator(".runs > .job").first
    expect(job.locator("[data-stream=stderr]")).to_have_text(MARKUP)
    expect(job.locator("[aria-current]")).to_have_text("in_progress")
    job.get_by_role("button", name="Cancel").click()
    expect(job.locator("[aria-current]")).to_have_text("completed")
    expect(job.locator(".pill")).to_have_text("cancelled")


def test_a_device_is_paired(notebook, studio_hub):
    panel = notebook.output(0)
    panel.get_by_role("tab", name="Pair a device").click()
    expect(panel.get_by_role("timer")).to_have_text(re.compile(r"Expires in [45]:\d\d"))
    line = panel.locator(".offer code").last.text_content()
    code, port = panel.locator(".code").text_content().replace(" ", ""), re.search(r"--port (\d+)", line)[1]
    assert re.fullmatch(r"\d{6}", code) and code in line
    agent = studio_hub.new_agent("new")
    agent.configure(device_name=MARKUP)
    agent.pair(code, f"127.0.0.1:{port}")
    agent.start()
    expect(panel.locator(".arrivals")).to_contain_text("script-window.injected-1-script is paired")
    panel.get_by_role("button", name="Send it a command").click()
    expect(send(panel, script="echo $HOME")).to_contain_text(str(agent.home))
    studio_hub.device(agent.name).revoke()


def test_a_plugins_help_stays_text(notebook):
    expect(notebook.output(2).locator(".about")).to_contain_text(MARKUP)
    expect(notebook.output(2).locator(".field .help").first).to_contain_text(MARKUP)


def test_a_saved_notebook_shows_the_result_and_holds_no_secret(lab, notebook):
    panel = notebook.output(0)
    panel.get_by_role("tab", name="Pair a device").click()
    expect(panel.locator(".code")).to_be_visible()
    panel.get_by_label("uses").fill("5")
    panel.get_by_label("uses").press("Tab")
    long_code = panel.locator(".code[data-long=true]").text_content()
    send(notebook.output(1), script=f"echo '{MARKUP}' ${{#KEY}}", env="KEY=hunter2", stdin="swordfish")
    wait_until(lambda: "&lt;/script&gt; 7" in json.dumps(notebook.content()))

    saved = notebook.save()
    state = notebook.evaluate("import ipywidgets; print(ipywidgets.Widget.get_manager_state())")
    assert "studio" in state
    for secret in ("hunter2", "swordfish", long_code):
        assert secret not in json.dumps(saved) + state
    panel.get_by_role("button", name="Void it").click()
    with lab.open(saved, kernel=False) as reopened:
        stills = reopened.panel.locator(".snb-still:visible")
        expect(stills).to_contain_text(["rig-0", "exit code 0", MARKUP])
        expect(stills.nth(1).locator("pre")).to_have_text(f"{MARKUP} 7")
