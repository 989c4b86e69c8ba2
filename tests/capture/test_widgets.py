"""The serial console and the screen view, in JupyterLab."""

import io

import pytest
from PIL import Image

from harness import wait_until
from harness.instrument import Instrument
from harness.jupyter import expect


@pytest.fixture(scope="module")
def meter(tmp_path_factory):
    with Instrument(tmp_path_factory.mktemp("console") / "meter") as instrument:
        yield instrument


@pytest.fixture(scope="module")
def notebook(lab, fleet, meter):
    cells = [
        "import snippbot_nb as snb, time\ndesk = snb.connect().device('desk')",
        f"port = desk.serial({meter.path!r})\nport.query('ECHO earlier')\nport.console()",
        "view = desk.watch_screen(fps=30)\nview",
        "time.sleep(600)",
    ]
    with lab.open(cells, hub=fleet) as opened:
        opened.run(0)
        yield opened


def streams(fleet, command):
    return int((fleet.history("desk").query(f"command == '{command}'")["state"] != "completed").sum())


def colour_of(picture):
    return tuple(round(part / 255) for part in Image.open(io.BytesIO(picture.screenshot())).getpixel((9, 9))[:3])


def test_the_console(lab, notebook, meter):
    output = notebook.run(1)
    received, line = output.get_by_label("Received"), output.get_by_label("Line to send")
    expect(received).to_have_text("earlier")
    line.fill("ECHO <img src=x onerror=alert(1)>")
    line.press("Enter")
    expect(received).to_contain_text("<img src=x onerror=alert(1)>")
    expect(output.locator("img")).to_have_count(0)
    output.get_by_label("Line ending").select_option("CRLF")
    line.press("ArrowUp")
    line.press("Enter")
    wait_until(lambda: meter.heard.endswith(b"alert(1)>\nECHO <img src=x onerror=alert(1)>\r\n"))

    meter.say(b"".join(b"\x1b[32m%d\x1b[0m\r\n" % number for number in range(20_000)) + b"$ ")
    expect(received).to_contain_text("19998\n19999\n$")
    assert received.evaluate("text => text.scrollHeight - text.scrollTop - text.clientHeight") < 2
    assert notebook.evaluate("print(port.readline())") == "b'<img src=x onerror=alert(1)>\\r\\n'\n"
    meter.unplug()
    expect(output.get_by_role("alert")).to_contain_text("disconnected")
    expect(output.get_by_role("status")).to_have_text("Not open")
    assert lab.outside_requests == []


def test_the_screen_view(fleet, notebook, display):
    display.show(Image.new("RGB", display.size, "red"))
    output = notebook.run(2)
    picture = output.locator(".snb-live img")
    wait_until(lambda: colour_of(picture) == (1, 0, 0))
    expect(output.locator("img:visible")).to_have_count(1)

    notebook.start(3)  # a running cell does not hold it up
    display.show(Image.new("RGB", display.size, "blue"))
    wait_until(lambda: colour_of(picture) == (0, 0, 1))
    expect(notebook.cell(3).locator(".jp-InputPrompt")).to_have_text("[*]:")
    wait_until(lambda: notebook.interrupt() or notebook.output(3).get_by_text("KeyboardInterrupt").count())

    output.get_by_role("button", name="Pause").click()
    wait_until(lambda: not streams(fleet, "watch_screen"))
    output.get_by_role("button", name="Resume").click()
    expect(output.get_by_role("status")).to_have_text("Live")

    output = notebook.run(2)  # the first view's output is gone, so it stops
    expect(output.get_by_role("status")).to_have_text("Live")
    wait_until(lambda: streams(fleet, "watch_screen") == 1)
    notebook.evaluate("view.close()")
    wait_until(lambda: not streams(fleet, "watch_screen"))
    wait_until(lambda: "data:image/jpeg" in notebook.content().cells[2].outputs[-1].data["text/html"])
    expect(output.locator("img[src^='data:']")).to_be_visible()
