import sys
from functools import partial

import pytest


@pytest.fixture
def session(pi):
    """A session name that is free, and is freed again."""
    yield "test"
    pi.reset_session("test")
    pi.run("close_session", session="test", check=False)


@pytest.fixture
def sh(pi, session):
    return partial(pi.shell, session=session, check=False, timeout=60)


@pytest.fixture
def py(pi, session):
    return partial(pi.python, session=session, interpreter=sys.executable, check=False, timeout=120)
