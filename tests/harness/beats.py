"""A paired device that sends the heartbeats it is given."""

import time

from snippbot_agent.protocol.messages import Beat, Heartbeat, HeartbeatAck
from snippbot_agent.protocol.metrics import BEATS_PER_MESSAGE

from .wire import logged_in, paired_token


class BeatSender:
    def __init__(self, hub, name):
        self.hub, self.name = hub, name
        self._token = paired_token(hub, name)
        self._link = logged_in(hub, self._token)

    def log_in_again(self):
        self._link.__exit__()
        self._link = logged_in(self.hub, self._token)

    def offer(self, beats, *, backlog):
        """Whether the hub took them."""
        self._link.send(Heartbeat(beats, backlog=backlog))
        return not self._link.expect(HeartbeatAck).message.refused

    def beat(self, **figures):
        return self.offer([Beat(time.time(), figures)], backlog=False)

    def fill_in(self, beats):
        """As an agent sends its spool."""
        for start in range(0, len(beats), BEATS_PER_MESSAGE):
            while not self.offer(beats[start : start + BEATS_PER_MESSAGE], backlog=True):
                time.sleep(0.05)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._link.__exit__()
