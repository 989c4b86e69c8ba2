import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from snippbot_agent.protocol.log import HEADER, Channel
from snippbot_agent.support.studio import guard
from snippbot_agent.support.studio.excerpt import VALUE_BYTES, Excerpt
from snippbot_agent.support.studio.results import sheet_of

RECORDS = st.lists(st.tuples(st.sampled_from([*Channel, 99]), st.binary(min_size=1, max_size=12)), max_size=12)


def log_of(records):
    return b"".join(HEADER.pack(channel, len(data)) + data for channel, data in records)


def excerpt_of(log, start=0, end=None, *, block=2**20, ended=True, **sizes):
    async def read(offset):
        return log[offset : offset + block]

    excerpt = Excerpt(start, **{"tail_bytes": 1000, **sizes})
    asyncio.run(excerpt.read(read, len(log) if end is None else end, ended=ended))
    return excerpt


@given(RECORDS, st.lists(st.integers(0, 200), max_size=4), st.integers(1, 30))
def test_excerpts_of_a_growing_log_hold_each_byte_once(records, sizes, block):
    log, offset, stdout, attachments = log_of(records), 0, b"", 0
    for end in [*sorted(min(size, len(log)) for size in sizes), len(log)]:
        excerpt = excerpt_of(log, offset, end, block=block, ended=False)
        offset, stdout, attachments = (
            excerpt.offset,
            stdout + excerpt.stdout.data,
            attachments + len(excerpt.attachments),
        )
    assert offset == len(log) and stdout == b"".join(data for channel, data in records if channel == Channel.STDOUT)
    assert attachments == sum(channel == Channel.ATTACHMENT for channel, _ in records)


@given(RECORDS, st.integers(1, 20))
def test_a_tail_is_the_end_of_its_stream(records, most):
    stderr = b"".join(data for channel, data in records if channel == Channel.STDERR)
    tail = excerpt_of(log_of(records), block=7, tail_bytes=most).stderr
    assert (tail.data, tail.size) == (stderr[-most:], len(stderr))


def test_a_log_that_stops_in_mid_record_keeps_its_output():
    assert excerpt_of(log_of([(Channel.STDOUT, b"abcdef")])[:-2]).stdout.data == b"abcd"


def test_values_past_the_limit_are_counted_and_not_kept():
    large = b"image/png\n" + bytes(VALUE_BYTES + 2**21)
    records = [(Channel.ATTACHMENT, large), (Channel.ATTACHMENT, b"image/png\nsmall"), (Channel.DATA, large)]
    excerpt = excerpt_of(log_of(records), attachment_bytes=VALUE_BYTES)
    assert [(each.size, each.picture) for each in excerpt.attachments] == [(len(large) - 10, b""), (5, b"small")]
    assert (excerpt.data, excerpt.data_size) == (b"", len(large))


def test_tables_are_bounded_and_say_so():
    sheet = sheet_of(json.dumps([{f"c{n}": "x" * 1000 for n in range(40)}] * 250).encode())
    assert (len(sheet.rows), len(sheet.columns), len(sheet.rows[0][0])) == (200, 30, 301)
    assert "250 rows" in sheet.note and "40 columns" in sheet.note


@pytest.mark.parametrize("data", [b"{", b"\xff", b"[" * 100_000, b"[1, {}]", b'"text"', b"{}"], ids=range(6))
def test_any_other_value_is_text(data):
    assert sheet_of(data).kind == "text"


def test_tickets_and_idle_sessions_expire(monkeypatch):
    tokens = guard.PageTokens("")
    monkeypatch.setattr(guard, "IDLE_SESSION_S", -1)
    assert tokens.holder_of(tokens.redeem(tokens.ticket_for("me"))) is None
    monkeypatch.setattr(guard, "TICKET_S", -1)
    with pytest.raises(guard.Unauthenticated, match="expired"):
        tokens.redeem(tokens.ticket_for("me"))
