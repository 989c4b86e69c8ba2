import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snippbot_nb.client.reprs import markup
from snippbot_nb.client.reprs.screen import LINE_BYTES, Line, Screen

BITS = [
    b"a",
    b"bc",
    b"\n",
    b"\r",
    b"\r\n",
    "€".encode(),
    b"\xff",
    b"\x1b[31m",
    b"\x1b[A",
    b"\x08",
    b"<b>",
    b"\x1b]0;x\x07",
]
outputs = st.lists(st.sampled_from(BITS)).map(b"".join)


def shown(*writes, height=50, ended=True):
    screen = Screen(height)
    for data in writes:
        screen.write(1, data)
    return [line.text for line in screen.tail(height, 10**6, ended=ended)]


@pytest.mark.parametrize(
    ("data", "lines"),
    [
        (b"a\r\nb\r\n", ["a", "b"]),
        (b"10%\r50%\r", ["50%"]),
        (b"\n\nx", ["", "", "x"]),
        (b"spin |\x08/\x08-", ["spin -"]),
        (b"one 1\ntwo 1\n\x1b[2Aone 2\ntwo 2\n", ["one 2", "two 2"]),
        (b"\x1b]52;c;aGk=\x07\x1b[6n\x1b[?25l\x1b[1mbold\x00", ["\x1b[1mbold"]),
        (b"a\xffb", ["a\ufffdb"]),
    ],
)
def test_output_reads_as_on_a_terminal(data, lines):
    assert shown(data) == lines


def test_half_a_character_waits_until_the_job_ends():
    assert shown(b"x\xe2\x82", ended=False) == ["x"]
    assert shown(b"x\xe2\x82", ended=True) == ["x\ufffd"]


def test_the_two_streams_never_share_a_line():
    screen = Screen(10)
    for channel, data in [(1, b"wor"), (2, b"oops\n"), (1, b"king\n")]:
        screen.write(channel, data)
    assert screen.tail(10, 100, ended=True) == [Line("oops", stderr=True), Line("working")]


def test_only_the_ending_is_kept_and_the_rest_is_counted():
    screen = Screen(3)
    screen.write(1, b"".join(b"%d\n" % number for number in range(10_000)) + b"x" * 10**6 + b"end")
    *lines, last = screen.tail(3, 10**6, ended=True)
    assert (len(screen), [line.text for line in lines]) == (10_001, ["9998", "9999"])
    assert last.text == "…" + "x" * (LINE_BYTES - 3) + "end"


@given(outputs, st.integers(1, 5))
def test_where_output_is_cut_makes_no_difference(data, size):
    assert shown(*(data[at : at + size] for at in range(0, len(data), size))) == shown(data)


@given(st.one_of(outputs, st.binary()))
def test_output_becomes_text_and_coloured_spans_only(data):
    tags, text = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), text.append
    lines = shown(data)
    parser.feed(markup.terminal([Line(line) for line in lines]))
    parser.close()
    assert set(tags) <= {"span"}
    assert "".join(text) == re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(lines))
    assert "\x1b" not in "".join(text)
