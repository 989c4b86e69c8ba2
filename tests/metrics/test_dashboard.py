import base64
import io
import re
import time

import numpy as np
import pytest
from PIL import Image

import snippbot_nb as snb
from harness import wait_until
from harness.beats import BeatSender
from harness.jupyter import expect
from snippbot_agent.protocol.messages import Beat
from snippbot_agent.protocol.metrics import QueryMetrics
from snippbot_nb.widgets.dashboard_grid import Grid
from snippbot_nb.widgets.dashboard_picture import picture


def test_only_new_points_go_to_the_page(patient_hub):
    now = int(time.time()) - 100
    grid, query = Grid(["cpu_percent"], ["sparing"], 60, now), QueryMetrics("sparing", every=1, columns=["cpu_percent"])

    def sent():
        return np.frombuffer(grid.fill(patient_hub.connection.call_raw(query))).reshape(-1, 2).tolist()

    with BeatSender(patient_hub, "sparing") as sender:
        sender.fill_in([Beat(now - ago, {"cpu_percent": ago}) for ago in (0, 1, 500)])
        assert (sent(), sent()) == ([[59, 1], [60, 0]], [])
        sender.fill_in([Beat(now + 2, {"cpu_percent": 9}), Beat(now - 30, {"cpu_percent": 8})])
        grid.move_to(now + 2)
        assert sent() == [[28, 8], [60, 9]]


@pytest.mark.parametrize("value", [np.nan, 0, -5, 1e308, 1e-320, 1e15 + 1])
def test_any_value_can_be_drawn(value):
    grid = Grid(["probe"], [f"{'long-name' * 6}-{number}" for number in range(30)], 60, time.time())
    grid.values[0, :2, 5:9] = value
    grid.values[0, 0, 30] = -value
    assert Image.open(io.BytesIO(picture(grid))).width == 1800


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": "nobody"}, "No device matches"), ({"columns": "cpu"}, "no figure"), ({"since": 1}, "10 seconds")],
)
def test_a_wrong_argument_raises_at_once(hub, options, message):
    with pytest.raises(snb.SnippbotError, match=message):
        hub.dashboard(**options)


def test_the_dashboard_in_jupyterlab(lab, hub):
    cells = ["import snippbot_nb as snb\nboard = snb.connect().dashboard('tag:local', since='1min')\nboard"]
    with lab.open(cells, hub=hub) as notebook:
        output = notebook.run(0)
        cpu, tip = output.locator("[data-figure=cpu_percent]"), output.locator(".snb-chart-tip:visible")

        def points():
            return int(cpu.get_attribute("data-points") or 0)

        def drawn():
            return cpu.locator("canvas").evaluate("canvas => canvas.toDataURL()")

        def hover_over_the_newest():
            box = cpu.locator(".u-over").bounding_box()
            lab.page.mouse.move(box["x"] + box["width"] - 6, box["y"] + 40, steps=2)
            return box

        wait_until(lambda: points() >= 4)
        before = drawn()
        wait_until(lambda: drawn() != before)
        expect(output.locator("img")).to_be_hidden()

        wait_until(lambda: hover_over_the_newest() and tip.count())
        expect(tip).to_contain_text(re.compile(r"bench-1[\d.]+%"))
        output.get_by_role("button", name="bench-0").click()
        expect(output.get_by_role("button", name="bench-1")).to_have_attribute("aria-pressed", "false")
        wait_until(lambda: hover_over_the_newest() and tip.count())
        expect(tip).not_to_contain_text("bench-1")

        box = hover_over_the_newest()
        lab.page.mouse.down()
        lab.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 40, steps=3)
        lab.page.mouse.up()
        output.get_by_role("button", name="Reset zoom").click()

        output.get_by_role("button", name="Latency").click()
        expect(output.locator("[data-figure=latency_ms]")).to_contain_text(re.compile(r"bench-0 +[\d.]+ ms"))
        output.get_by_role("button", name="Memory", exact=True).click()
        expect(output.locator("[data-figure=memory_percent]")).to_have_count(0)
        output.get_by_label("How far back").select_option(label="Last 1 h")
        wait_until(lambda: notebook.evaluate("print(board._grid.step_s)") == "10\n")

        assert notebook.evaluate("stream = board._stream; print(stream.done()); board.close()") == "False\n"
        wait_until(lambda: notebook.evaluate("print(stream.done())") == "True\n")
        expect(output.locator("img")).to_be_visible()
        saved = notebook.save()

    with lab.open(saved, kernel=False) as notebook:
        image = notebook.output(0).get_by_alt_text(re.compile("Charts of CPU.*Latency"))
        expect(image).to_be_visible()
        png = base64.b64decode(image.get_attribute("src").partition(",")[2])
        assert len(Image.open(io.BytesIO(png)).getcolors()) > 5
    assert lab.outside_requests == []
