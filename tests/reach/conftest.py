import contextlib
import itertools

import pytest

import snippbot_nb as snb
from harness.gateways import Nginx
from harness.terminal import Terminal

_numbers = itertools.count()


@pytest.fixture(scope="session")
def yard(isolated_from_the_user):
    """A hub that tests may leave devices and tokens in."""
    with snb.testing.local_fleet(0) as fleet:
        fleet.pair().close()  # which opens its TLS listener
        yield fleet


@pytest.fixture(scope="session")
def nginx(yard):
    with contextlib.closing(Nginx(yard)) as running:
        yield running


@pytest.fixture
def box(yard):
    """A machine with the agent installed, and nothing more."""
    terminal = Terminal(yard, f"box-{next(_numbers)}")
    yield terminal
    terminal.paths.daemon.stop()
