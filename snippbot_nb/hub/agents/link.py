"""A logged-in device's connection."""

import asyncio
import contextlib
import time

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import ProtocolError
from snippbot_agent.protocol.frames import Message
from snippbot_agent.protocol.limits import CHUNK_BYTES, OUTPUT_WINDOW_BYTES
from snippbot_agent.protocol.messages import AuthFailed, OutputAck, Ping
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import spawn
from snippbot_agent.support.wire import Outbox

_DRIFT_PER_SECOND = 0.001


class DeviceLink:
    def __init__(self, outbox: Outbox, run_id: str, machine: str = "", agent_clock: float = 0) -> None:
        self.outbox = outbox
        self.run_id = run_id
        self.machine = machine
        self.heard_at = self._clock_set_at = self._acknowledged_at = system.clock()
        self._clock_offset = agent_clock - self.heard_at
        self._output_in_hand = self._output_stored = 0

    @property
    def last_seen(self) -> float:
        return time.time() - (system.clock() - self.heard_at)

    def send(self, message: Message, id: str = "") -> None:
        self.outbox.send(message, id)

    def why_no_cancel(self, job_id: str) -> str:
        """Empty, unless this agent has no way to stop the job."""
        return ""

    def agent_clock(self) -> float:
        """The agent's clock now, or a little earlier: a deadline on it errs towards not starting."""
        return system.clock() + self._clock_offset

    def saw_clock(self, agent_clock: float) -> None:
        # The message that was delayed least gives the best estimate; allow for drift since then.
        now = system.clock()
        drifted = self._clock_offset - _DRIFT_PER_SECOND * (now - self._clock_set_at)
        self._clock_offset, self._clock_set_at = max(agent_clock - now, drifted), now

    def took_output(self, size: int) -> None:
        self._output_in_hand += size
        if self._output_in_hand > 2 * OUTPUT_WINDOW_BYTES:
            raise ProtocolError("The device sent more output than its window allows.")

    def stored_output(self, size: int) -> None:
        self._output_in_hand -= size
        self._output_stored += size
        # By time too: on a slow link the agent's pings wait behind its output, and it must still hear from us.
        if self._output_stored >= 2 * CHUNK_BYTES or self.heard_at > self._acknowledged_at + limits.PING_AFTER_S / 10:
            self.send(OutputAck(self._output_stored))
            self._output_stored, self._acknowledged_at = 0, self.heard_at

    async def answers(self, within_s: float) -> bool:
        asked_at = system.clock()
        self.send(Ping())
        while self.heard_at <= asked_at and not self.outbox.closed and system.clock() < asked_at + within_s:
            await asyncio.sleep(0.01)
        return self.heard_at > asked_at and not self.outbox.closed

    def refuse(self, reason: str, *, revoked: bool = False) -> None:
        spawn(hang_up(self.outbox, AuthFailed(reason, revoked)))


async def hang_up(outbox: Outbox, last_word: Message) -> None:
    outbox.send(last_word)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0.5):
            await outbox.room()
    outbox.close()
