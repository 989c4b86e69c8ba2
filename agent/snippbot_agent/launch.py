"""How the agent's process is started, and asked to start again."""

import sys

from snippbot_agent.paths import AgentPaths
from snippbot_agent.support.files import write_private
from snippbot_agent.support.system import system

# -P keeps the working folder off the import path.
PROGRAM = (sys.executable, "-P", "-m", "snippbot_agent")


def start_arguments(paths: AgentPaths, *, verbose: bool = False) -> list[str]:
    return [*PROGRAM, "--config", str(paths.config), *["-v"] * verbose, "start", "-f"]


class RestartRequest:
    """A file that turns the next request to stop into a restart. The agent removes it once it is off the hub."""

    def __init__(self, paths: AgentPaths) -> None:
        self._file = paths.status.with_suffix(".restart")

    def make(self, pid: int) -> None:
        write_private(self._file, str(pid).encode(), sync=False)

    def is_for(self, pid: int) -> bool:
        try:
            return self._file.read_bytes() == str(pid).encode()
        except OSError:
            return False

    def remove(self) -> None:
        system.remove(self._file)
