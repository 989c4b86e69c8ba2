import os

import pandas as pd
import pytest

import snippbot_nb as snb
from harness.trees import make_tree
from snippbot_agent.protocol.limits import MIB


@pytest.mark.parametrize("content", ["", "café\r\n€", b"\xff\x00" * MIB], ids=["empty", "text", "binary"])
def test_what_is_written_is_read_back(device, folder_on, content):
    path = folder_on(device) / "new folder/file"
    size = device.write_file(path, content).data["size"]
    assert device.read_file(path, encoding=None if isinstance(content, bytes) else "utf-8") == content
    assert [each.stat().st_size for each in path.parent.iterdir()] == [size]


def test_parts_of_a_file(pi, there):
    pi.write_file(there / "file", "01234")
    pi.write_file(there / "file", "56789", append=True)
    parts = [{"offset": 2, "length": 3}, {"offset": -2}, {"offset": -99}, {"offset": 99}, {"length": 0}]
    assert [pi.read_file(there / "file", **part) for part in parts] == ["234", "89", "0123456789", "", ""]


def test_replacing_keeps_the_mode_and_a_link(pi, there):
    (there / "script").write_text("old")
    (there / "script").chmod(0o750)
    (there / "link").symlink_to("script")
    with (there / "script").open() as running:
        pi.write_file(there / "link", "new")
        assert running.read() == "old"
    assert (there / "link").is_symlink()
    assert ((there / "script").read_text(), (there / "script").stat().st_mode & 0o777) == ("new", 0o750)


def test_a_listing_is_a_typed_table(hub, pi, there):
    make_tree(there, {"b.txt": b"123", "a/inner": b"", os.fsdecode(b"c\xff"): b""})
    (there / "d").symlink_to("nowhere")
    os.utime(there / "b.txt", (86400, 86400))
    frame = pi.list_directory(there).set_index("name")
    assert dict(frame["kind"]) == {"a": "directory", "b.txt": "file", "c\\xff": "file", "d": "link"}
    assert list(frame.loc["b.txt", ["size", "modified"]]) == [3, pd.Timestamp("1970-01-02", tz="UTC")]
    (there / "a/inner").unlink()
    assert list(pi.list_directory(there / "a").columns) == ["name", *frame.columns]
    assert set(hub.fleet("tag:local").list_directory()["device"]) == {"bench-0", "bench-1"}


def test_errors_name_the_path_and_the_cause(pi, there):
    os.mkfifo(there / "fifo")
    with (there / "huge").open("wb") as file:
        file.write(b"\xff")
        file.truncate(2**30 + 1)
    for call, complaint in [
        (lambda: pi.read_file(there / "missing"), "missing: No such file"),
        (lambda: pi.read_file(there), "It is a folder"),
        (lambda: pi.read_file(there / "fifo"), "not a plain file"),
        (lambda: pi.read_file(there / "huge"), r"1 GiB .* get\(\)"),
        (lambda: pi.read_file(there / "huge", length=1), "not utf-8 text .* encoding=None"),
        (lambda: pi.read_file(""), "is not a path"),
        (lambda: pi.write_file(there / "fifo", "x"), "not a plain file"),
        (lambda: pi.write_file(f"{there}/new/", "x"), "names a folder"),
        (lambda: pi.write_file(there / "new", bytes(9 * MIB)), r"put\(\)"),
        (lambda: pi.list_directory(there / "huge"), "Not a directory"),
        (lambda: pi.put(b"content"), "must be a path"),
        (lambda: pi.put(there / "*.csv"), "Wildcards"),
        (lambda: pi.get("~"), "Pass a destination"),
    ]:
        with pytest.raises(snb.SnippbotError, match=complaint):
            call()
