"""How much a device may send that no job asked for."""

from snippbot_agent.protocol.limits import KIB
from snippbot_agent.support.system import system

# In messages of up to 16 KiB.
PER_SECOND = 50
BURST = 2000


class Pace:
    def __init__(self) -> None:
        self._busy_until = 0.0

    def charge(self, size: int) -> float:
        """Returns the seconds by which the device is now ahead of its allowance."""
        now = system.clock()
        self._busy_until = max(self._busy_until, now) + (1 + size / (16 * KIB)) / PER_SECOND
        return max(0, self._busy_until - now - BURST / PER_SECOND)
