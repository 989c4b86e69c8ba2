import os
import re
import termios
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import snippbot_nb as snb
from harness import wait_until
from snippbot_agent.protocol.serial import Write, Written, decode_report, encode
from snippbot_agent.support.recording import CAPACITY_BYTES
from snippbot_nb.client import loop
from snippbot_nb.client.endpoint import OwnHub
from snippbot_nb.client.ports.errors import SerialDisconnected, SerialError, SerialOverflow, SerialTimeout


def handles_on(agent, device_file):
    folder = f"/proc/{agent.process.pid}/fd"
    targets = (os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder))
    return sum(target.removesuffix(" (deleted)") == device_file for target in targets)


def recorded(device, meter, text):
    return device.run("read_serial", path=meter.path, offset=0, until=text, wait=60)


def test_a_query_gets_its_reply(device, meter):
    with device.serial(meter.path, baud_rate=9600) as port:
        assert port.write("*IDN?\n") == 6
        assert port.readline() == b"Example,Meter,42\r\n"
        assert port.query("ECHO 5 €") == "5 €"
    assert meter.heard == "*IDN?\nECHO 5 €\n".encode()


def test_every_byte_value_passes_both_ways(port, meter):
    data = bytes(range(256)) * 200
    port.write(data)
    wait_until(lambda: meter.heard == data)
    meter.say(data)
    assert port.read(len(data)) == data


def test_two_cells_open_the_port_once(hub, pi, meter, port):
    assert port.query("ECHO one") == "one"
    # Opening a port sets it up afresh, which would clear this flag.
    marked = termios.tcgetattr(meter.far)
    marked[1] |= termios.ONLCR
    termios.tcsetattr(meter.far, termios.TCSANOW, marked)
    again = pi.serial(meter.device_file)
    again.write("ECHO two\n")
    assert again.readline() == b"two\r\n"
    assert termios.tcgetattr(meter.far)[1] & termios.ONLCR
    assert handles_on(hub.agents["bench-0"], meter.device_file) == 1


def test_settings_change_in_place_and_those_left_out_stay(pi, meter, port):
    port.configure(baud_rate=9600, stop_bits=2, flow_control="rtscts", parity="N")
    assert pi.serial(meter.path).settings["baud_rate"] == 9600
    _, _, control, _, _, speed, _ = termios.tcgetattr(meter.far)
    assert speed == termios.B9600 and control & termios.CSTOPB and control & termios.CRTSCTS
    with pytest.raises(snb.CommandFailed, match="keeps its settings"):
        port.configure(baud_rate=19200, dtr=False)  # a pseudo-terminal has no DTR
    assert termios.tcgetattr(meter.far)[5] == termios.B9600


def test_bytes_between_cells_and_kernels_are_kept_with_times(hub, pi, meter, port):
    before = pd.Timestamp.now("UTC")
    meter.say(b"first\r\n")
    recorded(pi, meter, "first")
    between = pd.Timestamp.now("UTC")
    meter.say(b"second\xff\nunfinished")
    recorded(pi, meter, "unfinished")
    with snb.Hub(OwnHub(hub.home, hub.env)) as new_kernel:
        later = new_kernel.device("bench-0").serial(meter.path)
        assert later.read() == b""
        frame = later.to_frame()
        assert later.rewind().readline() == b"first\r\n"
    assert frame["line"].tolist() == ["first", "second\ufffd", "unfinished"]
    assert before <= frame["time"][0] < frame["time"][1] <= pd.Timestamp.now("UTC") and between <= frame["time"][1]
    assert port.read() == b"first\r\nsecond\xff\nunfinished"


def test_an_empty_recording_has_its_columns(port):
    frame = port.to_frame()
    assert frame.empty and list(frame) == ["time", "line"] and str(frame["time"].dt.tz) == "UTC"


def test_an_overflow_is_reported(pi, meter, port):
    meter.say(b"%063d\n" % 7 * (CAPACITY_BYTES // 64 + 100) + b"end\n")
    assert "overflowed" in recorded(pi, meter, "end\n").stderr
    with pytest.raises(SerialOverflow) as overflow:
        port.read()
    assert overflow.value.dropped_bytes + len(port.read()) == CAPACITY_BYTES + 6404
    with pytest.warns(UserWarning, match="overflowed"):
        assert set(port.to_frame()["line"]) == {"0" * 62 + "7", "end"}


def test_a_pulled_cable(hub, pi, meter, port):
    agent, device_file = hub.agents["bench-0"], meter.device_file
    meter.say(b"last words\npart")
    recorded(pi, meter, "part")
    threads = {thread.id for thread in agent.process.threads()}
    meter.unplug()
    wait_until(lambda: not handles_on(agent, device_file))
    wait_until(lambda: threads - {thread.id for thread in agent.process.threads()}, what="its reader to end")
    assert port.readline() == b"last words\n"
    for call in (port.readline, lambda: port.write("x")):
        with pytest.raises(SerialDisconnected, match="disconnected"):
            call()
    assert port.read() == b"part"
    with pytest.raises(SerialDisconnected, match="disconnected"):
        port.read()

    meter.plug_in()
    assert port.configure().query("ECHO back") == "back"
    assert port.to_frame()["line"].tolist() == ["last words", "partback"]


def test_expect_sees_a_prompt_with_no_newline(port, meter):
    meter.say("Temp\xe9rature 21.5\r\nlog".encode())
    assert port.expect(re.compile(r"\w+ture [\d.]+\r")) == "Température 21.5\r"
    meter.say(b"in: $ (a+b)")
    assert port.expect("login: ") == "\nlogin: "
    assert port.expect(b"(a+b)") == b"$ (a+b)"


def test_the_timeout_covers_the_whole_call_and_shows_what_came(port, meter):
    stop = threading.Event()

    def chatter():
        while not stop.wait(0.02):
            meter.say(b".")

    meter.say(b"> booting")
    port.expect("> ")
    wait_until(lambda: "booting" in port.to_frame()["line"][0])
    (thread := threading.Thread(target=chatter)).start()
    try:
        with pytest.raises(SerialTimeout, match=r"did not send 'ready' within 0.3 s. It sent b'booting") as timeout:
            port.expect("ready", timeout=0.3)
    finally:
        stop.set()
        thread.join()
    assert port.read().startswith(timeout.value.received)


def test_each_reader_has_its_own_cursor(pi, meter, port):
    other = pi.serial(meter.path)
    meter.say(b"a\nb\n")
    assert [port.readline(), port.readline(), other.readline(), other.readline()] == [b"a\n", b"b\n"] * 2


def test_a_query_passes_over_stale_lines(pi, meter, port):
    meter.say(b"banner\n")
    recorded(pi, meter, "banner\n")
    assert port.query("ECHO fresh") == "fresh"


def test_lines_may_end_in_a_carriage_return(pi, meter, port):
    old_style = pi.serial(meter.path, newline="\r")
    meter.say(b"1\r2\r")
    assert [old_style.readline(), old_style.readline()] == [b"1\r", b"2\r"]
    assert old_style.to_frame()["line"].tolist() == ["1", "2"]


def test_reads_and_writes_add_nothing_to_history(hub, port):
    port.query("ECHO warm")
    jobs = len(hub.history("bench-0", limit=10_000))
    assert [port.query(f"ECHO {n}") for n in range(20)] == [str(n) for n in range(20)]
    assert len(hub.history("bench-0", limit=10_000)) == jobs


def test_closing_frees_the_port_and_keeps_the_recording(hub, pi, meter, port):
    port.query("ECHO kept")
    port.close()
    assert not handles_on(hub.agents["bench-0"], meter.device_file)
    assert port.to_frame()["line"].tolist() == ["kept"]
    wait_until(lambda: set(hub.history("bench-0").query("command == 'stream_serial'")["state"]) == {"completed"}, 30)
    with pytest.raises(SerialDisconnected, match="was closed"):
        port.write("x")
    with pi.serial(meter.path) as reopened:
        port.close()
        assert reopened.query("ECHO still open") == "still open"


def test_a_write_that_is_held_up_fails(port, meter):
    meter.stop_listening()
    port.configure(baud_rate=4_000_000)
    with pytest.raises(SerialError, match="stopped taking data"):
        port.write(bytes(1_000_000))


def test_a_write_happens_once_and_never_late(pi, meter, port):
    async def send(pipe, write):
        await pipe.send(encode(write))
        while not isinstance(report := decode_report(await pipe.receive()), Written):
            pass
        pipe.close()
        return report.error

    def on_a_new_stream(write):
        job = pi.start("stream_serial", recording=port.recording_id, offset=0, writer="one", pipe=True)
        return loop.run(send(job.pipe, write))

    assert [on_a_new_stream(Write(0, b"once\n", start_by=1e9)) for _ in range(2)] == ["", ""]
    assert "too late" in on_a_new_stream(Write(1, b"late\n", start_by=0))
    port.query("ECHO end")
    assert meter.heard == b"once\nECHO end\n"


def test_a_close_wakes_a_reader_that_waits(port):
    port.query("ECHO up")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(port.readline, 60)
        port.close()
        assert isinstance(reading.exception(), SerialDisconnected)


def test_the_plain_commands(pi, meter):
    with pytest.raises(snb.CommandFailed, match="is not open"):
        pi.run("read_serial", path="A12345")
    assert pi.run("open_serial", path=f" {meter.path} ").data["settings"]["baud_rate"] == 115200
    assert meter.device_file in pi.list_serial_ports().query("open")["path"].tolist()
    for word in ("one", "two"):
        pi.run("write_serial", path=meter.path, data=f"ECHO {word}\n", newline="crlf")
        reply = pi.run("read_serial", path=meter.path, wait=60)
        assert reply.stdout == f"{word}\r\n"
    assert meter.heard == b"ECHO one\r\nECHO two\r\n" and reply.data == {"next_offset": 10, "dropped_bytes": 0}
    missed = pi.run("read_serial", path=meter.path, until="never", wait=0, check=False)
    assert missed.stdout == "two\r\n" and "did not arrive" in missed.error
    pi.run("close_serial", path=meter.path)


def test_what_is_not_a_serial_device_is_refused(pi, tmp_path):
    (tmp_path / "file").write_text("secret")
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "ttyUSB0").symlink_to(tmp_path / "file")
    for path in (tmp_path / "file", tmp_path / "fifo", tmp_path / "ttyUSB0", tmp_path, "/dev/null"):
        with pytest.raises(snb.CommandFailed, match="is not a serial device"):
            pi.serial(path)
    for name in (str(tmp_path / "absent"), "loop://"):
        with pytest.raises(snb.CommandFailed, match="has no serial port"):
            pi.serial(name)


def test_a_port_that_another_program_holds(hub, meter, port):
    with pytest.raises(snb.CommandFailed, match="Another program has"):
        hub.device("bench-1").serial(meter.path)


def test_bad_arguments(pi, meter, port):
    for call in (lambda: port.write(5), lambda: port.read(-1), lambda: port.expect(""), lambda: port.configure(baud=1)):
        with pytest.raises(snb.InvalidInput):
            call()
    with pytest.raises(snb.InvalidInput, match="baud_rate"):
        pi.serial(meter.path, 0)
    assert not meter.heard
