"""A pairing code that waits for its device."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from snippbot_agent.protocol.calls import AwaitInvite, CloseInvite, DeviceRecord, InviteRecord
from snippbot_nb.client import loop
from snippbot_nb.client.device import Device
from snippbot_nb.client.errors import WaitTimedOut
from snippbot_nb.client.shown import Shown
from snippbot_nb.client.times import Duration, seconds

if TYPE_CHECKING:
    from snippbot_nb.client.hub import Hub


class Invitation(Shown):
    """Paste `.command` on the device, then `.wait()` for it."""

    def __init__(self, hub: "Hub", record: InviteRecord) -> None:
        self.hub = hub
        self.record = record
        self.code = record.code
        self.command = record.command
        self.install_command = record.install_command
        self.addresses = record.addresses
        self.expires_at = datetime.fromtimestamp(record.expires_at, UTC)
        self._arrived = 0

    def wait(self, timeout: Duration | None = None) -> Device:
        """The device that used the code; for a code with several uses, the next one at each call.

        Raises PairingFailed if the code expires, or is voided by wrong guesses.
        """
        patience = None if timeout is None else seconds(timeout, "timeout")
        reply = self.hub.connection.start_call(AwaitInvite(self.record.id, self._arrived))
        try:
            record = msgspec.json.decode(loop.result_of(reply, patience), type=DeviceRecord)
        except TimeoutError:
            raise WaitTimedOut("No device has used the code yet. It is still open, so wait again.") from None
        if self.record.uses > 1:
            self._arrived += 1
        return Device(self.hub, [record])

    def close(self) -> None:
        """Void the code now."""
        self.hub.connection.call_raw(CloseInvite(self.record.id))

    def __repr__(self) -> str:
        until = f"{self.expires_at.astimezone():%Y-%m-%d %H:%M %Z}"
        if self.record.long:  # it would still be good in a notebook that was saved and shared
            return f"<Invitation with a long code, open until {until}; the line to paste is in .command>"
        return f"Pairing code {self.code[:3]} {self.code[3:]}, open until {until}. On the device, run:\n{self.command}"
