"""config.toml as people edit it, and `snippbot-device configure`."""

import shlex

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from packaging.version import Version

from snippbot_agent.cli import main
from snippbot_agent.config import load_config, update_config
from snippbot_agent.link.routes import login_routes
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_agent.protocol.releases import is_newer
from snippbot_agent.support.gateway import hub_url

FLAT = """\
daemon_host = "192.168.1.100"  # the laptop
daemon_ws_port = 18781
device_name = "my-laptop"
device_token = "device_abc"
device_id = "d1"
hub_pin = "00"
max_concurrent_tasks = 4
heartbeat_interval = 15
auto_update = true
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "config.toml").write_text(FLAT)
    return tmp_path / "config.toml"


def device(file, line, input=None, code=0):
    result = CliRunner().invoke(main, ["--config", str(file), *shlex.split(line)], input, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"[Connection]\n{text}",
        lambda text: text.replace("daemon_ws_port", "Daemon-WS-Port"),
        lambda text: text.replace("18781", '"18781"').replace("= 15", "= 15.0").replace("true", '"True"'),
        lambda text: text.replace('"device_abc"', '" device_abc "').replace("= 4", '= " 4 "'),
        lambda text: f'{text}transport = "Auto"\n[performance]\nheartbeat_interval = 15\n',
    ],
)
def test_the_same_settings_typed_another_way(file, edit):
    plain = load_config(file)
    file.write_bytes(edit(FLAT).encode())
    assert load_config(file) == plain
    update_config(file, daemon_ws_port=1)
    assert load_config(file).daemon_ws_port == 1


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("max_timeout = ", "line 10"),
        ('allowed_path = ["~/a"]', "Did you mean 'allowed_paths'"),
        ('[securty]\nallowed_paths = ["~/a"]', "Did you mean 'security'"),
        ('allowed_paths = "~/a"', "allowed_paths"),
        ('allowed_paths = ["C:\\Users\\pi"]', "single quotes"),
        ("daemon_url = “wss://hub.test”", "curly quote"),
        ("max_timeout = 0", "max_timeout"),
        ("max_timeout = nan", "max_timeout"),
        ('transport = "carrier pigeon"', "transport"),
        ("[performance]\nheartbeat_interval = 5", "twice"),
        ("config_version = 2", "newer agent"),
    ],
)
def test_a_broken_config_gets_one_message_and_is_left_alone(file, line, said):
    file.write_text(broken := FLAT + line + "\n")
    for command in ("start", "configure --host pi", "pair --host 127.0.0.1 --code 123456"):
        (message,) = device(file, command, code=1).splitlines()
        assert said in message and str(file) in message
    assert file.read_text() == broken


def test_names_in_one_string_are_each_blocked(file):
    file.write_text('blocked_env_vars = ["DATABASE_URL, AWS_*", " PGPASS"]')
    assert load_config(file).blocked_env_vars == ["DATABASE_URL", "AWS_*", "PGPASS"]


def test_configure_changes_the_address_and_keeps_the_rest(file):
    assert "straight to 192.168.1.100:18781" in device(file, "configure")
    assert file.read_text() == FLAT
    assert "wss://hub.test/lab/device/ws" in device(file, "configure --url ' HTTPS://hub.test/lab/ '")
    assert "straight to 192.168.1.100:18781" in device(file, "configure --local")
    assert "straight to [fd00::1]:18781" in device(file, "configure --host fd00::1")
    assert "straight to laptop:4000" in device(file, "configure --host laptop:4000")
    assert "straight to laptop:5000" in device(file, "configure --port 5000")
    assert 'daemon_host = "laptop"  # the laptop' in file.read_text()
    assert load_config(file).device_token == "device_abc"


def test_insecure_is_for_one_url(file):
    assert "--insecure" in device(file, "configure --url ws://hub.test", code=1)
    device(file, "configure --url ws://hub.test --insecure")
    assert login_routes(load_config(file), [])[0].url == "ws://hub.test/device/ws"
    assert "--insecure" in device(file, "configure --url ws://other.test", code=1)


def test_headers_go_to_the_tunnel_alone(file):
    device(file, "configure --header x-api-key --header 'X-Site: lab: 2'", "old\n")
    said = device(file, "configure --url hub.test --header X-Api-Key --cf-access-client-id id", "s3cret\nnew\n")
    assert "X-Api-Key" in said and "s3cret" not in said
    assert login_routes(load_config(file), [])[0].headers == {
        "X-Site": "lab: 2",
        "X-Api-Key": "new",
        "CF-Access-Client-Id": "id",
        "CF-Access-Client-Secret": "s3cret",
        "Snippbot-Token": "device_abc",
    }
    device(file, "configure --local")
    assert list(login_routes(load_config(file), [])[0].headers) == ["Snippbot-Token"]
    device(file, "configure --clear-headers --clear-cf-access")
    assert "new" not in file.read_text() and "s3cret" not in file.read_text()


@pytest.mark.parametrize(
    ("flags", "typed", "said"),
    [
        ("--url ftp://hub.test", "", "must look like"),
        ("--url ''", "", "must look like"),
        ("--url wss://me:s3cret@hub.test", "", "Authorization header"),
        ("--url wss://hub.test --local", "", "Choose one"),
        ("--host a,b", "", "one address"),
        ("--header 'Authorization: token s3cret'", "", "--header Authorization"),
        ("--header 'bad name'", "x", "letters"),
        ("--header Snippbot-Token", "x", "itself"),
        ("--header X-Key", "s3cret\u200b", "ASCII"),
        ("--cf-access-client-id id", "\n", "not empty"),
        ("--cf-access-client-id id", "\x16\n", "right-click"),
        ("--cf-access-client-id id --clear-cf-access", "s3cret", "either"),
    ],
)
def test_configure_refuses_and_changes_nothing(file, flags, typed, said):
    message = device(file, f"configure {flags}", typed, code=1)
    assert said in message and "s3cret" not in message
    assert file.read_text() == FLAT


@given(st.lists(st.sampled_from([*"/:@?#[]. %\n", "wss://", "http://", "hub", "80", "::1", "/device/ws", "é"])))
def test_any_url_is_refused_or_comes_out_settled(pieces):
    try:
        url = hub_url("".join(pieces))
    except InvalidInput:
        return
    assert url.scheme in ("ws", "wss") and url.hostname
    assert hub_url(url._replace(path=f"{url.path}/device/ws").geturl())[:2] == url[:2]


versions = st.from_regex(r"\A[01](\.(0|2|10)){0,2}((a|b|rc)[01])?(\.post[01])?(\.dev[01])?\Z")


@given(versions, versions)
def test_versions_are_in_pips_order(first, second):
    assert is_newer(first, second) == (Version(first) > Version(second))
    assert not is_newer(f"9/../{first}", second)
