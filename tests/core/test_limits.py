"""Malformed frames, floods, full disks and stated limits."""

import contextlib
import os
import resource
import socket
import time

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import snippbot_nb as snb
from harness import wait_until
from harness.processes import hub_process
from harness.relay import Relay, listen_port
from harness.wire import RawSocket, logged_in, paired_token, trusting_anyone
from snippbot_agent.protocol import frames, limits, messages
from snippbot_agent.protocol.frames import Kind

MALFORMED = [
    "",
    "{",
    "{}",
    "[1]",
    '{"type": 7}',
    '{"type": "tool_result", "payload": {"request_id": "../../x"}}',
    '{"type": "tool_result", "payload": {"request_id": "x"}}',
    '{"type": "heartbeat", "payload": {"beats": [[1e999, {}]]}}',
    '{"type": "pair_start", "payload": {"element": "AAAA", "protocol": 1}}',
    '{"type": "facts", "payload": {"facts": {"a": ' + "[" * 5000 + "]" * 5000 + "}}}",
    b"\x01",
    b"\xff" * 100,
    b"\x01\xff" + bytes(20),
    b"{\xff\xfe",
]


@pytest.fixture(scope="module")
def shared():
    with snb.testing.local_fleet(1) as hub:
        hub.rogue_token = paired_token(hub, "rogue")
        yield hub


@pytest.fixture
def undisturbed(shared, tmp_path):
    """The hub, with a job running on another device that must come through whatever the test does."""
    job = shared.device("bench-0").start(
        "shell", script=f"echo a; until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo b"
    )
    yield shared
    (tmp_path / "go").touch()
    assert job.wait().stdout == "a\nb\n"
    log = shared.home.log.read_text()
    assert "bench-0 is offline" not in log
    assert "Traceback" not in log


def closes(raw):
    with pytest.raises(ConnectionClosed):
        while True:
            raw.receive()
    return True


@pytest.mark.parametrize("authenticated", [False, True])
def test_malformed_frames_end_only_their_own_connection(undisturbed, authenticated):
    invitation = undisturbed.pair()
    for frame in MALFORMED:
        if authenticated and "pair_start" in str(frame):
            continue  # well formed, and ignored after login
        with logged_in(undisturbed, undisturbed.rogue_token) if authenticated else RawSocket(undisturbed) as raw:
            raw.socket.send(frame)
            assert closes(raw), frame
    invitation.close()


@pytest.mark.parametrize(
    ("authenticated", "limit"), [(False, limits.UNAUTHENTICATED_FRAME_BYTES), (True, limits.DEVICE_FRAME_BYTES)]
)
def test_an_oversized_frame_is_refused_from_its_header(undisturbed, authenticated, limit):
    with logged_in(undisturbed, undisturbed.rogue_token) if authenticated else RawSocket(undisturbed) as raw:
        length = b"\xfe" + (limit + 1).to_bytes(2) if limit < 2**16 else b"\xff" + (limit + 1).to_bytes(8)
        started = time.monotonic()
        raw.socket.socket.sendall(b"\x82" + length + bytes(4) + b"only the start")
        assert closes(raw)
        assert time.monotonic() - started < limits.LOGIN_S, "closed by the login timeout, not for its size"


def test_half_sent_frames_and_requests_hold_up_nobody(undisturbed):
    address = ("127.0.0.1", listen_port(undisturbed))
    with contextlib.ExitStack() as stack:
        for raw in (RawSocket(undisturbed), logged_in(undisturbed, undisturbed.rogue_token)):
            stack.enter_context(raw).socket.socket.sendall(b"\x82\xfe\x10\x00" + bytes(9))
        stack.enter_context(socket.create_connection(address)).sendall(b"\x16\x03\x01")
        stack.enter_context(trusting_anyone().wrap_socket(socket.create_connection(address))).sendall(b"GET /dev")
        stack.enter_context(trusting_anyone().wrap_socket(socket.create_connection(address))).sendall(b"\0\r\n\r\n")
        assert undisturbed.device("bench-0").shell("echo fine").stdout == "fine\n"


@pytest.mark.parametrize(
    "parameters",
    [
        {"$ref": "https://elsewhere.example/schema"},
        {"type": "object", "properties": {"a": {"type": "string", "pattern": "(a+)+$"}}},
        {"type": "object", "properties": {"<b>": {}}},
    ],
)
def test_contracts_outside_the_subset_are_refused(undisturbed, parameters):
    spec = {"name": "x", "description": "", "capability": "x", "parameters": parameters}
    with logged_in(undisturbed, undisturbed.rogue_token, commands=[spec]) as raw:
        assert "subset of JSON Schema" in raw.answer.reason


def test_a_device_that_floods_is_slowed_and_garbled_output_is_only_data(undisturbed):
    with logged_in(undisturbed, paired_token(undisturbed, "flooder")) as raw:
        job = undisturbed.device("flooder").start("shell", script="true")
        raw.expect(messages.ToolRequest)
        raw.socket.send(frames.encode_chunk(Kind.OUTPUT, job.id, 0, b"\x63\0\0\0\x01?\x01\xff\xff\xff\xffcut short"))
        raw.send(messages.ToolResult(job.id, messages.Outcome("success", 0)))
        assert job.wait().stdout == "cut short"

        started = time.monotonic()
        for _ in range(2050):
            raw.send(messages.Pong())
        raw.send(messages.Ping())
        raw.expect(messages.Pong)
        assert time.monotonic() - started > 0.9  # 2,000 at once, then 50 a second


def test_a_device_may_hold_only_so_many_connections(undisturbed):
    token = paired_token(undisturbed, "greedy")
    with contextlib.ExitStack() as stack:
        for _ in range(16):
            stack.enter_context(RawSocket(undisturbed, token=token))
        with pytest.raises(InvalidStatus, match="503"):
            RawSocket(undisturbed, token=token)


def test_a_large_request_to_a_fleet_takes_turns_and_keeps_its_place(own_hub):
    own_hub.add_agents([f"pi-{number}" for number in range(5)], config={"max_concurrent_tasks": 1})
    fleet = own_hub.fleet("all")
    large = fleet.start("shell", script="wc -c > size", stdin="x" * 7_000_000)
    assert {result.stdout for result in fleet.shell("cat size").values()} == {"7000000\n"}
    assert large.wait().ok


def test_a_device_takes_at_most_a_thousand_jobs(shared):
    with logged_in(shared, shared.rogue_token):
        device = shared.device("rogue")
        for _ in range(limits.WAITING_JOBS):
            device.start("shell", script="true")
        with pytest.raises(snb.LimitExceeded, match="1,000"):
            device.start("shell", script="true")
    with logged_in(shared, shared.rogue_token, run_id="next"):
        assert shared.device("rogue").refresh()[0].open_jobs == 0


def test_strangers_get_ten_seconds():
    with snb.testing.local_fleet(0, env={"SNIPPBOT_TIME_SCALE": "0.1"}) as hub:
        hub.pair()
        local_port = int(hub.status().local.rpartition(":")[2])
        with (
            RawSocket(hub) as raw,
            socket.create_connection(("127.0.0.1", local_port), timeout=30) as plain,
            socket.create_connection(("127.0.0.1", listen_port(hub)), timeout=30) as before_tls,
        ):
            assert closes(raw)
            for silent in (plain, before_tls):
                with contextlib.suppress(ConnectionResetError):
                    assert silent.recv(1) == b""


def test_past_the_output_limit_head_and_tail_are_kept_and_a_stalled_reader_costs_no_memory(own_hub):
    (agent,) = own_hub.add_agents(["pi"])
    processes = [agent.process, hub_process(own_hub)]
    before = [process.memory_info().rss for process in processes]
    size = limits.OUTPUT_BYTES + 50 * limits.MIB
    with (
        Relay(int(own_hub.status().local.rpartition(":")[2])) as relay,
        snb.connect(f"http://127.0.0.1:{relay.port}", token=own_hub.create_token("far")) as reader,
    ):
        script = f"echo head; until [ -e go ]; do sleep 0.02; done; head -c {size} /dev/zero; echo tail"
        job = reader.device("pi").start("shell", script=script)
        next(job.stream())
        with relay.frozen():
            (agent.home / "go").touch()
            wait_until(lambda: own_hub.job(job.id).state == "completed", timeout=200)
        result = job.wait()
    peaks = [int(open(f"/proc/{p.pid}/status").read().split("VmHWM:")[1].split()[0]) * 1024 for p in processes]  # noqa: SIM115
    assert max(peak - start for peak, start in zip(peaks, before, strict=True)) < 100e6

    kept = [bytes(piece).strip(b"\0") for piece in result._pieces(1) if piece[0] or piece[-1]]
    mark = f"\n[{result.dropped_bytes} bytes of output were left out here, past the limit]\n".encode()
    assert b"".join(kept) == b"head\n" + mark + b"tail\n"
    assert sum(map(len, result._pieces(1))) - len(mark) + result.dropped_bytes == size + 10
    for parse in (result.json, result.read_csv):
        with pytest.raises(snb.LimitExceeded, match="missing"):
            parse()


@contextlib.contextmanager
def unable_to_write(process, past_bytes):
    """Writes past this size fail, as they do on a full disk."""
    before = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (past_bytes, before[1]))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_FSIZE, before)


def test_a_device_with_a_full_disk_says_so_and_recovers(own_hub, transport):
    (agent,) = own_hub.add_agents(["pi"], config={"transport": transport})
    device = own_hub.device("pi")
    with unable_to_write(agent.process, 2_000_000):
        result = device.shell("yes", check=False)
    assert (result.status, result.exit_code) == ("error", -1)
    assert "Free some of its disk" in result.error
    assert set(result.stdout) == {"y", "\n"}
    with unable_to_write(agent.process, 0):
        assert "Free some of its disk" in device.shell("touch ran", check=False).error
    assert not (agent.home / "ran").exists()
    assert device.shell("echo again").stdout == "again\n"


def test_a_hub_with_a_full_disk_says_so_and_loses_nothing(own_hub):
    (agent,) = own_hub.add_agents(["pi"])
    device = own_hub.device("pi")
    content = os.urandom(20_000_000)
    (agent.home / "content").write_bytes(content)
    job = device.start("shell", script="until [ -e go ]; do sleep 0.02; done; cat content")
    with unable_to_write(hub_process(own_hub), 0):
        (agent.home / "go").touch()
        wait_until(lambda: job.waiting == "disk")
        with pytest.raises(snb.LimitExceeded, match="cannot write to its disk"):
            device.shell("touch ran")
        assert list(own_hub.history().id) == [job.id]
    assert job.wait().stdout_bytes == content
    assert list(own_hub.history().status) == ["success"]
    assert not (agent.home / "ran").exists()


def test_below_its_floor_the_hub_takes_no_jobs():
    with snb.testing.local_fleet(1, env={"SNIPPBOT_NB_MIN_FREE_MB": str(10**12)}) as hub:
        with pytest.raises(snb.LimitExceeded, match="below its floor"):
            hub.device("bench-0").shell("true")
        assert hub.status().disk_low
