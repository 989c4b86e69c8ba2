import json

import pytest

import snippbot_nb as snb
from harness import wait_until
from harness.instrument import Instrument
from harness.processes import alive


@pytest.fixture(autouse=True)
def engine(home):
    (state := home / "docker.json").write_text(json.dumps({"web": "running", "db": "exited"}))
    return state


def test_list_start_and_stop(desk):
    listed = desk.docker_list()
    assert listed[["name", "image", "state", "command"]].values.tolist() == [
        ["web", "nginx", "running", "nginx -g 'daemon off;'"],
        ["db", "nginx", "exited", "nginx -g 'daemon off;'"],
    ]
    desk.docker_stop(" web ", grace=0)
    assert (none := desk.docker_list(all=False)).empty and list(none) == list(listed)
    desk.docker_start("db")
    assert desk.docker_list(all=False)["name"].tolist() == ["db"]


def test_logs(desk):
    result = desk.docker_logs("web", tail=2, since="10m")
    assert (result.stdout, result.stderr) == ("two\nthree\n", "warning\n")
    assert desk.docker_logs("web", tail=0).stdout == ""
    assert desk.docker_logs("web", timestamps=True).stdout.startswith("2026-")


def test_exec(desk):
    script = 'echo "$GAIN" $PWD\r\ncat\r\nexit 3\r\n'
    result = desk.docker_exec("web", script, cwd="/", env={"GAIN": "a b; echo x"}, stdin=b"in", check=False)
    assert (result.stdout, result.exit_code) == ("a b; echo x /\nin", 3)
    with pytest.raises(snb.CommandFailed, match="value of one line"):
        desk.docker_exec("web", "true", env={"A": "1\nB=2"})


def test_a_cancel_reaches_into_the_container(desk):
    job = desk.start("docker_exec", container="web", script="sleep 600 & echo $!; wait")
    pid = int(next(job.stream()))
    assert alive(pid)
    job.cancel()
    wait_until(lambda: not alive(pid))


def test_failures_name_their_cause(desk, engine):
    with pytest.raises(snb.CommandFailed, match="No such container: gone"):
        desk.docker_start("gone")
    with pytest.raises(snb.CommandFailed, match="not a container's name"):
        desk.docker_exec("--privileged", "true")
    engine.unlink()
    with pytest.raises(snb.CommandFailed, match="Start Docker on the device"):
        desk.docker_list()


def test_what_amounts_to_a_shell_goes_off_with_it(kiosk, tmp_path):
    with pytest.raises(snb.CommandUnavailable, match=r"execution\.docker"):
        kiosk.docker_list()
    with Instrument(tmp_path / "terminal") as terminal, pytest.raises(snb.CommandFailed, match="pseudo-terminal"):
        kiosk.serial(terminal.path)
