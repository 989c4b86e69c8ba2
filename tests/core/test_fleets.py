import asyncio
from datetime import UTC, datetime, timedelta
from types import MappingProxyType

import pandas as pd
import pytest

import snippbot_nb as snb
from harness import wait_until


@pytest.fixture(scope="module")
def lab():
    """pi-1, pi-2 and pi-10 are online; off is stopped; reader has its shell turned off."""
    with snb.testing.local_fleet(0) as hub:
        *_, off = hub.add_agents(["pi-10", "pi-2", "pi-1", "off"], tags=["lab"])
        hub.add_agents(["reader"], config={"capabilities": ["system_info"]})
        off.stop()
        yield hub


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("pi-*", ["pi-1", "pi-2", "pi-10"]),
        (" PI-2 ", ["pi-2"]),
        ("pi-2, pi-1,pi-2", ["pi-1", "pi-2"]),
        (["off", "pi-?"], ["off", "pi-1", "pi-2"]),
        ("Tag: Lab", ["off", "pi-1", "pi-2", "pi-10"]),
        ("ALL", ["off", "pi-1", "pi-2", "pi-10", "reader"]),
    ],
)
def test_targets(lab, target, names):
    assert lab.fleet(target).names == names


def test_rows_of_a_frame_are_a_target(lab):
    fleet = lab.fleet(lab.devices().query("online and name != 'reader'"))
    assert fleet.names == ["pi-1", "pi-2", "pi-10"]
    assert "pi-1" in fleet and lab.device("pi-1") in fleet
    assert "off" not in fleet and lab.device("off") not in fleet
    results = lab.fleet("pi-1,off").shell("true", check=False)
    assert results["pi-1"] and not results["off"]
    assert lab.fleet(results.to_frame().query("status != 'success'")).names == ["off"]


def test_arguments_as_people_pass_them(lab):
    result = lab.device("pi-1").shell("echo $A", env=MappingProxyType({"A": 1}), label=7)
    assert (result.stdout, result.job.label) == ("1\n", "7")
    assert result.id in set(lab.history(since="1 Hour ago")["id"])
    with pytest.raises(snb.CommandFailed, match="Pass large values as stdin"):
        lab.device("pi-1").shell("true", env={"A": "x" * 4_000_000})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda hub: hub.device("pi1"), snb.NotFound, "Did you mean 'pi-1'"),
        (lambda hub: hub.fleet("pi-1,nope-*"), snb.NotFound, "No device matches 'nope-"),
        (lambda hub: hub.fleet("tag:lba"), snb.NotFound, "tag:lab"),
        (lambda hub: hub.fleet([]), snb.InvalidInput, "Name a device"),
        (lambda hub: hub.fleet(hub.devices().head(0)), snb.NotFound, "no rows"),
        (lambda hub: hub.fleet(hub.devices()[["online"]]), snb.InvalidInput, "`name` column"),
        (lambda hub: hub.device("pi-1").shell(b"true"), snb.InvalidInput, "must be text, not bytes"),
        (lambda hub: hub.fleet(None), snb.InvalidInput, "A target is"),
        (lambda hub: hub.device(None), snb.InvalidInput, "A target is"),
        (lambda hub: hub.device("pi-*"), snb.InvalidInput, "matches 3 devices"),
        (lambda hub: hub.device("pi-1").run("shel"), snb.NotFound, "Did you mean 'shell'"),
        (lambda hub: hub.device("pi-1").run("shell"), snb.InvalidInput, "needs a value for script"),
        (lambda hub: hub.device("pi-1").shell("true", cdw="/"), snb.InvalidInput, "Did you mean 'cwd'"),
        (lambda hub: hub.device("pi-1").shell("true", login="yes"), snb.InvalidInput, "true or false"),
        (lambda hub: hub.device("pi-1").shell("true", env={"a": object()}), snb.InvalidInput, "env.a"),
        (lambda hub: hub.device("pi-1").shell("true", timeout=0), snb.InvalidInput, "positive duration"),
        (lambda hub: hub.device("pi-1").shell("true", timeout="soon"), snb.InvalidInput, "positive duration"),
        (lambda hub: hub.device("pi-1").shell("true", label="x" * 999), snb.InvalidInput, "label"),
        (lambda hub: hub.device("pi-1").shell("cat", stdin=b"x" * 2**23), snb.LimitExceeded, "8 MiB"),
        (lambda hub: hub.device("pi-1").rename("PI-2"), snb.InvalidInput, "Another device"),
        (lambda hub: hub.device("pi-1").rename("All"), snb.InvalidInput, "every device"),
        (lambda hub: hub.device("pi-1").rename("../x"), snb.InvalidInput, "letters, digits"),
        (lambda hub: hub.device("reader").shell("true"), snb.CommandUnavailable, "turned off"),
        (lambda hub: hub.fleet("pi-*").shell("true", batch=0), snb.InvalidInput, "batch"),
        (lambda hub: hub.fleet("off").any(), snb.NotFound, "online"),
        (lambda hub: hub.job("nope"), snb.NotFound, "history"),
        (lambda hub: hub.history(since="yesterdayish"), snb.InvalidInput, "duration such as"),
        (lambda hub: hub.prune(before=30), snb.InvalidInput, "ambiguous"),
        (lambda hub: hub.prune(before="6m"), snb.InvalidInput, "ambiguous"),
        (lambda hub: hub.pair(uses=0), snb.InvalidInput, "uses"),
    ],
)
def test_bad_input_gets_one_clear_message_and_runs_nothing(lab, call, error, message):
    before = len(lab.history_columns()["id"])
    with pytest.raises(error, match=message):
        call(lab)
    assert len(lab.history_columns()["id"]) == before


def test_one_bad_device_hides_no_other(lab):
    script = 'basename "$HOME"; [[ $HOME != */pi-2 ]]'
    with pytest.raises(snb.FleetFailed, match="3 of 5 devices failed") as failure:
        lab.fleet("all").shell(script)
    frame = failure.value.results.to_frame().set_index("device")
    assert frame.status.to_dict() == {
        "off": "undelivered",
        "pi-1": "success",
        "pi-2": "error",
        "pi-10": "success",
        "reader": "error",
    }
    assert frame.stdout["pi-10"] == "pi-10\n"
    assert frame.exit_code.tolist() == [pd.NA, 0, 1, 0, -1]
    assert "pi-3" not in failure.value.results


def test_a_rolling_change_goes_batch_by_batch_and_stops_on_failures(lab, tmp_path):
    fleet, script = lab.fleet("pi-*"), "mkdir busy || exit 9; sleep 0.05; rmdir busy"
    assert fleet.shell(script, cwd=tmp_path, batch=1).ok

    results = fleet.shell(
        'touch "$(basename "$HOME")"; [[ $HOME != */pi-2 ]]', cwd=tmp_path, max_failures=0, check=False
    )
    assert [result.status for result in results.values()] == ["success", "error", "undelivered"]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["pi-1", "pi-2"]

    tolerant = lab.fleet("all").shell("true", batch=2, max_failures=1, check=False)
    assert list(tolerant.failed) == ["off", "reader"]


def test_any_picks_the_least_busy(lab):
    busy = lab.fleet("pi-1,pi-10").start("shell", script="sleep 60", label="busy")
    assert lab.fleet("tag:lab").any().name == "pi-2"
    assert list(lab.job("busy")) == ["pi-1", "pi-10"]
    busy.cancel()
    assert {result.status for result in busy.wait(check=False).values()} == {"cancelled"}


def test_results_as_frames_and_values(lab):
    device = lab.device("pi-1")
    assert device.shell("echo '{\"a\": [1, 2]}'").json() == {"a": [1, 2]}
    assert device.shell(r"printf 't,v\n1,2.5\n'").read_csv().to_dict("list") == {"t": [1], "v": [2.5]}
    with pytest.raises(snb.InvalidInput, match="not JSON"):
        device.shell("echo hello").json()
    frame = lab.fleet("pi-*,reader").run("get_system_info").to_frame()
    assert list(frame.home) == [str(lab.agents[name].home) for name in frame.device]
    assert {
        (piece.device, piece.stream, str(piece))
        for piece in lab.fleet("pi-?").start("shell", script="echo e >&2").stream()
    } == {
        ("pi-1", "stderr", "e\n"),
        ("pi-2", "stderr", "e\n"),
    }


def test_jobs_can_be_awaited(lab):
    async def both():
        return await asyncio.gather(
            lab.device("pi-1").start("shell", script="sleep 0.2; echo one"),
            lab.fleet("pi-?").start("shell", script="echo all"),
        )

    one, every = asyncio.run(both())
    assert (one.stdout, [result.stdout for result in every.values()]) == ("one\n", ["all\n"] * 2)


def test_history_follows_a_renamed_device_and_can_be_filtered_and_pruned(own_hub):
    assert own_hub.history().empty
    own_hub.add_agents(["old"])
    device = own_hub.device("old")
    long = device.shell("seq 100000", label="nightly")
    own_hub.history()
    between = datetime.now(UTC)
    newest = device.rename("new").tag("a", ["b"]).untag("A").shell("exit 2", label="nightly", check=False)

    history = own_hub.history("tag:b")
    assert history[["id", "device", "exit_code", "summary"]].values.tolist() == [
        [newest.id, "new", 2, "exit 2"],
        [long.id, "new", 0, "seq 100000"],
    ]
    assert str(history.created_at.dt.tz) == "UTC"
    assert own_hub.job("nightly").id == newest.id
    assert list(own_hub.history(limit=1).id) == list(own_hub.history(since=between).id) == [newest.id]
    assert len(own_hub.history(since=timedelta(hours=1), label="nightly")) == 2

    assert own_hub.status().disk_bytes["output"] > 500_000
    assert own_hub.prune(before="1h").jobs == 0
    running = device.start("shell", script="sleep 60")
    assert own_hub.prune(before=between).jobs == 1
    assert own_hub.status().disk_bytes["output"] == 0
    assert own_hub.prune(before=0).jobs == 1
    assert list(own_hub.history().id) == [running.id]
    running.cancel()
    assert wait_until(lambda: own_hub.history().status[0] == "cancelled")
