import pytest

import snippbot_nb as snb


@pytest.fixture(scope="session")
def spare_hub(isolated_from_the_user):
    """For tests that add devices of their own, each under a new name. Long waits are a tenth as long."""
    with snb.testing.local_fleet(0, env={"SNIPPBOT_TIME_SCALE": "0.1"}) as fleet:
        yield fleet


@pytest.fixture(scope="session")
def patient_hub(isolated_from_the_user):
    """The same at the usual speed, so that it keeps the link of a BeatSender that says nothing for a while."""
    with snb.testing.local_fleet(0) as fleet:
        yield fleet
