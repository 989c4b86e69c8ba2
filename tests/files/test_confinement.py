import pytest

import snippbot_nb as snb
from harness.trees import describe_tree, make_tree


@pytest.fixture
def every_command(tmp_path):
    make_tree(tmp_path, {"upload": b"new"})
    return lambda device, path: [
        lambda: device.read_file(path),
        lambda: device.write_file(path, "new"),
        lambda: device.list_directory(path.rpartition("/")[0]),
        lambda: device.put(tmp_path / "upload", path),
        lambda: device.get(path, tmp_path / "download"),
        lambda: device.open(path),
        lambda: device.open(path, "wb"),
    ]


@pytest.fixture(scope="module")
def neighbour(hub):
    """A folder whose name starts like that of bench-0's home."""
    return make_tree(hub.folder / "bench-0-other", {"file": b"old"})


@pytest.mark.parametrize(
    "path", ["{other}/file", "~/../bench-0-other/file", "{there}/out/file", "{there}/loop/../out/file"]
)
def test_a_path_that_leaves_the_home_folder_is_refused(pi, there, neighbour, every_command, path):
    (there / "out").symlink_to(neighbour)
    (there / "loop").symlink_to("loop")
    for call in every_command(pi, path.format(other=neighbour, there=there)):
        with pytest.raises(snb.CommandFailed, match=r"outside the folders .* `allowed_paths`|loop of links"):
            call()
    assert [path.read_text() for path in neighbour.iterdir()] == ["old"]


def test_a_file_put_into_a_folder_does_not_follow_a_link_out(pi, there, neighbour, tmp_path):
    (there / "file").symlink_to(neighbour / "file")
    with pytest.raises(snb.CommandFailed, match="outside the folders"):
        pi.put(make_tree(tmp_path, {"file": b"new"}) / "file", there)


def test_the_agents_own_folder_is_out_of_reach(hub, there, every_command, tmp_path):
    device, agent = hub.device("bench-1"), hub.agents["bench-1"]
    before = agent.paths.config.read_bytes()
    for call in every_command(device, "~/.snippbot-device/config.toml"):
        with pytest.raises(snb.CommandFailed, match="agent's own folder"):
            call()
    with pytest.raises(snb.CommandFailed, match="agent's own folder"):
        device.put(make_tree(tmp_path / "home", {".snippbot-device/config.toml": b""}), "~")
    assert agent.paths.config.read_bytes() == before
    assert (
        ".snippbot-device (the agent's own folder)"
        in device.get("~", tmp_path / "backup", exclude="[!.]*").data["left_out"]
    )
    assert not any(".snippbot-device" in name for name in describe_tree(tmp_path / "backup"))


def test_the_config_sets_the_folders_and_the_capabilities(own_hub, tmp_path):
    allowed = make_tree(tmp_path / "allowed", {"file": b"data"})
    (tmp_path / "alias").symlink_to(allowed)
    config = {"allowed_paths": [f" {tmp_path}/alias/ ", "", "/proc/self"], "capabilities": ["filesystem.read"]}
    own_hub.add_agents(["reader"], config=config)
    reader = own_hub.device("reader")
    assert reader.read_file(allowed / "file") == reader.open(allowed / "file", "r").read() == "data"
    assert "Pid:" in reader.read_file("/proc/self/status")
    with pytest.raises(snb.CommandFailed, match="outside the folders"):
        reader.list_directory("~")
    for call in (lambda: reader.put(allowed), lambda: reader.get(allowed, tmp_path), lambda: reader.open("x", "w")):
        with pytest.raises(snb.CommandUnavailable, match=r"filesystem\.(transfer|write)"):
            call()


def test_a_device_that_refuses_fails_alone_in_a_large_fleet(own_hub, tmp_path, monkeypatch):
    monkeypatch.setattr("snippbot_nb.client.files.transfer.DEVICES_AT_ONCE", 1)
    own_hub.add_agents(["closed"], config={"capabilities": ["filesystem"]})
    own_hub.add_agents(["open"])
    results = own_hub.fleet("all").put(make_tree(tmp_path, {"file": b""}), "copy", check=False)
    assert results["open"].ok
    assert "With the shell off, writing files needs `allowed_paths`" in results["closed"].error
