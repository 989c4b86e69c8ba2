"""hub.metrics(), on heartbeats of known values; and the caps on what a device sends."""

import time
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import snippbot_nb as snb
from harness.beats import BeatSender
from snippbot_agent.protocol.messages import Beat
from snippbot_agent.protocol.metrics import FIGURES, TRACKED_AT_ONCE, TRACKED_IN_HISTORY

START = int(time.time()) // 3600 * 3600 - 3 * 3600


def at(seconds):
    return datetime.fromtimestamp(START + seconds, UTC)


@pytest.fixture(scope="module")
def known(patient_hub):
    """For ten minutes, each 20 s; q-2 is away for minutes 2 to 5, and alone has `probe`."""
    with BeatSender(patient_hub, "q-10") as steady, BeatSender(patient_hub, "q-2") as flaky:
        steady.fill_in([Beat(START + s, {"cpu_percent": s / 10}) for s in range(0, 600, 20)])
        present = [s for s in range(0, 600, 20) if not 120 <= s < 360]
        flaky.fill_in([Beat(START + s, {"cpu_percent": 1, "probe": s if s % 60 else None}) for s in present[::-1]])
    return patient_hub


def test_the_frame_is_tidy(known):
    frame = known.metrics("q-*")
    assert list(frame.columns) == ["time", "device", *FIGURES, "probe"] and len(frame) == 48
    assert str(frame["time"].dt.tz) == "UTC" and frame["time"].is_monotonic_increasing
    assert (frame.dtypes.iloc[2:] == "float64").all() and frame["gpu_percent"].isna().all()
    assert frame.loc[2:3, ["time", "device", "cpu_percent"]].values.tolist() == [
        [at(20), "q-2", 1],
        [at(20), "q-10", 2],
    ]
    frame.loc[0, ["time", "cpu_percent"]] = at(1), 5  # it is the caller's to change


@pytest.mark.parametrize("every", [None, "1min"])
def test_an_empty_frame_has_the_same_columns_and_types(known, every):
    empty = known.metrics("q-*", until="1d", every=every)
    assert empty.empty
    pd.testing.assert_series_equal(empty.dtypes, known.metrics("q-*").dtypes)


@pytest.mark.parametrize("form", [lambda t: t, pd.Timestamp, datetime.isoformat, datetime.timestamp])
def test_since_is_inclusive_and_until_is_not(known, form):
    assert known.metrics("q-10", since=form(at(40)), until=form(at(100)))["cpu_percent"].tolist() == [4, 6, 8]


@pytest.mark.parametrize(
    ("since", "rows"), [("2h", 0), (" 5H ", 30), (timedelta(hours=5), 30), (pd.Timedelta("1h"), 0)]
)
def test_since_may_be_a_duration(known, since, rows):
    assert len(known.metrics("q-10", since=since)) == rows


def test_every_averages_and_gaps_stay_gaps(known):
    frame = known.metrics("q-*", every="1min", columns="probe, cpu_percent")
    assert list(frame.columns) == ["time", "device", "probe", "cpu_percent"]
    steady, flaky = frame[frame["device"] == "q-10"], frame[frame["device"] == "q-2"]
    assert steady["cpu_percent"].tolist() == [2 + 6 * minute for minute in range(10)] and steady["probe"].isna().all()
    assert flaky["time"].tolist() == [at(60 * minute) for minute in (0, 1, 6, 7, 8, 9)]
    assert flaky["probe"].tolist()[:3] == [30, 90, 390]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["cpu_precent"]}, "Did you mean 'cpu_percent'"),
        ({"since": "a while"}, "since must be"),
        ({"since": "1h", "until": "2h"}, "Swap"),
        ({"every": 0}, "every must be"),
        ({"target": "q-3"}, "No device matches"),
    ],
)
def test_a_wrong_query_says_what_to_do(known, options, message):
    with pytest.raises(snb.SnippbotError, match=message):
        known.metrics(**options)


def test_a_device_keeps_its_past_when_renamed_or_revoked(patient_hub):
    with BeatSender(patient_hub, "old-name") as sender:
        sender.beat(cpu_percent=7)
    device = patient_hub.device("old-name").rename("new-name")
    assert patient_hub.metrics("new-name", columns="cpu_percent").iloc[0, 1:].tolist() == ["new-name", 7]
    device.revoke()
    assert patient_hub.metrics("new-name*")["cpu_percent"].tolist() == [7]


def test_a_device_that_floods_is_capped_alone(patient_hub):
    with BeatSender(patient_hub, "floods") as loud, BeatSender(patient_hub, "polite") as polite:
        started = time.time()
        batches = [[Beat(START + 50 * batch + n, {}) for n in range(50)] for batch in range(40)]
        taken = 50 * sum(loud.offer(beats, backlog=False) for beats in batches)
        assert 100 <= taken <= 100 + 20 * (time.time() - started) and taken < 2000
        assert not loud.offer([Beat(START, {})] * 251, backlog=True)
        assert polite.beat(cpu_percent=1)
    assert patient_hub.metrics("floods,polite")["device"].value_counts().to_dict() == {"floods": taken, "polite": 1}


def test_figures_are_capped_and_their_names_checked(patient_hub):
    with BeatSender(patient_hub, "inventive") as sender:
        odd = dict.fromkeys(["time", "device", "#cpu_percent", "", "<script>", "a\nb"], 1)
        sender.beat(**odd, **{f"f{n}": n for n in range(500)}, cpu_percent=3)
        first = patient_hub.metrics("inventive")
        assert first["cpu_percent"].tolist() == [3] and len(first.columns) <= 2 + len(FIGURES) + TRACKED_AT_ONCE
        sender.fill_in([Beat(START + n, {f"g{n}": 1}) for n in range(250)])
    frame = patient_hub.metrics("inventive")
    assert len(frame) == 251 and len(frame.columns) == 2 + len(FIGURES) + TRACKED_IN_HISTORY
    assert all(name.isidentifier() for name in frame.columns)


def test_no_beat_lies_in_the_future(patient_hub):
    with BeatSender(patient_hub, "ahead") as sender:
        sender.offer([Beat(time.time() + 10**6, {"cpu_percent": 1})], backlog=False)
        sender.fill_in([Beat(time.time() + 10**6, {"cpu_percent": 2})])
    (row,) = patient_hub.metrics("ahead").itertuples()
    assert row.cpu_percent == 1 and abs(row.time.timestamp() - time.time()) < 30


def test_a_hub_that_is_out_of_disk_leaves_beats_with_the_device():
    with snb.testing.local_fleet(0, env={"SNIPPBOT_NB_MIN_FREE_MB": str(10**9)}) as hub:
        assert list(hub.metrics().columns) == ["time", "device", *FIGURES]
        with BeatSender(hub, "pi") as sender:
            assert not sender.beat(cpu_percent=4)
        assert hub.metrics().empty and hub.device_records()[0].figures == {"cpu_percent": 4}
