"""Rich output, of real jobs and of logs that hold whatever a device could put there."""

import base64
import io
import json
from html.parser import HTMLParser

import pytest
from PIL import Image

import snippbot_nb as snb
from snippbot_agent.protocol import log
from snippbot_agent.protocol.lifecycle import JobRecord, Outcome
from snippbot_nb.client.feed import Feed, OutputStore

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(1)>"
FRAME = "application/vnd.snippbot.table+json"


class Page(HTMLParser):
    def __init__(self, value):
        super().__init__()
        self.html = value._repr_mimebundle_()["text/html"]
        self.tags, self.texts, self.images = set(), [], []
        self.feed(self.html)
        assert self.tags <= {"div", "span", "pre", "code", "img", "table", "thead", "tbody", "tr", "th", "td"}
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert {name for name, _ in attributes} <= {"class", "style", "src", "alt"}
        self.images += [dict(attributes)["src"]] if tag == "img" else []

    def handle_data(self, text):
        self.texts += [text.strip()] if text.strip() else []


def recorded(hub, device="pi", *, stdout="", data=None, attachments=(), code=0, error=""):
    """The Result of a job whose log held these."""
    records = [(log.Channel.STDOUT, stdout.encode())]
    records += [(log.Channel.DATA, json.dumps(data).encode())] * (data is not None)
    records += [(log.Channel.ATTACHMENT, log.Attachment(*each).pack()) for each in attachments]
    content = b"".join(log.HEADER.pack(channel, len(payload)) + payload for channel, payload in records)
    record = JobRecord(device, device, device, "probe", 0)
    record.complete(Outcome("error" if code else "success", code, 0.01, error), len(content), 1)
    feed = Feed(device, OutputStore(), wants_log=True)
    feed.update(record, content)
    return snb.Result(snb.Job(hub, feed, record))


def picture(kind):
    Image.new("RGB", (2, 2)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_hub_device_and_fleet(hub):
    assert {"bench-0", "poller", "online, polling", "local"} <= set(Page(hub).texts)
    assert "2 of 2 online" in Page(hub.fleet("tag:local")).texts
    assert "bench-1" in Page(hub.device("bench-1")).texts
    assert hub.home.contact().token not in repr(hub._repr_mimebundle_())


def test_a_closed_connection_still_shows(hub):
    with snb.Hub(hub.connection.endpoint) as other:
        device = other.device("bench-0")
    assert other._repr_mimebundle_() == {"text/plain": repr(other)}
    assert device._repr_mimebundle_() == {"text/plain": "<Device bench-0>"}


def test_only_a_short_code_is_shown(hub):
    short, long = hub.pair(), hub.pair(uses=5, ttl="1d")
    try:
        assert short.command in Page(short).texts
        assert long.code not in repr(long._repr_mimebundle_())
    finally:
        short.close()
        long.close()


def test_a_job_says_how_to_follow_it_and_then_shows_its_output(pi, gate):
    job = pi.start("shell", script=f"{gate.wait}; echo $TOKEN | wc -c", env={"TOKEN": "hunter2"}, label="gated")
    assert "%remote attach gated" in Page(job).text
    gate.open()
    result = job.wait()
    assert Page(job).texts[-1] == Page(result).texts[-1] == "8"
    assert "hunter2" not in Page(result).html


@pytest.mark.parametrize(
    "content",
    [
        {"stdout": MARKUP},
        {"error": MARKUP, "code": 1},
        {"data": MARKUP},
        {"data": {MARKUP: MARKUP}},
        {"data": [{MARKUP: MARKUP}]},
        {"attachments": [(MARKUP, b"")]},
    ],
)
def test_markup_from_a_device_stays_text(hub, content):
    for shown in (recorded(hub, **content), snb.FleetResults(recorded(hub, name, **content) for name in "ab")):
        page = Page(shown)
        assert MARKUP in page.text and not page.images


def test_only_real_png_and_jpeg_are_pictures(hub):
    png, jpeg, svg = picture("PNG"), picture("JPEG"), b"<svg onload='alert(1)'/>"
    kinds = [("image/png", png), ("image/svg+xml", svg), ("text/html", svg), ("image/png", svg), ("image/jpeg", jpeg)]
    page = Page(recorded(hub, attachments=kinds))
    assert [base64.b64decode(source.partition(",")[2]) for source in page.images] == [png, jpeg]
    assert "image/svg+xml" in page.text and "onload" not in page.html


def test_rows_become_a_table_that_says_what_it_leaves_out(hub):
    page = Page(recorded(hub, data=[{"pid": number, "name": "é\ud800"} for number in range(1000)]))
    assert page.texts[2:6] == ["pid", "name", "0", "é?"] and "940 more rows" in page.text


def test_a_frame_is_a_table_unless_it_is_malformed(hub):
    frame = {"columns": ["v"], "index": ["0"], "index_name": "n", "rows": [["1.5"]], "shape": [9000, 1]}
    page = Page(recorded(hub, data="as text", attachments=[(FRAME, json.dumps(frame).encode())]))
    assert page.texts[2:] == ["n", "v", "0", "1.5", "9,000 rows × 1 columns"]
    for bad in (b"[", json.dumps({**frame, "rows": [[]]}).encode()):
        assert "Not shown" in Page(recorded(hub, attachments=[(FRAME, bad)])).text


def test_outputs_fold_only_when_all_of_them_is_equal(hub):
    tail = "same\n" * 5000
    outputs = {"a": f"x\n{tail}", "b": f"y\n{tail}", "c": f"x\n{tail}"}
    page = Page(snb.FleetResults(recorded(hub, name, stdout=stdout) for name, stdout in outputs.items()))
    assert [text for text in page.texts if text in ("a, c", "b")] == ["a, c", "b"]


def test_a_large_fleet_stays_small_and_never_hides_a_failure(hub):
    results = snb.FleetResults(recorded(hub, f"pi-{n}", stdout=f"{n}\n" * 99, code=n == 1999) for n in range(2000))
    page = Page(results)
    assert "pi-1999" in page.texts and "… and 1,940 more devices" in page.texts
    assert len(page.html) < 100_000


def test_many_failures_do_not_hide_the_successes(hub):
    page = Page(
        snb.FleetResults(recorded(hub, f"pi-{n}", error=f"fault {n}" * (n < 200), code=n < 200) for n in range(202))
    )
    assert "pi-200, pi-201" in page.texts
