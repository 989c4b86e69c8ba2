"""Reaching a hub through nginx, Jupyter's proxy and a forward proxy."""

import os
import pty
import subprocess
import sys

import snippbot_nb as snb
from harness import wait_until
from harness.gateways import ACCESS_ID, ACCESS_SECRET, ForwardProxy, free_port, is_listening
from harness.relay import listen_port
from harness.terminal import Terminal
from snippbot_agent.config import update_config

GIVE_TOKEN = f"snippbot-device configure --cf-access-client-id {ACCESS_ID}"


def moves_bulk_data(device):
    content = os.urandom(1_500_000)
    return device.shell("cat", stdin=content).stdout_bytes == content


def test_a_paired_device_moves_to_a_tunnel_and_back_without_pairing_again(box, yard, nginx):
    box.env |= nginx.trust
    device, url = box.pair(), f"wss://{nginx.host}/device/ws"
    box.run("snippbot-device start")
    token = box.config.device_token

    said = box.run(f"snippbot-device configure --url {url} --cf-access-client-id {ACCESS_ID}", input=ACCESS_SECRET)
    assert "restart" in said.stdout and ACCESS_SECRET not in said.stdout
    connection = box.paths.config.read_text().partition("[connection]")[2]
    for line in (f'daemon_url = "{url}"', f'_id = "{ACCESS_ID}"', f'cf_access_client_secret = "{ACCESS_SECRET}"'):
        assert line in connection
    box.run("snippbot-device stop && snippbot-device start")
    assert moves_bulk_data(device) and (box.link.hub, box.link.transport) == (nginx.host, "push")

    box.run("snippbot-device configure --clear-cf-access && snippbot-device restart")
    assert ACCESS_SECRET not in box.paths.config.read_text()
    wait_until(lambda: "HTTP 403" in box.link.problem)
    assert "Service Auth" in box.run("snippbot-device status").stdout

    box.run("snippbot-device configure --local && snippbot-device restart")
    assert device.shell("true", queue_for=60).ok and box.link.hub == f"127.0.0.1:{listen_port(yard)}"
    assert box.config.device_token == token and ACCESS_SECRET not in box.paths.log.read_text()


def test_pairing_through_a_tunnel(box, yard, nginx):
    invitation = yard.pair()
    pair = f"snippbot-device pair --url wss://{nginx.host}/ws/device --code {invitation.code}"
    assert "certificate verify failed" in box.refused(pair)
    box.env |= nginx.trust
    assert "--cf-access-client-id" in box.refused(pair)
    box.run(GIVE_TOKEN, input=f"CF-Access-Client-Secret: {ACCESS_SECRET}\r\n")
    box.run(f"{pair} && snippbot-device start")
    assert invitation.wait().shell("echo hi").stdout == "hi\n"
    assert "101 /ws/device" in nginx.requests()


def test_the_secret_is_typed_at_a_hidden_prompt(box):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(GIVE_TOKEN.split(), env=box.env, start_new_session=True, **streams) as process:
        shown = b""
        while b"secret:" not in shown:
            shown += os.read(ours, 1000)
        os.write(ours, f"{ACCESS_SECRET}\n".encode())
        while b"Saved" not in shown:
            shown += os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0 and ACCESS_SECRET.encode() not in shown
    assert box.config.cf_access_client_secret == ACCESS_SECRET


def test_where_websockets_are_refused_the_agent_polls_until_they_work(box, nginx):
    box.env |= nginx.trust
    nginx.no_websockets.touch()
    device = box.pair(f"--url https://{nginx.host}/old-proxy/")
    box.run("snippbot-device start")
    assert moves_bulk_data(device) and device.refresh()[0].transport == "poll"

    box.run("snippbot-device stop && snippbot-device start", SNIPPBOT_TIME_SCALE="0.1")
    job = device.start("shell", script="echo 1; until [ -e go ]; do sleep 0.05; done; echo 2", queue_for=60)
    next(job.stream())
    nginx.no_websockets.unlink()
    wait_until(lambda: device.refresh()[0].transport == "push")
    (box.home / "go").touch()
    assert job.wait().stdout == "1\n2\n"


def test_no_secret_follows_a_redirect(box, nginx, transport):
    box.run(GIVE_TOKEN, input=ACCESS_SECRET)
    update_config(box.paths.config, transport=transport)
    said = box.refused(f"snippbot-device pair --url wss://{nginx.host}/moved --code 123456", **nginx.trust)
    assert "redirect" in said and "Cloudflare Access" in said
    wait_until(lambda: f"302 /moved/{'device' if transport == 'push' else 'api'}" in nginx.requests())
    assert "login-page" not in nginx.requests()


def test_a_client_goes_through_a_tunnel_that_the_authorities_vouch_for(box, yard, nginx):
    box.env |= {"SNIPPBOT_NB_URL": f"https://{nginx.host}", "SNIPPBOT_NB_TOKEN": yard.create_token(box.name)}
    assert "The token was not sent" in box.refused("snippbot-nb devices")
    box.env |= nginx.trust
    assert "SNIPPBOT_NB_HEADERS" in box.refused("snippbot-nb devices")
    box.env["SNIPPBOT_NB_HEADERS"] = f"CF-Access-Client-Id: {ACCESS_ID}\r\nCF-Access-Client-Secret: {ACCESS_SECRET}"
    assert box.run("snippbot-nb devices --json").stdout.startswith("[")
    assert "HTTP 302" in box.refused("snippbot-nb devices", SNIPPBOT_NB_URL=f"https://{nginx.host}/moved")
    assert "login-page" not in nginx.requests()


def test_a_device_and_a_client_go_through_jupyters_proxy(box, yard):
    port = free_port()
    options = f"--ip=127.0.0.1 --port={port} --ServerApp.port_retries=0 --allow-root --no-browser"
    only_the_proxy = "--ServerApp.jpserver_extensions=jupyter_server_proxy=True"
    command = [sys.executable, "-m", "jupyter_server", *options.split(), only_the_proxy]
    env = box.env | {"JUPYTER_TOKEN": "jupyters-own", "JUPYTER_NO_CONFIG": "1"}
    with subprocess.Popen(command, env=env, cwd=box.home, stderr=subprocess.DEVNULL) as jupyter:
        try:
            wait_until(lambda: is_listening(port))
            url = f"http://127.0.0.1:{port}/proxy/{yard.status().local.rpartition(':')[2]}/"
            assert "--header" in box.refused(f"snippbot-device pair --url {url} --code 123456")
            box.run("snippbot-device configure --header Authorization", input="token jupyters-own\n")
            box.pair(f"--url {url}")
            box.run("snippbot-device start")
            headers = {"Authorization": "token jupyters-own"}
            with snb.connect(url, token=yard.create_token(box.name), headers=headers) as shared:
                assert moves_bulk_data(shared.device(box.name)) and box.link.transport == "push"
            update_config(box.paths.config, transport="poll")
            box.run("snippbot-device restart")
            assert moves_bulk_data(yard.device(box.name)) and box.link.transport == "poll"
        finally:
            jupyter.kill()


def test_https_proxy_carries_pairing_and_the_link(box, yard, transport):
    update_config(box.paths.config, transport=transport)
    with ForwardProxy() as proxy:
        box.env |= {"HTTPS_PROXY": proxy.url, "NO_PROXY": "other.test"}
        device = box.pair(f"--host hub.test --port {listen_port(yard)}")  # a name that only the proxy knows
        box.run("snippbot-device start")
        assert moves_bulk_data(device) and box.link.transport == transport
        box.paths.daemon.stop()
    assert set(proxy.asked_for) == {"hub.test"}


def test_no_proxy_holds(box, yard, transport):
    update_config(box.paths.config, transport=transport)
    # The system reads 127.1 as loopback, and we do not: only NO_PROXY keeps it from the proxy.
    where = f"--host 127.1 --port {listen_port(yard)}"
    with ForwardProxy() as proxy:
        box.env["https_proxy"] = proxy.url
        device = box.pair(where, NO_PROXY="other.test, 127.1")
        box.run("snippbot-device start", NO_PROXY="127.1")
        assert device.shell("true").ok and not proxy.asked_for
        box.run("snippbot-device stop && snippbot-device start")
        assert device.shell("true", queue_for=60).ok and proxy.asked_for
        box.paths.daemon.stop()


def test_a_hub_that_knows_its_public_url_puts_it_in_invitations(own_hub):
    server, url = Terminal(own_hub, "server"), f"http://{own_hub.status().local}"
    assert "hub stop" in server.refused(f"snippbot-nb hub start --public-url {url}")
    own_hub.home.daemon.stop()
    assert "https://" in server.refused("snippbot-nb hub start --public-url http://hub.test")
    assert "query" in server.refused("snippbot-nb hub start --public-url 'https://hub.test/?token=x'")
    assert f"Public:  {url}\n" in server.run(f"snippbot-nb hub start --public-url {url}/device/ws/").stdout
    with snb.Hub(own_hub.connection.endpoint) as hub:
        invitation = hub.pair()
        assert f"pair --url {url.replace('http', 'ws')}/device/ws --code" in invitation.command
        assert f"curl -fsSL --max-redirs 0 {url}/install " in invitation.install_command
        server.run(invitation.command)
        assert invitation.wait().shell("true").ok and server.link.hub == url.removeprefix("http://")
    assert "Public" not in server.run("snippbot-nb hub stop && snippbot-nb hub start --public-url none").stdout
