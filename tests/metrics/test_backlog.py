"""The agent's spool of heartbeats, across boots that no test can really make."""

import time
from contextlib import closing

import pytest

from snippbot_agent.heartbeat import backlog
from snippbot_agent.heartbeat.backlog import Backlog, Taken
from snippbot_agent.jobs.spool import Spool
from snippbot_agent.support.system import system

NOON = 1_800_000_000


@pytest.fixture
def spool(tmp_path):
    with closing(Spool(tmp_path)) as opened:
        yield opened


@pytest.fixture
def boot(spool, monkeypatch):
    def boot(name, wall_clock):
        """The backlog of an agent that starts 10 s after the machine."""
        monkeypatch.setattr(system, "clock", lambda: 10)
        monkeypatch.setattr(time, "time", lambda: wall_clock + 10)
        return Backlog(spool, name)

    return boot


def times(kept):
    found, row = [], 0
    while (page := kept.after(row))[0]:
        found, row = found + [beat.time for beat in page[0]], page[1]
    return found


@pytest.mark.parametrize(
    ("second", "third", "expected"),
    [(NOON + 1000, NOON + 2000, [NOON + 1020]), (NOON + 4600, NOON + 5600, [NOON + 1020]), (0, 0, []), (0, NOON, [])],
    ids=["a right clock", "an hour fast", "1970 at each boot", "1970, then set"],
)
def test_a_boot_that_never_met_the_hub_is_dated_by_a_steady_clock_or_not_at_all(boot, second, third, expected):
    boot("first", NOON).date(NOON)
    boot("second", second).add(Taken(20, None, {"n": 1}), 15)
    kept = boot("third", third)
    kept.add(Taken(10, None, {"n": 2}), 15)
    kept.date(NOON + 2000)
    assert times(kept) == [*expected, NOON + 2010]


@pytest.mark.parametrize(("interval_s", "count"), [(3600, 100), (300, 302)])
def test_the_spool_is_bounded_but_holds_a_day(boot, monkeypatch, interval_s, count):
    monkeypatch.setattr(backlog, "KEPT_BEATS", 100)
    kept = boot("first", NOON)
    for number in range(400):
        kept.add(Taken(0, NOON + number * interval_s, {}), interval_s)
    found = times(kept)
    assert len(found) == count and found[-1] == NOON + 399 * interval_s and found[-1] - found[0] >= 86400
