import contextlib
import socket
import ssl
import stat
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import snippbot_nb as snb
from harness import wait_until
from harness.relay import listen_port
from harness.wire import RawSocket, logged_in, paired_token, trusting_anyone
from snippbot_agent.config import load_config
from snippbot_agent.protocol import calls, frames, limits, messages, pairing
from snippbot_agent.protocol.lifecycle import Outcome
from snippbot_nb.hub.certificate import Certificate


class InterceptingRelay:
    """Ends TLS with a certificate of its own, passes everything on to the hub, and keeps what it read."""

    def __init__(self, hub_port, folder):
        self.overheard = bytearray()
        self.connections = 0
        self._context = Certificate(folder / "relay.pem").context
        self._hub_port = hub_port
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._server.accept()[0]], daemon=True).start()

    def _relay(self, plain):
        with contextlib.suppress(OSError), self._context.wrap_socket(plain, server_side=True) as near:
            with trusting_anyone().wrap_socket(socket.create_connection(("127.0.0.1", self._hub_port))) as far:
                near.settimeout(0.01)
                far.settimeout(0.01)
                while self._pass_on(near, far) and self._pass_on(far, near):
                    pass
        self.connections += 1

    def _pass_on(self, source, sink):
        try:
            data = source.recv(65536)
        except (TimeoutError, ssl.SSLWantReadError):
            return True
        self.overheard += data
        sink.sendall(data)
        return bool(data)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()


def wrong_code(code):
    return f"{(int(code) + 1) % 10**6:06d}"


def begin_guess(hub, code):
    raw, side = RawSocket(hub), pairing.AgentSide(code)
    raw.receive()
    raw.send(pairing.PairStart(side.element, limits.PROTOCOL_VERSION))
    return raw, raw.receive().message


def test_a_relay_with_its_own_certificate_cannot_pair(own_hub, tmp_path, transport):
    invitation = own_hub.pair()
    agent = own_hub.new_agent("pi", config={"transport": transport})
    with contextlib.closing(InterceptingRelay(listen_port(own_hub), tmp_path)) as relay:
        with pytest.raises(snb.PairingFailed, match="its own certificate"):
            agent.pair(invitation.code, f"127.0.0.1:{relay.port}")
    assert b"pair_offers" in relay.overheard
    assert invitation.code.encode() not in relay.overheard
    assert own_hub.devices().empty
    assert not load_config(agent.paths.config).device_token

    agent.pair(invitation.code, invitation.addresses[0])
    assert list(own_hub.devices().name) == ["pi"]


def test_a_relay_with_its_own_certificate_cannot_pose_as_the_hub(own_hub, tmp_path, transport):
    invitation = own_hub.pair()
    agent = own_hub.new_agent("pi", config={"transport": transport})
    agent.pair(invitation.code, invitation.addresses[0])
    with contextlib.closing(InterceptingRelay(listen_port(own_hub), tmp_path)) as relay:
        agent.configure(daemon_ws_port=relay.port)
        agent.start()
        wait_until(lambda: relay.connections >= 2)
    assert not relay.overheard
    assert "not that of the paired hub" in agent.paths.log.read_text()
    assert not own_hub.device("pi").online


def test_parallel_guesses_share_one_budget(own_hub):
    first, second, long = own_hub.pair(), own_hub.pair(), own_hub.pair(uses=2)
    with ThreadPoolExecutor(20) as pool:
        guesses = list(pool.map(lambda _: begin_guess(own_hub, wrong_code(first.code)), range(20)))
    assert sum(isinstance(answer, pairing.PairOffers) for _, answer in guesses) == limits.WRONG_CODES
    for raw, _ in guesses:  # they hang up without confirming, having learned that they were wrong
        raw.__exit__()

    for invitation in (first, second):
        with pytest.raises(snb.PairingFailed, match="5 wrong codes"):
            invitation.wait()
    agent = own_hub.new_agent("pi")
    with pytest.raises(snb.PairingFailed, match="wrong, used or expired"):
        agent.pair(first.code, first.addresses[0])
    agent.pair(long.code, long.addresses[0])
    agent.pair((fresh := own_hub.pair()).code, fresh.addresses[0])


def test_a_code_is_for_one_use_and_a_short_time(own_hub):
    invitation, brief = own_hub.pair(tags="Lab, gpu"), own_hub.pair(ttl=0.2)
    agent, address = own_hub.new_agent("pi"), invitation.addresses[0]
    with pytest.raises(snb.PairingFailed, match="expired"):
        brief.wait()
    for code in (brief.code, wrong_code(invitation.code)):
        with pytest.raises(snb.PairingFailed, match=r"hub\.pair"):
            agent.pair(code, address)
    with pytest.raises(snb.InvalidInput, match="six digits"):
        agent.pair("12345", address)
    with pytest.raises(snb.WaitTimedOut):
        invitation.wait(timeout=0.05)

    agent.pair(f" {invitation.code[:3]} {invitation.code[3:]}\r\n", address)
    agent.start()
    device = invitation.wait()
    assert (device.name, device.tags, device.online) == ("pi", ["gpu", "lab"], True)
    with pytest.raises(snb.PairingFailed):
        own_hub.new_agent("other").pair(invitation.code, address)


def test_at_most_ten_codes_are_open_and_each_finds_its_own_tags(own_hub):
    invitations = [own_hub.pair(f"tag{number}") for number in range(10)]
    with pytest.raises(snb.LimitExceeded, match="At most 10"):
        own_hub.pair()
    own_hub.new_agent("pi").pair(invitations[7].code, invitations[7].addresses[0])
    assert own_hub.device("pi").tags == ["tag7"]
    invitations[0].close()
    long = own_hub.pair(uses=50, ttl="1d")
    assert len(long.code) == 24
    assert long.code not in repr(long)


def test_pairing_again_takes_over_nothing_unless_asked(own_hub):
    (first,) = own_hub.add_agents(["raspberrypi"])
    original = own_hub.device("raspberrypi")
    original.shell("true")
    second = own_hub.new_agent("second")
    second.configure(device_name="raspberrypi")
    second.pair((invitation := own_hub.pair()).code, invitation.addresses[0])
    assert second.name == "raspberrypi-2"
    assert own_hub.history("raspberrypi-2").empty

    heir = own_hub.new_agent("heir")
    heir.pair((invitation := own_hub.pair(replaces="raspberrypi")).code, invitation.addresses[0])
    heir.start()
    assert invitation.wait() == original
    wait_until(lambda: not first.running)
    assert original.shell("pwd").stdout == f"{heir.home}\n"
    assert len(own_hub.history("raspberrypi")) == 2


def test_a_device_can_neither_command_nor_answer_for_another(own_hub, tmp_path):
    own_hub.add_agents(["victim"])
    victim, token = own_hub.device("victim"), paired_token(own_hub, "rogue")
    job = victim.start("shell", script=f"until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo true output")
    submit = calls.Submit("shell", {"script": f"touch {tmp_path}/owned"}, {"forged": victim.id}, 2e9)

    with RawSocket(own_hub, calls.CLIENT_SOCKET_PATH, token) as raw:
        assert raw.receive().message.kind == "PermissionDenied"
    with logged_in(own_hub, token, jobs=[job.id]) as raw:
        assert raw.answer.resume == {}
        raw.send(submit, "1")
        raw.send(calls.Cancel([job.id]), "2")
        raw.send(messages.ToolRequest("shell", submit.args), "3")
        raw.socket.send(frames.encode_chunk(frames.Kind.OUTPUT, job.id, 0, b"\x01\0\0\0\x06forged"))
        forged = frames.encode(messages.ToolResult(job.id, Outcome("error", 1)))
        raw.socket.send(forged.replace(b'{"type"', b'{"device_id":"%s","type"' % victim.id.encode()), text=True)
        raw.send(messages.Ping())
        raw.expect(messages.Pong)

    (tmp_path / "go").touch()
    assert job.wait().stdout == "true output\n"
    assert list(own_hub.history().id) == [job.id]
    assert not (tmp_path / "owned").exists()


def test_block_and_revoke_close_the_link_at_once(own_hub, transport):
    (agent,) = own_hub.add_agents(["pi"], config={"transport": transport})
    device = own_hub.device("pi")
    assert not device.block().online
    with pytest.raises(snb.CommandFailed, match="blocked"):
        device.shell("true")
    wait_until(lambda: "is blocked" in agent.paths.log.read_text())
    assert device.unblock().shell("echo back").stdout == "back\n"

    job = device.start("shell", script="echo running; sleep 100")
    next(job.stream())
    device.revoke()
    assert (job.wait(check=False).status, job.wait(check=False).stdout) == ("lost", "running\n")
    wait_until(lambda: not agent.running)
    assert own_hub.devices().empty
    assert own_hub.history().device[0].startswith("pi.revoked")
    agent.start()
    wait_until(lambda: not agent.running)
    assert "revoked" in (agent.paths.folder / "stderr").read_text()


def test_the_tls_listener_opens_only_for_pairing_and_every_route_needs_a_credential(own_hub):
    status = own_hub.status()
    assert status.listen is None
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path in ("/api/agents", "/api/agent/commands", "/api/agents/commands/x", "/no/such/route"):
        with pytest.raises(urllib.error.HTTPError) as refusal:
            opener.open(f"http://{status.local}{path}")
        assert refusal.value.code in (401, 404, 410)
        refusal.value.close()

    own_hub.pair()
    with RawSocket(own_hub, calls.CLIENT_SOCKET_PATH) as raw:
        assert raw.receive().message.kind == "PermissionDenied"
    with pytest.raises(InvalidStatus, match="403"):
        RawSocket(own_hub, origin="https://elsewhere.example")
    with RawSocket(own_hub) as raw:
        raw.receive()
        raw.send(messages.AuthResponse("device_wrong", "", limits.PROTOCOL_VERSION))
        assert "does not know" in raw.receive().message.reason
        with pytest.raises(ConnectionClosed):
            raw.receive()


def test_secrets_for_a_device_that_has_never_logged_in_stay_out_of_history(own_hub):
    paired_token(own_hub, "pi")
    job = own_hub.device("pi").start("shell", script="echo ${#S}", secrets={"S": "hush"}, queue_for=60)
    found = own_hub.connection.call(calls.FindJobs(job.id), calls.FoundJobs)
    assert (found.args, found.withheld) == ({"script": "echo ${#S}"}, ["secrets"])
    own_hub.agents["pi"].start()
    assert job.wait().stdout == "4\n"


def test_revoking_a_token_closes_its_pairing_codes(own_hub):
    with snb.connect(f"http://{own_hub.status().local}", token=own_hub.create_token("guest")) as guest:
        theirs, ours = guest.pair(uses=5, ttl="1d"), own_hub.pair()
    own_hub.revoke_token("guest")
    agent = own_hub.new_agent("pi")
    with pytest.raises(snb.PairingFailed):
        agent.pair(theirs.code, theirs.addresses[0])
    agent.pair(ours.code, ours.addresses[0])


def test_secrets_stay_out_of_files_logs_and_arguments(own_hub):
    (agent,) = own_hub.add_agents(["pi"])
    device, token = own_hub.device("pi"), load_config(agent.paths.config).device_token
    agent.stop()
    job = device.start("shell", script="wc -c; echo ${#V}", env={"V": "hush-env"}, stdin="hush-stdin", queue_for=60)
    agent.start()
    assert job.wait().stdout == "10\n8\n"
    wait_until(lambda: not list(own_hub.home.secrets.iterdir()))

    owner_token = own_hub.home.contact().token
    for folder in (own_hub.home.folder, agent.paths.folder):
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        for file in (file for file in folder.rglob("*") if file.is_file() and file.name != "stderr"):
            content = file.read_bytes()
            assert stat.S_IMODE(file.stat().st_mode) == 0o600, file
            assert b"hush" not in content, file
            assert token.encode() not in content or file == agent.paths.config, file
            assert owner_token.encode() not in content or file == own_hub.home.contact_file, file
    assert token not in repr(load_config(agent.paths.config)) + " ".join(agent.process.cmdline())
    assert "wc -c" in own_hub.history().summary[0]
