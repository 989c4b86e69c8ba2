import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import require_program, wait_until
from harness.web import Site
from snippbot_agent.config import load_config
from snippbot_agent.protocol.calls import DeviceRecord
from snippbot_nb.client.endpoint import OwnHub
from snippbot_nb.hub.api.prometheus import exposition

SEND = "/api/agents/command"
SEND_AND_WAIT = f"{SEND}?wait=60000"
JOBS = "/api/agents/commands"


def shell(script, agent="rig-0", env=None, **more):
    return {"agentId": agent, "command": "shell", "args": {"script": script, **({"env": env} if env else {})}, **more}


def test_curl_sends_a_command_with_a_cookie_and_polls_for_its_result(studio_hub, api):
    def curl(path, *options):
        port = api.address.rpartition(":")[2]
        command = [require_program("curl"), "--noproxy", "*", f"http://localhost:{port}{path}", *options]
        return json.loads(subprocess.run([*command, "-H", f"Cookie: session={api.token}"], capture_output=True).stdout)

    args = {"script": "uname -a", "cwd": "/tmp"}
    body = {"agentId": studio_hub.device("rig-0").id, "command": "shell", "args": args, "timeout": 30000}
    sent = curl(SEND, "-X", "POST", "-H", "Content-Type: application/json", "-d", json.dumps(body, indent=2))
    job = wait_until(lambda: (got := curl(f"{JOBS}/{sent['commandId']}"))["state"] == "completed" and got)
    result = job["result"]
    assert (result["status"], result["exitCode"], result["stderr"]) == ("success", 0, "")
    assert result["stdout"] == subprocess.check_output(["uname", "-a"], text=True)
    assert isinstance(result["duration"], int) and not result["truncated"] and job["user"] == "robot"


def test_the_timeout_is_in_milliseconds(api):
    result = api.post(SEND_AND_WAIT, shell("sleep 60", timeout=200)).json["result"]
    assert (result["status"], result["exitCode"]) == ("timeout", -2)
    assert result["stderr"].endswith("Command timed out after 200ms") and result["duration"] >= 190


def test_a_running_job_shows_its_output_and_can_be_cancelled(api):
    route = f"{JOBS}/{api.post(SEND, shell('echo early; sleep 60')).json['commandId']}"
    wait_until(lambda: api.get(f"{route}/stdout").body == b"early\n")
    running = api.get(f"{route}?wait=20").json
    assert running["state"] == "in_progress" and "result" not in running
    ended = api.post(f"{route}/cancel?wait=60000").json
    assert ended["delivered"] and ended["result"]["stdout"] == "early\n"
    assert (ended["result"]["status"], ended["result"]["exitCode"]) == ("cancelled", None)


def test_retries_at_once_and_later_run_one_job(studio_hub, api):
    order = shell("echo $WORD >> once; cat once", env={"WORD": "x"}, commandId="once")
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: api.post(SEND_AND_WAIT, order).json, range(4)))
    assert sorted(answer["repeated"] for answer in answers) == [False, True, True, True]
    later = api.post(SEND, order | {"agentId": studio_hub.device("rig-0").id}).json
    assert later["result"]["stdout"] == "x\n" and later["notCompared"] == []
    assert (studio_hub.agents["rig-0"].home / "once").read_text() == "x\n"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"args": {"script": "false", "env": {"A": "1"}}}, "args"),
        ({"args": {"script": "true", "env": {"A": "2"}}}, "args"),
        ({"args": {"script": "true"}}, "args"),
        ({"agentId": "rig-1"}, "agentId"),
        ({"command": "report"}, "command"),
        ({"timeout": 5}, "timeout"),
    ],
)
def test_a_retry_with_another_body_is_refused(api, reader, change, named):
    order = shell("true", env={"A": "1"}, commandId="same")
    assert api.post(SEND, order).status == 200
    refused = api.post(SEND, order | change)
    assert refused.status == 409 and named in refused.json["error"]
    assert reader.post(SEND, order | change).status == reader.post(SEND, order).status == 403


def test_after_a_restart_a_retry_says_which_secrets_were_not_compared(own_hub):
    own_hub.new_agent("rig-0").pair((invitation := own_hub.pair()).code, invitation.addresses[0])
    api = Site(own_hub.status().local, str(own_hub.create_token("robot")))
    order = shell("true", env={"A": "1"}, commandId="queued", queueFor=600_000)
    assert api.post(SEND, order).json["waiting"] == "device"
    own_hub.home.daemon.stop()
    OwnHub(own_hub.home, own_hub.env).launch("--public-url=https://hub.example.org/lab")
    assert api.post(SEND, order).json["notCompared"] == ["env"]
    assert api.post(SEND, shell("false", env={"A": "1"}, commandId="queued")).status == 409
    # Behind a proxy that passes Host on, and behind one that does not.
    assert api.get("/api/agents", Host="hub.example.org", Origin="https://hub.example.org").status == 200
    assert api.get("/api/agents", Origin="https://hub.example.org").status == 200


def test_long_output_is_flagged_and_served_whole(api):
    script = "printf 'a\\377'; yes € | head -c 3000000; echo last; echo problem >&2"
    result = api.post(SEND_AND_WAIT, shell(script)).json["result"]
    assert result["truncated"] and result["stderr"] == "problem\n" and result["droppedBytes"] == 0
    assert result["stdout"].endswith("€\nlast\n") and "�" not in result["stdout"]
    assert 999_000 < len((result["stdout"] + result["stderr"]).encode()) <= 1_000_000
    assert list(result["whole"]) == ["stdout"]
    assert api.get(result["whole"]["stdout"]).body == b"a\xff" + "€\n".encode() * 750_000 + b"last\n"


def test_output_that_left_the_disk_does_not_pass_for_empty(studio_hub, api):
    job_id = api.post(SEND_AND_WAIT, shell("seq 30000")).json["commandId"]
    studio_hub.history(limit=1)  # which waits for it to be stored
    max(studio_hub.home.output.glob("*/*"), key=lambda file: int(file.name)).unlink()
    result = api.get(f"{JOBS}/{job_id}").json["result"]
    assert result["truncated"] and result["droppedBytes"] > 100_000
    assert api.get(f"{JOBS}/{job_id}/stdout").status == 404


def test_data_and_attachments(api):
    job = api.post(SEND_AND_WAIT, {"agentId": "RIG-0 ", "command": "report"}).json
    route, result = f"{JOBS}/{job['commandId']}", job["result"]
    assert result["data"][0]["volts"] == 3.3 and api.get(f"{route}/data").json == result["data"]
    picture, svg = (api.get(each["url"]) for each in result["attachments"])
    assert picture.headers["Content-Type"] == "image/png" and picture.body.startswith(b"\x89PNG")
    assert len(picture.body) == result["attachments"][0]["size"]
    assert svg.headers["Content-Type"] == "application/octet-stream" and svg.body.startswith(b"<svg")
    assert svg.headers["X-Content-Type-Options"] == "nosniff"
    assert api.get(f"{route}/attachments/2").status == 404


def test_devices_and_contracts(studio_hub, reader):
    listed = reader.get("/api/agents?target=rig-*").json["agents"]
    assert [(each["name"], each["online"], each["tags"]) for each in listed] == [
        ("rig-0", True, ["lab"]),
        ("rig-1", True, ["lab"]),
    ]
    assert reader.get(f"/api/agents/{listed[1]['agentId']}").json["name"] == "rig-1"
    contracts = {each["name"]: each for each in reader.get("/api/agents/rig-0/contracts").json["contracts"]}
    assert contracts["echo"]["parameters"]["properties"]["gain"]["maximum"] == 10


def test_history_comes_in_pages(api):
    ids = [api.post(SEND_AND_WAIT, shell(f"exit {code}", label="paged")).json["commandId"] for code in range(3)]
    first = api.get(f"{JOBS}?label=paged&limit=2&since=2020-01-01T00:00:00Z").json
    assert api.get(f"{JOBS}?label=paged&limit=2&since=2020-01-01T00:00:00+01:00").json == first
    rest = api.get(f"{JOBS}?label=paged&limit=2&before={first['next']}").json
    rows = first["commands"] + rest["commands"]
    assert [(row["commandId"], row["exitCode"]) for row in rows] == list(zip(ids, range(3), strict=True))[::-1]
    assert rest["next"] is None and api.get(f"{JOBS}?since=2999-01-01T00:00:00").json["commands"] == []


def test_prometheus_metrics(reader):
    text = wait_until(lambda: "memory_percent" in (got := reader.get("/metrics?target=rig-0").body.decode()) and got)
    assert 'snippbot_device_up{device="rig-0"} 1\n' in text and "# TYPE snippbot_memory_percent gauge\n" in text


def test_a_device_cannot_forge_metrics():
    figures = {'x"} 1\nforged': 2.0, "device_up": 7.0, "absent": None}
    text = exposition(
        [
            DeviceRecord("1", "a", online=True, platform='"\nforged 1', figures=figures),
            DeviceRecord("2", "b", figures={"stale": 1.0}),
        ]
    )
    assert all(line.startswith(("# ", "snippbot_")) for line in text.splitlines())
    assert 'snippbot_figure{device="a",figure="x\\"} 1\\nforged"} 2.0' in text
    assert text.count('device_up{device="a"}') == 1 and "absent" not in text and "stale" not in text


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (b"{", 400, "truncated"),
        (b"[]", 400, "agentId"),
        (b'{"agentId": "\xff", "command": "shell"}', 400, "body is wrong"),
        ({"command": "shell"}, 400, "agentId"),
        (shell("true", timeOut=5), 400, "timeOut"),
        (shell("true", timeout=0), 400, "timeout"),
        (shell("true", commandId="../x"), 400, "commandId"),
        (shell("true", agent="rig-9"), 404, "Did you mean"),
        (shell("true", agent="rig-*"), 400, "not one agent"),
        (shell("true", command="shel"), 404, "Did you mean 'shell'"),
        (shell("true", args={"scrpt": ""}), 400, "Did you mean 'script'"),
        pytest.param(shell("#" * 9 * 2**20), 429, "8 MiB", id="too large"),
    ],
)
def test_bad_input_gets_one_clear_message(api, body, status, said):
    refused = api.post(SEND, body)
    assert refused.status == status and said in refused.json["error"]


@pytest.mark.parametrize(
    ("path", "status"),
    [(f"{JOBS}/nothing", 404), (f"{JOBS}/nothing/stdout", 404), (f"{JOBS}?limit=x", 400), ("/api/nothing", 404)],
)
def test_bad_paths_get_json_too(api, path, status):
    assert (refused := api.get(path)).status == status and refused.json["error"]


def test_a_reader_cannot_command_and_a_device_cannot_read(studio_hub, api, reader):
    job_id = api.post(SEND, shell("true")).json["commandId"]
    assert reader.post(SEND, shell("true")).status == reader.post(f"{JOBS}/{job_id}/cancel").status == 403
    assert reader.get(f"{JOBS}/{job_id}").status == 200
    assert Site(api.address, load_config(studio_hub.agents["rig-0"].paths.config).device_token).get(JOBS).status == 401
