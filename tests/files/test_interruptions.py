import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import snippbot_nb as snb
from harness import wait_until
from harness.processes import kill_hub
from harness.relay import add_relayed_agent
from harness.trees import drafts_in
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.support.transfer import sender
from snippbot_agent.support.transfer.draft import Draft
from snippbot_nb.client.files.progress import ProgressBar
from snippbot_nb.client.files.transfer import Transfer

CONTENT = random.Random(0).randbytes(MIB) * 48  # more than a pipe's window


@pytest.fixture(scope="module")
def far():
    with snb.testing.local_fleet(0) as hub:
        agent, relay = add_relayed_agent(hub)
        with relay:
            yield SimpleNamespace(hub=hub, agent=agent, relay=relay, device=hub.device("far"))


@pytest.fixture(params=["put", "get"])
def overwrite(request, far, tmp_path, monkeypatch):
    """An overwrite whose local end can be held halfway."""
    source, copy = tmp_path / "file", far.agent.home / "file"
    if request.param == "get":
        source, copy = copy, source
    source.write_bytes(CONTENT)
    copy.write_bytes(b"old")
    halfway, go_on = threading.Event(), threading.Event()

    def pause_at(size):
        if size == 4 * MIB and not halfway.is_set():
            halfway.set()
            go_on.wait()

    blocks, write = sender._blocks, Draft.write
    monkeypatch.setattr(
        sender, "_blocks", lambda file, size: (x for x in blocks(file, size) if not pause_at(file.tell()))
    )
    monkeypatch.setattr(Draft, "write", lambda draft, data: (pause_at(draft.size), write(draft, data)))

    @contextmanager
    def held():
        with ThreadPoolExecutor() as pool:
            overwrite.outcome = pool.submit(overwrite.run)
            try:
                wait_until(lambda: halfway.is_set() and any(x.stat().st_size > MIB for x in drafts_in(copy.parent)))
                assert copy.read_bytes() == b"old"
                yield
            finally:
                go_on.set()

    def require_resumed(result):
        assert 0 < result.data["sent_bytes"] < len(CONTENT) - MIB
        assert copy.read_bytes() == CONTENT
        assert not drafts_in(copy.parent)

    overwrite = SimpleNamespace(held=held, copy=copy, require_resumed=require_resumed)
    overwrite.run = lambda: getattr(far.device, request.param)(source, copy, label="overwrite")
    yield overwrite
    source.unlink()
    copy.unlink()


def restart_agent(far):
    far.agent.kill()
    far.agent.start()


def restart_hub(far):
    kill_hub(far.hub)
    far.hub.connection.endpoint.route(revive=True)


@pytest.mark.parametrize(
    "mishap", [lambda far: far.relay.cut(), restart_agent, restart_hub], ids=["link", "agent", "hub"]
)
def test_the_same_call_resumes_after_a_break(far, overwrite, mishap):
    with overwrite.held():
        mishap(far)
    overwrite.require_resumed(overwrite.outcome.result())


def test_a_cancel_keeps_the_old_file_and_the_next_call_resumes(far, overwrite):
    with overwrite.held():
        far.hub.job("overwrite").cancel()
    with pytest.raises(snb.CommandFailed, match="cancelled"):
        overwrite.outcome.result()
    assert overwrite.copy.read_bytes() == b"old"
    overwrite.require_resumed(overwrite.run())


def test_an_interrupt_cancels_the_job(far, overwrite, monkeypatch):
    interrupting = threading.Event()

    def tick(transfer, jobs):
        if interrupting.is_set():
            raise KeyboardInterrupt

    monkeypatch.setattr(Transfer, "_tick", tick)
    with overwrite.held():
        interrupting.set()
        assert far.hub.job("overwrite").wait(check=False).status == "cancelled"
    assert isinstance(overwrite.outcome.exception(), KeyboardInterrupt)
    assert overwrite.copy.read_bytes() == b"old"
    interrupting.clear()
    overwrite.require_resumed(overwrite.run())


def test_an_open_file_outlasts_the_link_unless_it_was_replaced(far):
    far.device.write_file("open", CONTENT[: 2 * MIB])
    with far.device.open("open") as file:
        start = file.read(10)
        far.relay.cut()
        assert start + file.read() == CONTENT[: 2 * MIB]
        far.device.write_file("open", "another file")
        far.relay.cut()
        file.seek(0)
        with pytest.raises(snb.SnippbotError, match="was replaced"):
            file.read()


def test_a_stopped_agent_is_offline(far, tmp_path):
    far.agent.stop()
    try:
        for call in (lambda: far.device.put(tmp_path), lambda: far.device.open("file")):
            with pytest.raises(snb.DeviceOffline):
                call()
    finally:
        far.agent.start()
        far.hub.wait_online(far.agent)


def test_the_bar_counts_what_has_arrived_not_what_was_sent(far, tmp_path, monkeypatch):
    shown, blocks = [], sender._blocks

    def freeze_then_read(file, size):
        far.relay.freeze()
        yield from blocks(file, size)
        shown.clear()
        wait_until(lambda: len(shown) > 1)
        shown.append("thawed")
        far.relay.thaw()

    monkeypatch.setattr(sender, "_blocks", freeze_then_read)
    monkeypatch.setattr(ProgressBar, "show", lambda bar, done, total: shown.append((done, total)))
    (tmp_path / "file").write_bytes(CONTENT[: 4 * MIB])
    far.device.put(tmp_path / "file", "slow")
    assert set(shown[: shown.index("thawed")]) == {(0, 4 * MIB)}
    assert shown[-1] == (4 * MIB, 4 * MIB)
