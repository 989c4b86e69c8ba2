"""One agent behind a relay, which sees USB adapters in a stand-in list and has none of root's powers over files."""

import grp
import json
import os
import pwd
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import snippbot_nb as snb
from harness import require_program, wait_until
from harness.instrument import Instrument
from harness.relay import Relay, listen_port
from snippbot_nb.client.ports.errors import SerialDisconnected

# No USB hardware can be counted on, so pyserial's scan is replaced by a file.
STAND_IN_SCAN = """
import json, os
from serial.tools import list_ports, list_ports_common

def comports():
    for path, serial_number in json.load(open(os.path.expanduser("~/usb.json"))):
        port = list_ports_common.ListPortInfo(path)
        port.manufacturer, port.serial_number, port.vid, port.pid = "FTDI", serial_number, 0x0403, 0x6001
        yield port

list_ports.comports = comports
"""


@pytest.fixture(scope="module")
def rig():
    with snb.testing.local_fleet(0) as hub:
        agent = hub.new_agent("far", env={"PYTHONPATH": str(hub.folder / "far")})
        (agent.home / "sitecustomize.py").write_text(STAND_IN_SCAN)
        (agent.home / "usb.json").write_text("[]")
        if os.geteuid() == 0:
            wrapper = agent.home / "python"
            drop = f"{require_program('setpriv')} --bounding-set -dac_override --inh-caps -dac_override"
            wrapper.write_text(f'#!/bin/sh\nexec {drop} "{sys.executable}" "$@"\n')
            wrapper.chmod(0o755)
            agent.python = str(wrapper)
        invitation = hub.pair()
        with Relay(listen_port(hub)) as relay:
            agent.pair(invitation.code, f"127.0.0.1:{relay.port}")
            agent.start()
            hub.wait_online(agent)
            yield hub.device("far"), agent, relay


def plug(agent, *adapters):
    (agent.home / "usb.json").write_text(json.dumps(adapters))


def test_ports_are_listed_and_the_hub_keeps_the_list(rig):
    far, agent, _ = rig
    plug(agent)
    columns = list(far.list_serial_ports())
    plug(agent, ("/dev/ttyUSB7", "A50285BI"))
    ports = far.list_serial_ports()
    assert list(ports) == columns
    row = {"path": "/dev/ttyUSB7", "manufacturer": "FTDI", "serial_number": "A50285BI"}
    row |= {"vendor_id": "0403", "product_id": "6001"}
    assert ports[list(row)].to_dict("records") == [row]
    assert row.items() <= far.refresh()[0].facts["serial_ports"][0].items()
    assert far.hub.fleet("all").list_serial_ports()["device"].tolist() == ["far"]


def test_a_serial_number_follows_its_board_and_no_other(rig, meter, tmp_path):
    far, agent, _ = rig
    plug(agent, (meter.device_file, "A50285BI"), ("/dev/ttyUSB8", "TWIN"), ("/dev/ttyUSB9", "TWIN"))
    with pytest.raises(snb.CommandFailed, match="ttyUSB8 and /dev/ttyUSB9"):
        far.serial("TWIN")
    with far.serial("a50285bi", 9600) as port:
        assert port.query("ECHO before") == "before"
        meter.unplug()
        with pytest.raises(SerialDisconnected):
            port.readline(timeout=60)
        with Instrument(tmp_path / "other") as other:
            plug(agent, (other.device_file, "OTHER"))
            with far.serial(other.device_file), pytest.raises(SerialDisconnected):
                port.write("meant for the meter")
            meter.plug_in()
            plug(agent, (meter.device_file, "A50285BI"))
            assert port.configure().query("ECHO after") == "after"
        assert port.to_frame()["line"].tolist() == ["before", "after"] and port.settings["baud_rate"] == 9600


def test_no_permission_names_the_user_the_group_and_the_fix(rig, meter):
    group = grp.getgrgid(os.stat(meter.device_file).st_gid).gr_name
    user = pwd.getpwuid(os.geteuid()).pw_name
    os.chmod(meter.device_file, 0o060)
    with pytest.raises(snb.CommandFailed, match=f"The user {user} may not open .* group is {group}. Run `sudo "):
        rig[0].serial(meter.path)


def test_a_cut_link_loses_and_repeats_nothing(rig, meter):
    far, _, relay = rig
    with far.serial(meter.path) as port, ThreadPoolExecutor() as pool:
        port.query("ECHO up")
        with relay.down():
            reading = pool.submit(port.readline, 60)
            meter.say(b"while away\n")
            wait_until(lambda: not far.online)
        assert reading.result() == b"while away\n"

        # The write is under way when the link goes, so it is sent again.
        meter.stop_listening()
        port.configure(baud_rate=300)
        data = bytes(range(32, 132)) * 1000
        writing = pool.submit(port.write, data)
        heard = os.read(meter.near, 1)
        while len(heard) < len(data):
            heard += os.read(meter.near, 1000)
            if len(heard) in range(20_000, 21_000):
                relay.cut()
        writing.result()
        port.write(b"!")
        assert heard + os.read(meter.near, 1000) == data + b"!"


def test_a_restarted_agent_does_not_reopen_the_port_unasked(rig, meter):
    far, agent, _ = rig
    port = far.serial(meter.path, 57600)
    port.query("ECHO old")
    agent.stop()
    with pytest.raises(snb.DeviceOffline):
        port.write("ECHO never\n")
    agent.start()
    far.hub.wait_online(agent)
    with pytest.raises(SerialDisconnected, match="agent restarted"):
        port.write("ECHO never\n")
    with pytest.warns(UserWarning, match="Only what had reached"):
        assert port.to_frame()["line"].tolist() == ["old"]
    with port.configure():
        assert port.query("ECHO new") == "new" and port.settings["baud_rate"] == 57600
    assert b"never" not in meter.heard
