import pytest

from harness.instrument import Instrument


@pytest.fixture
def meter(tmp_path):
    with Instrument(tmp_path / "meter") as instrument:
        yield instrument


@pytest.fixture
def port(pi, meter):
    with pi.serial(meter.path) as opened:
        yield opened
