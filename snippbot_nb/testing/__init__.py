"""A real hub and real agents on loopback, for tests and for trying things out."""

from snippbot_nb.testing.agent import LocalAgent
from snippbot_nb.testing.fleet import LocalFleet, local_fleet

__all__ = ["LocalAgent", "LocalFleet", "local_fleet"]
