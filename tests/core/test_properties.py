import contextlib
import json
from typing import Annotated, Literal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from snippbot_agent.protocol import calls, contract, frames, log, messages, names, pairing, schema
from snippbot_agent.protocol.errors import InvalidInput, ProtocolError
from snippbot_agent.protocol.lifecycle import Fate, JobRecord, Outcome, fate_at_login
from snippbot_agent.support.dial import retry_delay
from snippbot_nb.client.feed import Feed, OutputStore
from snippbot_nb.client.times import seconds

json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)
MESSAGES = [messages.ToolResult, messages.Heartbeat, messages.Advertise, pairing.PairStart, calls.Submit]


@given(st.binary(max_size=64))
def test_any_bytes_decode_or_raise_a_protocol_error(data):
    for decode in (frames.decode, frames.decode_chunk, frames.split_frames, frames.id_in):
        with contextlib.suppress(ProtocolError):
            assert decode(data) is not None


@given(st.sampled_from(MESSAGES), st.data())
def test_any_payload_decodes_to_its_type_or_raises_a_protocol_error(kind, data):
    payload = data.draw(st.dictionaries(st.sampled_from(kind.__struct_fields__), json_values))
    frame = json.dumps({"type": frames._types[kind], "payload": payload}).encode()
    with contextlib.suppress(ProtocolError):
        assert isinstance(frames.decode(frame).message, kind)


@given(st.sampled_from(frames.Kind), st.from_regex(r"\A[a-z0-9]{1,64}\Z"), st.integers(0, 2**64 - 1), st.binary())
def test_chunks_round_trip_and_are_never_taken_for_text(kind, id, offset, data):
    frame = frames.encode_chunk(kind, id, offset, data)
    assert not frames.is_text(frame)
    assert frames.decode_chunk(frame) == (kind, id, offset, data)
    assert frames.split_frames(frames.join_frames([frame, b"", frame])) == [frame, b"", frame]


@given(st.lists(st.tuples(st.sampled_from(log.Channel), st.binary(min_size=1, max_size=20))), st.data())
def test_a_log_reads_the_same_however_it_is_cut_and_repeated(records, data):
    whole = b"".join(log.HEADER.pack(channel, len(content)) + content for channel, content in records)
    store = OutputStore()
    store._memory_left = 30  # so that some of it goes to the file
    feed = Feed("job", store, wants_log=True)
    while feed.size < len(whole):
        start = data.draw(st.integers(max(0, feed.size - 10), feed.size))
        feed.add_output(start, memoryview(whole[start : data.draw(st.integers(feed.size + 1, feed.size + 25))]))
    for channel in log.Channel:
        assert list(log.records(feed.blocks(), channel)) == [content for each, content in records if each == channel]
    start = data.draw(st.integers(0, len(whole)))
    assert b"".join(feed.blocks(start)) == whole[start:]


class Sample(contract.Contract, name="sample"):
    count: Annotated[int, msgspec.Meta(gt=0, le=9)] = 1
    ratio: float | None = None
    mode: Literal["a", "b"] = "a"
    words: Annotated[list[str], msgspec.Meta(max_length=2)] = []
    table: dict[str, int | str] = {}
    blob: bytes = b""


@given(
    st.dictionaries(
        st.sampled_from([*Sample.__struct_fields__, "other"]), json_values | st.sampled_from(["a", 3]), max_size=2
    )
)
def test_what_the_hub_accepts_the_agent_can_parse(args):
    spec = contract.describe(Sample)
    try:
        schema.validate(spec.parameters, args, "sample")
    except InvalidInput as error:
        assert "sample" in str(error)
        with pytest.raises(msgspec.ValidationError):
            msgspec.convert(args, Sample)
    else:
        assert isinstance(contract.parse(Sample, spec, args), Sample)


@given(st.binary())
def test_bytes_arguments_round_trip(blob):
    assert contract.parse(Sample, contract.describe(Sample), schema.to_wire({"blob": blob}, "sample")).blob == blob


@given(st.text())
def test_any_host_name_gives_a_valid_device_name(text):
    assert names.checked_name(name := names.name_from(text)) == name


@given(st.booleans(), st.sampled_from(["", " ", "-", "\r\n"]), st.integers(1, 5))
def test_a_code_may_be_typed_in_groups_and_any_case(long, gap, size):
    code = pairing.new_code(long=long)
    assert pairing.clean_code(gap.join(code[at : at + size] for at in range(0, len(code), size)).lower()) == code


@given(st.integers(0, 10**6))
def test_backoff_is_jittered_from_the_first_retry_and_capped(failures):
    delays = {retry_delay(failures) for _ in range(5)}
    assert len(delays) > 1
    assert 0 < min(delays) <= max(delays) <= 30


@pytest.mark.parametrize(
    ("typed", "expected"), [("2m", 120), (" 1H 30min ", 5400), ("90", 90), ("1.5s", 1.5), ("500ms", 0.5), ("1d", 86400)]
)
def test_durations_as_people_type_them(typed, expected):
    assert seconds(typed, "timeout") == expected


@pytest.mark.parametrize("typed", ["1:30", "", "-5", "nan", True, None])
def test_an_ambiguous_duration_is_refused(typed):
    with pytest.raises(InvalidInput):
        seconds(typed, "timeout")


class Lifecycle(RuleBasedStateMachine):
    """One job, the hub's real record and login rule, and a model of the agent and the link between them."""

    DEADLINE = 2

    def __init__(self):
        super().__init__()
        self.job = JobRecord("job", "device", "pi", "shell", 0)
        self.now = self.run = self.executions = 0
        self.linked = self.request_in_flight = True
        self.spool = {}  # the job's outcome on the agent; None while it runs
        self.states, self.first_outcome = ["pending"], None

    def end(self, status):
        self.job.complete(Outcome(status), 0, self.now)

    @rule()
    def time_passes(self):
        self.now += 1

    @precondition(lambda self: self.request_in_flight)
    @rule(repeated=st.booleans())
    def request_arrives(self, repeated):
        self.request_in_flight = repeated
        if "job" not in self.spool:
            self.spool["job"] = "undelivered" if self.now >= self.DEADLINE else None
            self.executions += self.now < self.DEADLINE

    @precondition(lambda self: self.spool == {"job": None})
    @rule()
    def job_ends(self):
        self.spool["job"] = "success"

    @precondition(lambda self: self.linked and self.spool)
    @rule(has_slot=st.booleans())
    def agent_reports(self, has_slot):
        self.end(status) if (status := self.spool["job"]) else self.job.claim(self.now if has_slot else None)

    @rule()
    def user_cancels(self):
        self.job.cancel_requested = True

    @rule()
    def link_drops(self):
        self.linked = self.request_in_flight = False

    @rule(spool_survives=st.booleans())
    def agent_restarts(self, spool_survives):
        self.link_drops()
        self.run += 1
        self.spool = {id: status or "lost" for id, status in self.spool.items() if spool_survives}

    @precondition(lambda self: not self.linked)
    @rule()
    def agent_logs_in(self):
        self.linked = True
        if self.job.state != "completed":
            fate = fate_at_login(
                self.job, sent_to_run="0", run=str(self.run), agent_has=self.spool, deadline=self.DEADLINE, now=self.now
            )
            self.request_in_flight = fate is Fate.RESEND
            assert not (self.request_in_flight and (self.job.cancel_requested or self.now >= self.DEADLINE))
            if fate not in (Fate.RESEND, Fate.RESUME):
                self.end(fate.name.lower())

    @invariant()
    def runs_at_most_once_and_its_status_is_true(self):
        assert self.executions <= 1
        status = self.job.outcome and self.job.outcome.status
        assert not (status in ("undelivered", "cancelled") and self.executions)
        assert not (status == "success" and not self.executions)
        assert not (status == "lost" and not self.run)

    @invariant()
    def only_moves_forward(self):
        self.states.append(self.job.state)
        assert self.states == sorted(self.states, key=["pending", "in_progress", "completed"].index)
        self.first_outcome = self.first_outcome or self.job.outcome
        assert self.job.outcome is self.first_outcome


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=150, stateful_step_count=15)
