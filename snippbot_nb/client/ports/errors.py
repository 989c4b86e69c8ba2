"""What can go wrong on a serial port."""

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_nb.client.errors import WaitTimedOut


class SerialError(SnippbotError, OSError):
    """A serial port could not do what was asked."""


class SerialDisconnected(SerialError):
    """The port is no longer open: its cable was pulled, it was closed, or its agent restarted."""


class SerialOverflow(SerialError):
    """Unread bytes were pushed out of the recording. The next read starts at the oldest that are left."""

    def __init__(self, path: str, dropped_bytes: int) -> None:
        super().__init__(
            f"The recording of {path} overflowed, and {dropped_bytes:,} unread bytes are gone. "
            "Read again to go on from the oldest that are left."
        )
        self.dropped_bytes = dropped_bytes


class SerialTimeout(WaitTimedOut):
    """What was awaited did not come. `.received` is what did, which is still there to be read."""

    def __init__(self, message: str, received: bytes) -> None:
        super().__init__(message)
        self.received = received
