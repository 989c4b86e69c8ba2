"""The receiver and the sender, each against a scripted other end."""

import contextlib
import errno
import os
import tempfile
import zlib
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.trees import describe_tree, make_tree
from snippbot_agent.protocol.errors import CommandError, ProtocolError
from snippbot_agent.protocol.limits import MIB
from snippbot_agent.support.transfer.line import Line, decode
from snippbot_agent.support.transfer.listing import Listing
from snippbot_agent.support.transfer.messages import Data, End, Entry, EntryKind, Offer, Piece, Step
from snippbot_agent.support.transfer.receiver import Receiver
from snippbot_agent.support.transfer.sender import Sender


class Script(Line):
    def __init__(self, *messages, on_send=lambda message: None):
        super().__init__(None, None)
        self.messages, self.on_send = list(messages), on_send

    def receive(self, kind):
        return decode(msgspec.msgpack.encode(self.messages.pop(0)), kind)

    def send(self, message):
        self.on_send(message)
        self.messages.append(message)


def file(path):
    return Entry(os.fsencode(path), EntryKind.FILE, 3, 0o644, 0)


def folder(path):
    return Entry(os.fsencode(path), EntryKind.FOLDER, 0, 0o755, 0)


def link(path, target):
    return Entry(os.fsencode(path), EntryKind.LINK, 0, 0o777, 0, os.fsencode(target))


def receive(script, destination):
    return Receiver(script, str(destination), str(destination), trust_mtime=False).run(to_empty=True)


def download(entries, destination, pieces=None):
    files = [index for index, entry in enumerate(entries) if entry.kind is EntryKind.FILE]
    pieces = pieces or [Piece(index, Step.LAST, 0, memoryview(b"new"), zlib.crc32(b"new")) for index in files]
    offer = Offer(0, msgspec.Raw(msgspec.msgpack.encode(entries)))
    return receive(Script(offer, *[Data(pieces)] * bool(files), End([], [])), destination)


@pytest.mark.parametrize(
    "entries",
    [
        [file("../x")],
        [file("{top}/x")],
        [file("/x")],
        [folder("a"), file("a/../../x")],
        [folder(".."), file("../x")],
        [link("out", ".."), file("out/x")],
        [link("out", "{top}")],
        [link("here", "."), link("out", "here/..")],
        [link("here", "."), link("here/out", "..")],
        [link("", "elsewhere")],
        [file("nul\0")],
        [link(".x.00000000.snippbot-part", "x")],
    ],
    ids=lambda entries: " ".join(repr(each.path + b">" * bool(each.link) + each.link)[2:-1] for each in entries),
)
def test_a_listing_that_leads_out_is_refused(tmp_path, entries):
    for entry in entries:
        entry.path, entry.link = (each.replace(b"{top}", bytes(tmp_path)) for each in (entry.path, entry.link))
    with pytest.raises(ProtocolError, match="The listing holds"):
        download([folder(""), *entries], tmp_path / "copy")
    assert os.listdir(tmp_path) == ["copy"]


paths = st.lists(st.sampled_from(["a", "b", "a", "b", "..", ".", ""]), min_size=1, max_size=3).map("/".join)


@settings(max_examples=200)
@given(st.lists(st.builds(folder, paths) | st.builds(file, paths) | st.builds(link, paths, paths), max_size=6))
def test_no_listing_reaches_outside_the_destination(entries):
    with tempfile.TemporaryDirectory() as top:
        destination = Path(top).resolve() / "1/2/3/copy"
        with contextlib.suppress(ProtocolError, CommandError):
            download([folder(""), *entries], destination)
        for path in Path(top).resolve().rglob("*"):
            assert path in destination.parents or Path(os.path.realpath(path)).is_relative_to(destination)


@pytest.mark.parametrize(
    "piece",
    [
        Piece(0, Step.LAST, 0, memoryview(b"nex"), zlib.crc32(b"new")),
        Piece(0, Step.LAST, 1, memoryview(b"new"), zlib.crc32(b"new")),
        Piece(1, Step.LAST),
        Piece(0, Step.UNCHANGED),
    ],
    ids=["damaged", "after a gap", "not offered", "never compared"],
)
def test_wrong_data_leaves_the_old_file(tmp_path, piece):
    make_tree(tmp_path, {"file": b"old"})
    before = describe_tree(tmp_path)
    with pytest.raises(ProtocolError):
        download([file("")], tmp_path / "file", [piece])
    assert describe_tree(tmp_path) == before


def test_a_replacement_is_synced_before_it_is_renamed(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append((tmp_path / "old").read_bytes()))
    download([folder(""), file("old"), file("fresh")], make_tree(tmp_path, {"old": b"old"}))
    assert seen == [b"old"]


def copy_while(change, tmp_path):
    """Copy a tree, calling `change` on its large file once the first of that has been read."""
    source = make_tree(tmp_path / "source", {"large": bytes(2 * MIB), "z/small": b"small"})
    changes = [change]

    def on_send(message):
        if isinstance(message, Data) and changes:
            with (source / "large").open("r+b") as large:
                changes.pop()(large)
            os.utime(source / "large", (1, 1))

    script = Script(on_send=on_send)
    Sender(script, Listing(str(source))).run(to_empty=True)
    return receive(script, tmp_path / "copy")


def test_a_log_that_grows_is_copied_as_it_was(tmp_path):
    assert not copy_while(lambda file: (file.seek(0, os.SEEK_END), file.write(b"more")), tmp_path).failures
    assert (tmp_path / "copy/large").read_bytes() == bytes(2 * MIB)


@pytest.mark.parametrize(
    "change",
    [lambda file: file.write(b"x"), lambda file: file.truncate(MIB), lambda file: file.write(b"x" * 3 * MIB)],
    ids=["edited", "shortened", "replaced by more"],
)
def test_a_file_that_is_rewritten_fails_alone(tmp_path, change):
    assert "large: It was rewritten" in copy_while(change, tmp_path).complaint()
    assert set(describe_tree(tmp_path / "copy")) == {"z", "z/small"}


def test_a_file_that_is_deleted_meanwhile_is_left_out(tmp_path):
    summary = copy_while(lambda file: (tmp_path / "source/z/small").unlink(), tmp_path)
    assert (summary.files, summary.left_out, summary.failures) == (1, ["z/small (deleted meanwhile)"], [])


@pytest.mark.skipif(not os.path.exists("/proc/version"), reason="Linux only")
def test_a_file_that_misstates_its_size_is_copied_whole(tmp_path):
    Sender(script := Script(), Listing("/proc/version")).run(to_empty=True)
    receive(script, tmp_path / "copy")
    assert (tmp_path / "copy").read_text() == Path("/proc/version").read_text() != ""


def test_a_disk_that_fills_keeps_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def refuse(fd):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = describe_tree(make_tree(tmp_path, {"file": b"old"}))
    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(CommandError, match=r"Cannot write .*file: No space left on device\. Free some"):
        download([file("")], tmp_path / "file")
    assert describe_tree(tmp_path) == before
