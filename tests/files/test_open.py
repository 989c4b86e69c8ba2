import io
import os
import random
import subprocess
import sys
import threading
import zipfile

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import snippbot_nb as snb
from harness import wait_until
from snippbot_agent.protocol.limits import MIB

CONTENT = random.Random(0).randbytes(MIB + 3)


def test_pandas_reads_and_writes(device, folder_on):
    path, frame = folder_on(device) / "log.csv", pd.DataFrame({"n": range(50_000), "name": "café"})
    with device.open(path, "wb") as file:
        frame.to_csv(file, index=False)
    pd.testing.assert_frame_equal(pd.read_csv(device.open(path)), frame)


def test_formats_that_seek(pi, there):
    frame = pd.DataFrame({"n": range(1000)})
    with pi.open(there / "a.parquet", "wb") as file:
        frame.to_parquet(file)
    with pi.open(there / "a.zip", "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("inner", CONTENT)
    pd.testing.assert_frame_equal(pd.read_parquet(pi.open(there / "a.parquet")), frame)
    assert zipfile.ZipFile(pi.open(there / "a.zip")).read("inner") == CONTENT


def test_it_reads_like_a_local_file(pi, there):
    (there / "data").write_bytes(CONTENT)
    sizes = st.integers(0, 100) | st.integers(0, 2 * MIB)
    seeks = st.tuples(sizes, st.just(os.SEEK_SET)) | st.tuples(st.integers(-MIB, 5), st.just(os.SEEK_END))

    @settings(max_examples=25)
    @given(st.lists(seeks | sizes | st.just(-1), max_size=8))
    def agrees(steps):
        model = io.BytesIO(CONTENT)
        with pi.open(there / "data") as file:
            for step in steps:
                if isinstance(step, tuple):
                    assert file.seek(*step) == model.seek(*step)
                else:
                    assert file.read(step) == model.read(step)

    agrees()


def test_the_end_of_a_huge_file_is_read_without_the_rest(pi, there):
    with (there / "huge").open("wb") as file:
        file.seek(2**40)
        file.write(b"the end")
    with pi.open(there / "huge") as file:
        file.seek(-7, os.SEEK_END)
        assert file.read() == b"the end"


def test_a_growing_file_can_be_followed(pi, there):
    with pi.open(there / "log", "a") as log, pi.open(there / "log", "r") as follower:
        for line in ("één\n", "two\n"):
            assert follower.readline() == ""
            log.write(line)
            log.flush()
            assert follower.readline() == line


@pytest.mark.parametrize("mode", ["w", "wb"])
def test_an_error_in_the_block_leaves_the_old_file(pi, there, mode):
    (there / "file").write_text("old")
    with pytest.raises(KeyError), pi.open(there / "file", mode) as file:
        file.write("new" if mode == "w" else b"new")
        file.flush()
        raise KeyError
    assert (there / "file").read_text() == "old"


def test_editing_keeps_the_rest_and_the_mode(pi, there):
    (there / "run.sh").write_text("echo one")
    (there / "run.sh").chmod(0o750)
    with pi.open(there / "run.sh", "r+b") as file:
        file.seek(5)
        file.write(b"two")
    assert ((there / "run.sh").read_text(), (there / "run.sh").stat().st_mode & 0o777) == ("echo two", 0o750)


@pytest.mark.parametrize("mode", ["w", "a"])
def test_a_file_that_nobody_closes_still_arrives(pi, there, mode):
    pi.open(there / "dropped", mode).write("text")
    assert (there / "dropped").read_text() == "text"


@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_one_that_is_collected_on_the_background_loop_arrives_too(hub, pi, there, mode):
    held = [pi.open(there / "dropped", mode)]
    held[0].write(b"text")
    hub.connection.loop.call_soon_threadsafe(held.clear)
    assert wait_until((there / "dropped").read_text) == "text"
    wait_until(lambda: not any("close" in thread.name for thread in threading.enumerate()))


def test_a_file_left_open_arrives_when_python_exits(hub, there):
    script = "import sys, snippbot_nb as s; f = s.connect().device('bench-0').open(sys.argv[1], 'w'); f.write('text')"
    env = {**os.environ, "SNIPPBOT_NB_HOME": str(hub.folder / "hub")}
    subprocess.run([sys.executable, "-c", script, there / "file"], env=env, check=True)
    assert (there / "file").read_text() == "text"


def test_what_cannot_be_delivered_is_kept(pi, there, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    file = pi.open(there / "folder/file", "wb")
    file.write(b"precious")
    (there / "folder/file").unlink()
    (there / "folder").rmdir()
    (there / "folder").write_text("in the way")
    with pytest.raises(snb.CommandFailed, match="What was written is kept in"):
        file.close()
    assert next(tmp_path.glob("*/file")).read_bytes() == b"precious"


def test_closing_ends_the_job(hub, pi, there):
    (there / "file").touch()
    file = pi.open(there / "file")
    job = file.raw._job
    file.close()
    assert job.wait().ok


@pytest.mark.parametrize(
    ("name", "mode", "complaint"),
    [("missing", "rb", "No such file"), ("missing", "r+b", "No such file"), (".", "wb", "is a folder")]
    + [("x", mode, "is not a mode") for mode in ("x", "rw", "rbt")],
)
def test_a_mistake_fails_on_opening(pi, there, name, mode, complaint):
    with pytest.raises(snb.SnippbotError, match=complaint):
        pi.open(there / name, mode)
    assert not list(there.iterdir())
