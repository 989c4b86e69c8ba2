"""Sessions, values, prompts and transfers, as a cell reaches them."""

import sys

import pytest

pytestmark = pytest.mark.xdist_group("magics")


def test_a_shell_session_remembers(kernel):
    kernel.run("%%remote --on bench-1 --session cells\ncd /; n=7")
    assert kernel.run("%%remote --on bench-1 --session cells\necho $PWD $n").text.endswith("\n/ 7")
    assert "cells" in kernel.run("%remote list_sessions --on bench-1").html
    kernel.run("%remote close_session --on bench-1 --session cells")


def test_python_takes_and_gives_values_and_shows_tables_and_pictures(kernel):
    kernel.run("import pandas as pd; frame = pd.DataFrame({'volts': [1.5, 2.5]})")
    code = "from PIL import Image\ndisplay(Image.new('RGB', (2, 2)))\ntotal = float(frame.volts.sum())\nframe * 2"
    cell = kernel.run(f"%%remote python --on bench-0 --interpreter {sys.executable} --push frame --pull total\n{code}")
    assert cell.html.count("volts") == 1 and ">5.0</td>" in cell.html and "data:image/png;base64," in cell.html
    assert kernel.run("total").text == "4.0"


def test_a_pull_from_a_fleet_is_by_device_and_a_failure_leaves_the_old_value(kernel):
    kernel.run("%%remote python --on tag:local --pull n\nimport os; n = os.getcwd()[-1]")
    failed = kernel.run("%%remote python --on bench-0 --pull n\nn = 1 / 0", check=False)
    assert "n = 1 / 0" in failed.text and "ZeroDivisionError" in failed.error["evalue"]
    assert kernel.run("n").text == "{'bench-0': '0', 'bench-1': '1'}"


def test_an_asked_secret_reaches_the_job_and_nothing_else(kernel, hub):
    cell = kernel.start('%%remote --on bench-0 --ask PW --pty --out r\necho "${#PW} $PW"; [ -t 0 ]')
    assert kernel.answer("tiger-lily") == {"prompt": "PW: ", "password": True}
    assert "\n10 " in kernel.wait(cell).text and not cell.error
    assert "tiger-lily" not in repr(cell.messages) + repr(kernel.run("r").outputs)
    assert not [path for path in hub.home.folder.glob("hub.*") if path.is_file() and b"tiger-lily" in path.read_bytes()]


def test_put_and_get(kernel, hub, tmp_path):
    (tmp_path / "fw").mkdir()
    (tmp_path / "fw" / "a b.bin").write_bytes(b"\x00\xff")
    (tmp_path / "fw" / "notes.tmp").touch()
    assert "all succeeded" in kernel.run(f"%remote put {tmp_path}/fw ~/from-a-cell --on tag:local --exclude *.tmp").text
    kernel.run(f"%remote get ~/from-a-cell '{tmp_path}/came back' --on bench-1")
    assert {path.name: path.read_bytes() for path in (tmp_path / "came back").iterdir()} == {"a b.bin": b"\x00\xff"}
    assert "no-such" in kernel.run(f"%remote get no-such {tmp_path}/x --on bench-1", check=False).error["evalue"]
    hub.fleet("tag:local").shell("rm -r from-a-cell")
