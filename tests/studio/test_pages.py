"""The hub's studio and the agent's panel: who gets in, and what a person can do there."""

import ast
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import pytest

import snippbot_nb as snb
from benchmarks.suites.http import add_offline_devices
from harness import wait_until
from harness.jupyter import expect, record_outside_requests
from harness.web import Site
from snippbot_agent.protocol.studio import OpenStudio, StudioTicket

BROWSE = {"type": "browse_devices", "payload": {}}
MARKUP = "<script>window.injected = 1</script>"


def studio_link(hub):
    granted = hub.connection.call(OpenStudio(), StudioTicket)
    return f"http://{granted.local}/studio/#{granted.ticket}"


def session_of(link):
    url = urlsplit(link)
    return Site(url.netloc, Site(url.netloc, url.fragment).post(f"{url.path}session").json["token"]), url.path


@contextmanager
def opened(chromium, link):
    with chromium.new_context() as context:
        page = context.new_page()
        outside, errors = record_outside_requests(page), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(link)
        yield page
        assert (outside, errors, page.evaluate("window.injected"), context.cookies()) == ([], [], None, [])


def click(scope, name):
    scope.get_by_role("button", name=name).first.click()


def send(page, command=None, **values):
    if command:
        page.get_by_label("Command", exact=True).select_option(command)
    for name, value in values.items():
        page.get_by_label(name, exact=True).fill(value)
    click(page, "Send to")
    return page.locator(".runs > .job").first


@pytest.fixture
def page(chromium, studio_hub):
    with opened(chromium, studio_link(studio_hub)) as page:
        page.locator(".device", has_text="rig-0").click()
        yield page


@pytest.fixture(scope="module", params=["hub", "agent"])
def entered(request, studio_hub, start_panel):
    link = studio_link(studio_hub) if request.param == "hub" else start_panel(studio_hub.agents["rig-1"])[1]
    return link, *session_of(link)


def test_a_link_works_once(entered):
    link, site, base = entered
    assert site.post(f"{base}call", BROWSE).json["devices"]
    spent = Site(site.address, urlsplit(link).fragment)
    assert spent.post(f"{base}session").status == spent.post(f"{base}call", BROWSE).status == 401


def test_no_token_a_foreign_origin_and_a_foreign_host_are_refused(entered):
    _, site, base = entered
    call, port = f"{base}call", site.address.rpartition(":")[2]
    assert Site(site.address).post(call, BROWSE).status == Site(site.address, "wrong").post(call, BROWSE).status == 401
    for origin in ("https://evil.example", "http://127.0.0.1:1", "null", f"http://{site.address}.evil.example"):
        assert site.post(call, BROWSE, Origin=origin).status == 403
    for host in (f"evil.example:{port}", "localhost.evil.example", "evil.example@localhost", ""):
        assert site.post(call, BROWSE, Host=host).status == site.get(base, Host=host).status == 403
    assert site.post(call, BROWSE, Host="localhost:9", Origin="http://localhost:9").status == 200  # by a tunnel


def test_the_api_refuses_the_same(api):
    cookie = {"Cookie": f"theme=dark; session={api.token}"}
    anyone = Site(api.address)
    assert anyone.get("/api/agents").status == anyone.get("/metrics").status == 401
    assert anyone.get("/api/agents", **cookie).status == 200
    assert anyone.get("/api/agents", Origin="http://localhost:8888", **cookie).status == 403
    assert api.get("/api/agents", Host="evil.example").status == 403


def test_a_page_gets_its_own_files_and_calls_and_no_others(entered):
    _, site, base = entered
    assert "default-src 'none'" in site.get(base).headers["Content-Security-Policy"]
    assert site.get(f"{base}..%2Fguard.py").status == site.get(f"{base}../guard.py").status == 404
    for body in ({"type": "create_token", "payload": {"name": "x"}}, {"type": "open_studio"}, b"\xff"):
        assert site.post(f"{base}call", body).status == 400


def test_a_page_has_its_openers_rights_and_ends_with_their_token(chromium, studio_hub):
    token = str(studio_hub.create_token("guest", read_only=True))
    env = {**os.environ, "SNIPPBOT_NB_URL": f"http://{studio_hub.status().local}", "SNIPPBOT_NB_TOKEN": token}
    link = subprocess.check_output([sys.executable, "-m", "snippbot_nb", "studio", "--no-browser"], env=env, text=True)
    with opened(chromium, link.strip()) as page:
        expect(page.get_by_role("button", name="Send to")).to_be_disabled()
        expect(page.locator("header")).to_contain_text("read-only")
        assert "#" not in page.url
        studio_hub.revoke_token("guest")
        page.reload()
        expect(page.locator(".banners")).to_contain_text("This session has ended")


def test_the_browser_is_not_given_the_link_as_an_argument(studio_hub, tmp_path):
    env = {**os.environ, "SNIPPBOT_NB_HOME": str(studio_hub.home.folder), "BROWSER": "echo %s"}
    link, argument = subprocess.check_output(
        [sys.executable, "-m", "snippbot_nb", "studio"], env=env, text=True
    ).split()
    file = studio_hub.home.folder / "studio.html"
    assert argument == file.as_uri() and link in file.read_text() and file.stat().st_mode & 0o077 == 0


def test_each_type_has_a_control_and_the_python_does_the_same(page, studio_hub, tmp_path):
    page.get_by_label("Command", exact=True).select_option("echo")
    assert page.locator("option[value=put], option[value=stream_serial]").count() == 0
    expect(page.locator(".about")).to_contain_text(MARKUP)
    page.get_by_text("More: ").click()
    problem = page.locator(".field", has_text="gain").get_by_role("alert")
    for typed, said in [("", "needs a value"), ("many", "not a number"), ("11", "gain must be at most 10")]:
        send(page, gain=typed)
        expect(problem).to_contain_text(said)

    page.get_by_label("mode").select_option("slow")
    page.get_by_label("verbose").uncheck()
    page.locator("input[type=file]").set_input_files({"name": "b", "mimeType": "x/y", "buffer": b'\0\xff"\\'})
    expect(page.get_by_label("blob")).to_have_value("b (4 bytes)")
    job = send(page, gain=" 3 ", ratio="1e-3", pins="4, 17", names="a b\n\nc'''", extra='{"k": [null]}', password="pw!")
    expect(job).to_contain_text("exit code 0")
    shown = dict(row.split("\t") for row in job.locator("tr").all_inner_texts())
    assert {name: ast.literal_eval(text) for name, text in shown.items()} == {
        "gain": 3,
        "ratio": 0.001,
        "mode": "slow",
        "verbose": False,
        "pins": [4, 17],
        "names": ["a b", "c'''"],
        "extra": {"k": [None]},
        "blob": b'\0\xff"\\',
        "password": "pw!",
    }
    page.get_by_text("In Python").click()
    expect(code := page.locator(".python code")).to_contain_text("password=password")
    assert eval(code.text_content(), {"hub": studio_hub, "password": "pw!"}).data == shown


def test_tables_and_pictures_are_shown_and_markup_stays_text(page):
    job = send(page, "report")
    expect(job.locator("th")).to_have_text(["probe", "volts", re.compile(MARKUP)])
    expect(job.locator("td").last).to_have_text(str(2**63))
    expect(job.locator("[data-stream=stdout]")).to_contain_text(MARKUP)
    expect(job.locator("img")).to_have_js_property("naturalWidth", 1)
    expect(job).to_contain_text("An attachment (image/svg+xml")


def test_a_dataframe_is_shown_as_a_table(page):
    code = "import pandas\npandas.DataFrame({'volts': [3.3]}, index=['<b>'])"
    job = send(page, "python", code=code, interpreter=sys.executable)
    expect(job).to_contain_text("exit code 0")
    expect(job.locator("td")).to_have_text(["<b>", "3.3"])


def test_output_is_live_bounded_and_drawn_as_a_terminal_would(page, studio_hub):
    script = r"""seq 300000; printf '1%%\r50%%\r\342\202'; until [ -e go ]; do sleep 0.02; done; rm go
        printf '\254 \033[1;32mdone\033[0m\r\n'"""
    stdout = send(page, script=script).locator("[data-stream=stdout]")
    expect(stdout).to_contain_text("300000\n50%")
    (studio_hub.agents["rig-0"].home / "go").touch()
    expect(stdout.locator("[data-colour]")).to_have_text("done")
    assert stdout.text_content().endswith("299999\n300000\n€ done\n") and len(stdout.text_content()) < 5000


def test_run_again_asks_for_secrets(page, studio_hub):
    studio_hub.device("rig-1").shell('echo "key:$API"', env={"API": "first"}, cwd="/", timeout=7)
    page.get_by_role("tab", name="History").click()
    click(page.locator(".history .row", has_text="key:$API"), "Run again")
    env = page.locator(".field", has_text="env").first
    expect(env).to_contain_text("Enter it again")
    expect(page.get_by_label("timeout")).to_have_value("7")
    click(page, "Send to rig-1")
    assert page.locator(".runs > .job").count() == 0
    expect(send(page, env="export API = a=b c")).to_contain_text("key:a=b c")

    studio_hub.device("rig-1").run("get_system_info")
    page.get_by_role("tab", name="History").click()
    click(page.locator(".history .row", has_text="get_system_info"), "Run again")
    expect(page.locator(".runs > .job").first).to_contain_text("cpu_count")


def test_a_terminals_prompt_can_be_answered(page):
    page.get_by_text("More: ").click()
    page.get_by_label("pty", exact=True).check()
    expect(job := send(page, script='read -sp "Password: " word; echo "got ${#word}"')).to_contain_text("Password:")
    job.get_by_label("Type a line").fill("four")
    job.get_by_label("Type a line").press("Enter")
    expect(job).to_contain_text("got 4")


def test_many_devices_at_once(page):
    page.get_by_label("Search devices").fill("tag:lab online")
    click(page, "Select all 2")
    expect(page.get_by_role("button", name="Send to 2 devices")).to_be_visible()
    job = send(page, script='echo "in ${HOME##*/}"; [[ $HOME = *0 ]] || sleep 60')
    expect(job.locator(".head").first).to_contain_text("1 success1 in_progress")
    expect(job.locator("[data-stream=stdout]")).to_have_text(["in rig-0\n", "in rig-1\n"])
    click(job, "Cancel all")
    expect(job.locator(".head").first).to_contain_text("1 success1 cancelled")


def test_fifteen_thousand_devices(chromium):
    with snb.testing.local_fleet(1) as hub:
        add_offline_devices(hub, 14_999)
        with opened(chromium, studio_link(hub)) as page:
            expect(page.locator("header")).to_contain_text("1 of 15,000 online")
            click(page, "Select all 15,000")
            expect(page.get_by_role("button", name="Send to 15,000 devices")).to_be_visible()
            job = send(page, script=r"seq 5000; printf '\033[1mhere\n'")
            expect(job.locator(".head").first).to_contain_text("1 success14,999 undelivered")
            click(job, "1 success")
            expect(job.locator(".row")).to_have_text([re.compile("bench-0successhere")])

            page.get_by_label("Search devices").fill("node-14998")
            page.locator(".device", has_text="node-14998").click()
            page.get_by_role("tab", name="Device", exact=True).click()
            expect(page.get_by_label("name", exact=True)).to_have_value("node-14998")
            page.get_by_label("tags").first.fill("Rack-1, spare")
            click(page, "Save")
            expect(page.locator(".tag")).to_have_text(["rack-1", "spare"])
            click(page, "Revoke…")
            click(page, "Revoke it")
            expect(page.locator("header")).to_contain_text("of 14,999 online")
            assert page.locator("*").count() < 1500


def test_the_agents_panel_runs_unpaired_with_no_hub(chromium, studio_hub, start_panel):
    agent = studio_hub.new_agent("alone", config={"capabilities": ["shell"]})
    agent.configure(device_name=MARKUP)
    process, link = start_panel(agent)
    with opened(chromium, link) as page:
        expect(page.locator("header")).to_contain_text(MARKUP)
        job = send(page, script='head -c 20000000 /dev/zero | tr "\\0" "\\n"; echo "$HOME $A"; exit 3', env="A=1")
        expect(job).to_contain_text("exit code 3")
        expect(job).to_contain_text(f"{agent.home} 1")

        expect(job := send(page, script="echo waiting; sleep 60", env="")).to_contain_text("waiting")
        click(job, "Cancel")
        expect(job.locator(".pill")).to_have_text("cancelled")
        page.get_by_label("Command", exact=True).select_option("get_system_info")
        expect(page.locator(".about")).to_contain_text("It is turned off")

        page.goto(start_panel(agent)[1])  # a second start prints a link to the first
        expect(page.locator(".runs > .job")).to_have_count(0)
        page.get_by_role("tab", name="History").click()
        click(page.locator(".history .row", has_text="/dev/zero"), "Run again")
        expect(page.locator(".arguments")).to_contain_text("Enter it again")
        click(page, "leave it out")
        expect(job := send(page, script="echo pid $$; sleep 60")).to_contain_text(re.compile(r"pid \d+"))
        pid = int(job.locator("[data-stream=stdout]").text_content().split()[1])
    process.terminate()
    assert process.wait() == 0 and not psutil.pid_exists(pid)
    assert not (agent.paths.folder / "spool-panel").exists()


def test_the_agents_panel_runs_a_job_once_and_tells_no_hub(studio_hub, start_panel):
    start_panel(studio_hub.agents["rig-1"])  # it must work beside the agent, and beside another panel
    site, _ = session_of(start_panel(studio_hub.agents["rig-1"])[1])
    request = {
        "command": "shell",
        "args": {"script": "echo x >> local"},
        "jobs": {"j": "local"},
        "sent_at": time.time(),
    }
    for _ in range(2):
        assert site.post("/call", {"type": "submit", "payload": request}).status == 200
    view = {"type": "view_job", "payload": {"job_id": "j", "wait": 5}}
    wait_until(lambda: site.post("/call", view).json["job"].get("outcome"))
    assert studio_hub.device("rig-1").shell("cat local").stdout == "x\n"
    assert "j" not in studio_hub.history_columns()["id"]
    assert site.post("/link").status == 404


def test_a_killed_panels_job_is_ended_by_the_next(studio_hub, start_panel):
    agent = studio_hub.new_agent("killed")
    process, link = start_panel(agent)
    request = {"command": "shell", "args": {"script": "echo $$ > pid; sleep 60"}, "jobs": {"j": "local"}}
    session_of(link)[0].post("/call", {"type": "submit", "payload": request | {"sent_at": time.time()}})
    file = agent.home / "pid"
    job = psutil.Process(int(wait_until(lambda: file.exists() and file.read_text())))
    process.kill()
    process.wait()
    assert session_of(start_panel(agent)[1])[0].post("/call", BROWSE).status == 200
    assert not job.is_running() or job.status() == psutil.STATUS_ZOMBIE
