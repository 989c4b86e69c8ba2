"""The note that a running agent leaves for `snippbot-device status`."""

import contextlib

import msgspec

from snippbot_agent.paths import AgentPaths
from snippbot_agent.support.files import write_private


class LinkStatus(msgspec.Struct):
    name: str = ""
    hub: str = ""
    transport: str = ""  # empty while not connected
    problem: str = ""
    revoked: bool = False

    def save(self, paths: AgentPaths) -> None:
        with contextlib.suppress(OSError):
            write_private(paths.status, msgspec.json.encode(self), sync=False)

    @classmethod
    def load(cls, paths: AgentPaths) -> "LinkStatus | None":
        try:
            return msgspec.json.decode(paths.status.read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            return None
