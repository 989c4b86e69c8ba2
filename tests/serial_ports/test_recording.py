from hypothesis import given
from hypothesis import strategies as st

from snippbot_agent.support.recording import Recording

arrivals = st.lists(st.text("ab\r\n", min_size=1, max_size=12).map(str.encode), max_size=40)


def filled(chunks, **options):
    recording = Recording(**options)
    for number, chunk in enumerate(chunks):
        recording.record(chunk, number / 1000)
    return recording


@given(arrivals, st.integers(1, 400))
def test_it_keeps_the_newest_bytes_and_when_each_line_began(chunks, capacity):
    recording, whole = filled(chunks, capacity=capacity), b"".join(chunks)
    assert recording.end == len(whole) and len(recording.data) <= capacity
    assert recording.data == whole[recording.start :]
    times = [number / 1000 for number, chunk in enumerate(chunks) for _ in chunk]
    offset, expected = recording.start, []
    for line in whole[offset:].splitlines(keepends=True):
        expected.append((times[offset], line.rstrip(b"\r\n")))
        offset += len(line)
    whole_lines = slice(1 if recording.start else 0, None)
    assert list(recording.lines())[whole_lines] == expected[whole_lines]


@given(arrivals, st.integers(1, 9))
def test_a_copy_made_in_parts_is_the_same(chunks, size):
    recording, copy = filled(chunks), Recording()
    while copy.end < recording.end:
        copy.extend(*recording.part(copy.end, size))
    assert list(copy.lines()) == list(recording.lines())
