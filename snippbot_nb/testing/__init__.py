"""A real hub and real agents on loopback, for tests and for trying things out."""

from snippbot_nb.testing.agent import LocalAgent
from snippbot_nb.testing.fleet import LocalFleet, local_fleet
from snippbot_nb.testing.relay import Relay

__all__ = ["LocalAgent", "LocalFleet", "Relay", "local_fleet"]
