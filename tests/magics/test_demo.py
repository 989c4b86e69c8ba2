import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from click.testing import CliRunner

from harness import wait_until
from snippbot_nb.cli import main
from snippbot_nb.cli.demo import copy_notebooks

ORIGINALS = Path(__file__).parents[2] / "notebooks"


def test_copies_are_made_once_and_edits_are_kept(tmp_path):
    assert copy_notebooks(tmp_path) == []
    (tmp_path / "tour.ipynb").write_text("mine")
    (tmp_path / "fleet.ipynb").unlink()
    assert copy_notebooks(tmp_path) == ["tour.ipynb"]
    assert (tmp_path / "tour.ipynb").read_text() == "mine"
    assert (tmp_path / "fleet.ipynb").read_bytes() == (ORIGINALS / "fleet.ipynb").read_bytes()


def test_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    result = CliRunner().invoke(main, ["demo", "--folder", str(tmp_path / "demo")])
    assert result.exit_code == 1 and "pip install jupyterlab" in result.output
    assert not (tmp_path / "demo").exists()


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def test_it_opens_the_tour_with_this_environments_kernel(tmp_path):
    stranger = tmp_path / "data/kernels/python3/kernel.json"
    stranger.parent.mkdir(parents=True)
    stranger.write_text(json.dumps({"argv": ["/another/python"], "display_name": "Other", "language": "python"}))
    env = {**os.environ, "JUPYTER_DATA_DIR": str(tmp_path / "data"), "JUPYTER_PREFER_ENV_PATH": "0"}
    command = [sys.executable, "-m", "snippbot_nb", "demo", "--no-browser", "--port", "0", "--ip=127.0.0.1"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL) as demo:
        try:
            wait_until(lambda: demo.poll() is not None or any(tmp_path.glob("data/runtime/jpserver-*-open.html")))
            server = json.loads(next(tmp_path.glob("data/runtime/jpserver-*.json")).read_text())

            def fetch(path):
                request = Request(server["url"] + path, headers={"Authorization": f"token {server['token']}"})
                return build_opener(ProxyHandler({})).open(request)

            wait_until(lambda: is_listening(server["port"]))  # it writes those files first
            assert "/lab/tree/tour.ipynb" in fetch("").url
            assert json.load(fetch("api/kernelspecs/python3"))["spec"]["argv"][0] == sys.executable
            assert server["root_dir"] == str(tmp_path / "snippbot-nb-demo")
        finally:
            demo.terminate()
