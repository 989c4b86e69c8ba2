import pytest

from harness.kernel import Kernel


@pytest.fixture(scope="session")
def kernel(hub):
    """Shared: a test that sets a default target clears it."""
    with Kernel(hub) as running:
        running.run("%load_ext snippbot_nb\nimport snippbot_nb as snb\nhub = snb.connect()")
        yield running


@pytest.fixture
def gate(tmp_path):
    """A script waits at `gate.wait` until the test calls `gate.open()`."""

    class Gate:
        wait = f"until [ -e {tmp_path}/open ]; do sleep 0.05; done"
        open = (tmp_path / "open").touch

    yield Gate
    Gate.open()
