import io
import random

import pytest
from PIL import Image

import snippbot_nb as snb
from harness import wait_until
from harness.display import Display
from snippbot_agent.capture import screen
from snippbot_agent.protocol.errors import CommandError


@pytest.fixture
def noise(display):
    image = Image.frombytes("RGB", display.size, random.Random(1).randbytes(320 * 200 * 3))
    display.show(image)
    return image


def test_a_screenshot_has_the_exact_pixels(desk, noise):
    shot = desk.screenshot()
    assert shot.size == (320, 200) and shot.tobytes() == noise.tobytes() and shot._repr_png_()
    assert desk.screenshot(monitor=1, region=(10, 20, 30, 40)).tobytes() == noise.crop((10, 20, 40, 60)).tobytes()


def test_scale_and_format(desk, display):
    display.show(Image.new("RGB", display.size, (200, 100, 50)))
    assert desk.screenshot(scale=0.25).getcolors() == [(80 * 50, (200, 100, 50))]
    assert desk.screenshot(scale=1e-9).size == (1, 1)
    assert desk.screenshot(format="jpeg").format == "JPEG"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"monitor": 2}, "no monitor 2: the device has 1"),
        ({"region": [300, 0, 21, 10]}, "320 by 200"),
        ({"region": [0, 0, 0, 10]}, "320 by 200"),
        ({"region": [-1, 0, 5, 5]}, "320 by 200"),
        ({"display": "127.0.0.1:0"}, "own X displays"),
    ],
)
def test_bad_arguments(desk, noise, options, reason):
    with pytest.raises(snb.CommandFailed, match=reason):
        desk.screenshot(**options)


def test_a_black_screen_is_no_success_but_a_black_part_of_one_is(desk, display):
    image = Image.new("RGB", display.size)
    display.show(image)
    for options in ({}, {"region": [0, 0, 5, 5]}):
        with pytest.raises(snb.CommandFailed, match="all black"):
            desk.screenshot(**options)
    assert not desk.screenshot(allow_black=True).getbbox()
    image.putpixel((319, 199), (0, 0, 1))
    display.show(image)
    assert desk.screenshot().getbbox() == (319, 199, 320, 200)
    assert not desk.screenshot(region=[0, 0, 5, 5]).getbbox()


def test_no_display_and_wayland_are_checked_on_each_call(fleet, kiosk, display, noise):
    with pytest.raises(snb.CommandFailed, match=r"has no DISPLAY\. Pass display=':"):
        kiosk.screenshot()
    (compositor := fleet.agents["kiosk"].home / "wayland-0").touch()
    with pytest.raises(snb.CommandFailed, match="runs Wayland"):
        kiosk.screenshot()
    compositor.unlink()
    assert kiosk.screenshot(display=display.name).tobytes() == noise.tobytes()
    assert list(fleet.fleet("all").screenshot(check=False)) == ["desk"]


@pytest.mark.parametrize(("name", "value"), [("WAYLAND_DISPLAY", "wayland-1"), ("XDG_SESSION_TYPE", "wayland")])
def test_the_x_server_of_a_wayland_desktop_is_not_trusted(monkeypatch, display, noise, name, value):
    monkeypatch.setenv("DISPLAY", display.name)
    monkeypatch.setenv(name, value)
    with pytest.raises(CommandError, match="runs Wayland"):
        screen.grab("", 0, None, allow_black=True)


def test_an_x_server_that_has_ended(desk):
    with Display() as second:
        desk.screenshot(display=second.name, allow_black=True)
    with pytest.raises(snb.CommandFailed, match=f"Cannot read the screen {second.name}"):
        desk.screenshot(display=second.name)


def test_an_x_server_that_hangs_holds_nothing_up(fleet, desk, display, noise):
    with display.frozen():
        assert desk.run("screenshot", timeout=0.3, check=False).status == "timeout"
    assert desk.screenshot().tobytes() == noise.tobytes()
    assert not any("PIL" in part.path for part in fleet.agents["desk"].process.memory_maps())


def colour_of(view):
    return view.frame and tuple(round(part / 255) for part in Image.open(io.BytesIO(view.frame)).getpixel((5, 5)))


def test_a_live_view_sends_only_changes_and_stops_when_closed(fleet, desk, display):
    display.show(Image.new("RGB", display.size, "red"))
    view, frames = desk.watch_screen(fps=30), []
    view.changed = lambda: frames.append(colour_of(view))
    view._handle_custom_msg({"showing": "a page"}, [])
    wait_until(lambda: colour_of(view) == (1, 0, 0))
    for _ in range(20):  # it looks several times meanwhile
        desk.screenshot()
    assert len(frames) == 1
    display.show(Image.new("RGB", display.size))
    wait_until(lambda: "all black" in view.note and not view.frame)
    display.show(Image.new("RGB", display.size, "blue"))
    wait_until(lambda: colour_of(view) == (0, 0, 1) and not view.note)

    desk.block()  # cuts its link
    wait_until(lambda: view.state == "away")
    display.show(Image.new("RGB", display.size, "lime"))
    desk.unblock()
    wait_until(lambda: colour_of(view) == (0, 1, 0) and view.state == "live")
    view.close()
    wait_until(lambda: set(fleet.history("desk").query("command == 'watch_screen'")["state"]) == {"completed"})
    assert len(fleet.agents["desk"].process.children()) <= 1  # the reader that screenshots share may linger


def test_a_live_view_says_why_it_cannot_run(desk, kiosk):
    with pytest.raises(snb.CommandUnavailable, match=r"display\.remote_view"):
        kiosk.watch_screen()
    with pytest.raises(snb.InvalidInput, match="fps"):
        desk.watch_screen(fps=1000)
    view = desk.watch_screen(monitor=7)
    view._handle_custom_msg({"showing": "a page"}, [])
    wait_until(lambda: view.state == "stopped" and "no monitor 7" in view.note)
    view.close()
