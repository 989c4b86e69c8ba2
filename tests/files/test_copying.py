import os
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import snippbot_nb as snb
from harness.trees import describe_tree, drafts_in, make_tree
from snippbot_agent.protocol.limits import CHUNK_BYTES, MIB
from snippbot_agent.support.transfer.draft import draft_path
from snippbot_nb.client.files import progress, transfer

noise = random.Random(0).randbytes


@pytest.fixture(params=["put", "get"])
def way(request, pi, there, tmp_path):
    """One direction: the call, and paths for its source and its copy."""
    near, far = (tmp_path, there) if request.param == "put" else (there, tmp_path)
    call = getattr(pi, request.param)
    way = SimpleNamespace(source=near / "source", copy=far / "copy", call=call)
    way.run = lambda **options: call(way.source, way.copy, **options).data
    return way


def test_a_tree_makes_the_round_trip_exactly(device, folder_on, tmp_path):
    sizes = {f"edge/{size}": noise(size) for size in (CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 3 * MIB)}
    names = ["café menu.txt", " lead and trail ", "-rf", "a\nb", "back\\slash", "n" * 255, os.fsdecode(b"caf\xe9")]
    source = make_tree(tmp_path / "source", {"empty": b"", "bin/run.sh": b"#!/bin/sh\n", ".hidden/key": b"k", **sizes})
    make_tree(source, {f"odd names/{name}": os.fsencode(name) for name in names})
    (source / "empty folder/inner").mkdir(parents=True)
    (source / "bin/run.sh").chmod(0o755)
    (source / ".hidden/key").chmod(0o400)
    (source / ".hidden").chmod(0o700)
    os.utime(source / "empty", ns=(0, 1_234_567_890_123_456_789))
    for link, target in {"bin/up": "../empty", "tools": "bin", "dangling": "nowhere"}.items():
        (source / link).symlink_to(target)
    there = folder_on(device) / "new/parents/copy"

    sent = device.put(source, there).data
    fetched = device.get(there, tmp_path / "back").data

    assert describe_tree(source) == describe_tree(there) == describe_tree(tmp_path / "back")
    assert sent["files"] == fetched["copied"] == 14
    assert sent["bytes"] == fetched["sent_bytes"] > 4 * MIB


def test_a_tree_of_many_batches(way):
    make_tree(way.source, {f"{number % 7}/{number:0200}": b"%d" % number for number in range(2200)})
    assert way.run()["copied"] == 2200
    (way.source / f"6/{6:0200}").write_bytes(b"changed")
    assert way.run()["unchanged"] == 2199
    assert describe_tree(way.source) == describe_tree(way.copy)


def test_only_changed_content_is_sent(way):
    make_tree(way.source, {"same": b"1", "touched": b"2", "edited": b"3", "script": b"4"})
    way.run()
    (way.copy / "extra").write_text("stays")
    os.utime(way.source / "touched", (5, 5))
    (way.source / "script").chmod(0o755)
    before = (way.source / "edited").stat()
    (way.source / "edited").write_bytes(b"x")
    os.utime(way.source / "edited", ns=(before.st_atime_ns, before.st_mtime_ns))

    assert way.run(trust_mtime=True)["copied"] == 0
    again = way.run()

    assert (again["copied"], again["unchanged"], again["sent_bytes"]) == (1, 3, 1)
    (way.copy / "extra").unlink()
    assert describe_tree(way.source) == describe_tree(way.copy)


def test_a_file_goes_to_its_new_name_or_into_a_folder(way):
    way.source.write_text("one")
    way.call(way.source, f"{way.copy}/")
    way.call(way.source, way.copy / "renamed")
    way.source.write_text("two")
    assert way.run()["path"] == str(way.copy / "source")
    assert {path.name: path.read_text() for path in way.copy.iterdir()} == {"source": "two", "renamed": "one"}


def test_the_copy_keeps_its_name_by_default(hub, pi, tmp_path, monkeypatch):
    make_tree(tmp_path, {"default-name/a": b"a", "elsewhere/.keep": b""})
    monkeypatch.chdir(tmp_path)
    pi.put("default-name/")
    monkeypatch.chdir("elsewhere")
    pi.get("~/default-name/")
    pi.get("default-name/a")
    shutil.rmtree(hub.agents[pi.name].home / "default-name")
    assert (tmp_path / "elsewhere/default-name/a").read_text() == (tmp_path / "elsewhere/a").read_text() == "a"


def test_exclude(way):
    make_tree(way.source, dict.fromkeys(["a.py", "a.pyc", "x/b.pyc", ".git/HEAD", "x/build/o", "build/o"], b""))
    way.run(exclude=["*.pyc", ".git/", "x/build"])
    assert set(describe_tree(way.copy)) == {"a.py", "x", "build", "build/o"}


def test_links_out_and_special_files_are_left_out_and_named(way, capsys):
    make_tree(way.source, {"run/5": b"five"})
    (way.source.parent / "secret").write_text("secret")
    (way.source / "out").symlink_to("../secret")
    (way.source / "latest").symlink_to(way.source / "run/5")
    os.mkfifo(way.source / "fifo")
    assert len(way.run()["left_out"]) == 2
    assert set(describe_tree(way.copy)) == {"run", "run/5", "latest"}
    assert os.readlink(way.copy / "latest") == "run/5"
    assert "out (a link that leads out of the tree)" in capsys.readouterr().err


def test_nothing_is_written_through_a_link_in_the_destination(way):
    make_tree(way.source, {"file": b"new"})
    beside = make_tree(way.copy.parent / "beside", {"file": b"old"})
    way.copy.mkdir()
    (way.copy / "file").symlink_to(beside / "file")
    (way.copy / "data").symlink_to(beside)
    way.run()
    make_tree(way.source, {"data/file": b"new"})
    with pytest.raises(snb.CommandFailed, match="data is a link, where the source has a folder"):
        way.run()
    assert (beside / "file").read_text() == "old"


def test_a_file_never_replaces_a_folder(way):
    make_tree(way.source, {"thing": b"file"})
    make_tree(way.copy, {"thing/inner": b"kept"})
    with pytest.raises(snb.CommandFailed, match=r"Cannot write .*thing"):
        way.run()
    assert set(describe_tree(way.copy)) == {"thing", "thing/inner"}


def test_a_copy_gains_no_rights(way):
    make_tree(way.source, {"key": b"new", "setuid": b""})
    make_tree(way.copy, {"key": b"old"})
    (way.copy / "key").chmod(0o600)
    (way.source / "setuid").chmod(0o4777)
    way.run()
    assert [(way.copy / name).stat().st_mode & 0o7777 for name in ("key", "setuid")] == [0o600, 0o775]


def test_a_missing_source_is_named_and_creates_nothing(way):
    with pytest.raises(snb.SnippbotError, match=f"Cannot read {way.source}: No such file"):
        way.run()
    assert not way.copy.exists()


@pytest.mark.parametrize("left_behind", ["the start", "something else", "too much"])
def test_a_draft_is_used_only_if_it_matches_the_source(way, left_behind):
    way.source.write_bytes(content := noise(2 * MIB))
    draft = {"the start": content[:MIB], "something else": noise(MIB), "too much": content + b"x"}[left_behind]
    with open(draft_path(str(way.copy)), "wb") as file:
        file.write(draft)
    assert way.run()["sent_bytes"] == (MIB if left_behind == "the start" else 2 * MIB)
    assert way.copy.read_bytes() == content
    assert not drafts_in(way.copy.parent)


def test_two_copies_to_one_target_do_not_mix(pi, there, tmp_path):
    make_tree(there, {"a": b"a" * 8 * MIB, "b": b"b" * 8 * MIB})
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: pi.get(there / name, tmp_path / "copy"), "ab"))
    assert (tmp_path / "copy").read_bytes() in (b"a" * 8 * MIB, b"b" * 8 * MIB)
    assert not drafts_in(tmp_path)


def test_a_copy_inside_its_own_source_ends(pi, there):
    make_tree(there, {"a/b": b"b"})
    assert pi.get(there, there / "a/backup").data["files"] == 1


def test_a_file_larger_than_the_disk_is_refused_at_once(way):
    with way.source.open("wb") as file:
        file.truncate(shutil.disk_usage(way.source).total + MIB)  # sparse
    with pytest.raises(snb.CommandFailed, match=r"It needs [\d,]+ MiB, and the disk has"):
        way.run()
    assert not list(way.copy.parent.iterdir())


def test_a_fleet_gets_into_a_folder_for_each_device(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "DEVICES_AT_ONCE", 2)
    lab = hub.fleet(["bench-0", "bench-1", "poller"])
    source = make_tree(tmp_path / "source", {"log": noise(MIB)})
    assert list(lab.put(source, "fleet-copy").to_frame()["copied"]) == [1, 1, 1]
    lab.get("fleet-copy", tmp_path / "trees")
    lab.get("fleet-copy/log", tmp_path / "files")
    for kind in ("trees", "files"):
        assert all(describe_tree(tmp_path / kind / name) == describe_tree(source) for name in lab.names)

    shutil.rmtree(hub.agents["bench-1"].home / "fleet-copy")
    with pytest.raises(snb.FleetFailed) as failure:
        lab.get("fleet-copy", tmp_path / "again")
    lab.shell("rm -rf fleet-copy")
    assert list(failure.value.results.failed) == ["bench-1"]
    assert sorted(os.listdir(tmp_path / "again")) == ["bench-0", "poller"]


def test_the_bar_shows_only_for_a_slow_transfer_that_someone_watches(way, monkeypatch, capsys):
    way.source.write_bytes(noise(MIB))
    monkeypatch.setattr(progress, "_SILENT_FOR_S", 0)
    way.run()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    way.run(progress_bar=False)
    monkeypatch.setattr(progress, "_SILENT_FOR_S", 600)
    way.run()
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_SILENT_FOR_S", 0)
    way.run()
    assert "100%" in capsys.readouterr().err
