"""Pairing a stock agent, and what happens to its jobs when the link fails."""

import json
import ssl
import time
from types import SimpleNamespace

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import snippbot_nb as snb
from harness import wait_until
from harness.processes import kill_hub
from harness.relay import Relay
from snippbot_agent.config import load_config
from snippbot_agent.protocol.errors import PairingFailed
from snippbot_agent.protocol.messages import answer_to

pytestmark = pytest.mark.xdist_group("stock-link")


class RequestHoldingRelay(Relay):
    """Can freeze just as a job passes, which is after the hub has found the link alive."""

    holding = False

    def _copy(self, source, *rest):
        def recv(size):
            data = source.recv(size)
            if self.holding and b"tool_request" in data:
                self.holding = False
                self.freeze()
            return data

        super()._copy(_Watched(source, recv), *rest)


class _Watched:
    def __init__(self, sock, recv):
        self.recv, self.shutdown, self.close = recv, sock.shutdown, sock.close


@pytest.fixture
def far(new_stock_agent):
    """New for each test, since a stock agent waits longer after each drop, however well the link worked between."""
    with snb.testing.local_fleet(0) as hub, RequestHoldingRelay(int(local(hub).rpartition(":")[2])) as relay:
        agent = new_stock_agent(hub, "far").join(f"127.0.0.1:{relay.port}")
        yield SimpleNamespace(hub=hub, relay=relay, home=agent.home, device=agent.device)


def local(hub):
    return hub.home.settings().local


def say(socket, kind, **payload):
    socket.send(json.dumps({"type": kind, "payload": payload, "timestamp": "2030-01-01T00:00:00+00:00"}))
    return json.loads(socket.recv(60))


def offer_code(hub, code, url=None, **options):
    with connect(url or f"ws://{local(hub)}/device/ws", proxy=None, **options) as socket:
        socket.recv(60)
        return say(socket, "auth_response", pairing_code=code)


def test_only_a_stock_code_admits_it_and_only_once(far):
    ordinary, stock = far.hub.pair(), far.hub.pair(stock=True)
    assert offer_code(far.hub, ordinary.code)["type"] == "auth_failed"
    with pytest.raises(PairingFailed):
        far.hub.new_agent("ours").pair(stock.code, ordinary.addresses[0])
    assert offer_code(far.hub, f" {stock.code[:3]} {stock.code[3:]}")["type"] == "auth_ok"
    assert offer_code(far.hub, stock.code)["type"] == "auth_failed"
    ordinary.close()


def test_it_is_refused_on_the_listener_for_other_machines(far):
    ordinary, stock = far.hub.pair(), far.hub.pair(stock=True)
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    refusal = offer_code(far.hub, stock.code, f"wss://{ordinary.addresses[0]}/device/ws", ssl=unverified)
    assert "--local" in refusal["payload"]["reason"]
    ordinary.close()
    stock.close()


def test_wrong_codes_spend_the_shared_budget(far):
    ordinary, stock = far.hub.pair(), far.hub.pair(stock=True)
    for _ in range(5):
        assert offer_code(far.hub, "é" * 6)["type"] == "auth_failed"
    assert offer_code(far.hub, stock.code)["type"] == "auth_failed"
    with pytest.raises(PairingFailed, match="wrong codes"):
        ordinary.wait()


def test_our_own_agents_token_does_not_log_in_as_stock(hub):
    token = load_config(hub.agents["bench-0"].paths.config).device_token
    with connect(f"ws://{local(hub)}/device/ws", proxy=None) as socket:
        nonce = json.loads(socket.recv(60))["payload"]["nonce"]
        assert say(socket, "auth_response", token=token, hmac=answer_to(nonce, token))["type"] == "auth_failed"


@pytest.mark.parametrize("fragments", [[16 * 1024 + 1], [2**20], [4096] * 5 + [None]])
def test_a_stranger_is_cut_off_at_16_kib(far, fragments):
    def parts(socket):
        for size in fragments:
            if size is None:  # the message is unfinished, so only the count of bytes can have ended it
                wait_until(lambda: socket.close_code or socket.protocol.eof_sent, timeout=9)
            yield " " * (size or 0)

    with connect(f"ws://{local(far.hub)}/device/ws", proxy=None) as socket, pytest.raises(ConnectionClosed):
        socket.recv(60)
        socket.send(parts(socket))
        socket.recv(60)


def test_a_malformed_result_drops_only_its_sender(far):
    token = offer_code(far.hub, far.hub.pair(stock=True).code)["payload"]["device_token"]
    with connect(f"ws://{local(far.hub)}/device/ws", proxy=None) as socket:
        nonce = json.loads(socket.recv(60))["payload"]["nonce"]
        say(socket, "auth_response", token=token, hmac=answer_to(nonce, token))
        hello = {"device_name": "../far", "capabilities": {"tools": ["system_info"]}}
        assert say(socket, "capabilities_advertise", **hello)["type"] == "capabilities_ack"
        assert '"bash"' in far.hub.device("far-2").commands["shell"].unavailable
        assert "Malformed" in say(socket, "tool_result", request_id=7)["payload"]["reason"]
    assert far.device.shell("echo fine").stdout == "fine\n"


def test_a_job_whose_link_drops_is_lost_and_never_resent(far):
    running = far.device.start("shell", script="echo x >>runs; until [ -e go ]; do sleep 0.02; done", timeout=200)
    waiting = far.device.start("shell", script="touch waited", timeout=200)
    wait_until((far.home / "runs").exists)
    far.relay.cut()
    assert running.wait(check=False).status == "lost"
    wait_until(lambda: waiting.state == "completed")
    assert waiting.record.outcome.status == "undelivered"
    (far.home / "go").touch()
    assert far.device.shell("cat runs; ls waited", queue_for=60, check=False).stdout == "x\n"


@pytest.mark.parametrize(
    ("command", "args"), [("shell", {"script": "touch late"}), ("python", {"code": "open('late', 'w')"})]
)
def test_a_job_that_arrives_late_does_not_start(far, command, args):
    far.relay.holding = True
    job = far.device.start(command, args=args, timeout=10, queue_for=1)
    too_late = time.time() + 3.2  # the device's check counts whole seconds
    wait_until(lambda: time.time() > too_late)
    far.relay.holding = False
    far.relay.thaw()
    assert job.wait(check=False).status == "undelivered"
    assert not (far.home / "late").exists()


def test_nothing_is_written_into_a_stalled_link(far):
    with far.relay.frozen():
        job = far.device.start("write_file", path=str(far.home / "late"), content="x", queue_for=0.2)
        too_late = time.time() + 0.3
        wait_until(lambda: time.time() > too_late)
    assert job.wait(check=False).status == "undelivered"
    assert not (far.home / "late").exists()


def test_it_outlives_the_hub_but_its_job_does_not(far):
    job = far.device.start("shell", script="echo x >>again; until [ -e on ]; do sleep 0.02; done", timeout=200)
    wait_until((far.home / "again").exists)
    kill_hub(far.hub)
    (far.home / "on").touch()
    assert far.device.shell("cat again", queue_for=120).stdout == "x\n"
    assert job.wait(check=False).status == "lost"


def test_it_stays_online_between_rare_heartbeats_until_revoked(new_stock_agent):
    with snb.testing.local_fleet(0, env={"SNIPPBOT_TIME_SCALE": "0.2"}) as hub:
        agent = new_stock_agent(hub, "quiet").join(heartbeat_interval=3600)
        assert agent.device.shell("sleep 9").ok  # past the 8 s of silence that this hub allows
        agent.device.revoke()
        wait_until(lambda: agent.process.poll() is not None)
        assert "was revoked" in agent.home.with_name("quiet.log").read_text()
