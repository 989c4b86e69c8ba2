import pytest

from snippbot_agent.protocol.errors import InvalidInput, NotFound


def test_a_form_needs_a_command_that_has_one(studio_hub):
    with pytest.raises(NotFound, match="Did you mean 'shell'"):
        studio_hub.device("rig-0").form("shel")
    with pytest.raises(InvalidInput, match="no form"):
        studio_hub.device("rig-0").form("put")
