"""A throwaway hub with its agents."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from snippbot_agent.protocol.errors import InvalidInput, SnippbotError
from snippbot_agent.support.system import system
from snippbot_nb.client.endpoint import OwnHub
from snippbot_nb.client.hub import Hub
from snippbot_nb.home import HubHome
from snippbot_nb.testing.agent import LocalAgent
from snippbot_nb.testing.reaper import FLEET_VARIABLE

# A notebook's fleet must last even if nothing refers to it, as when only the magics use it.
_open_fleets: set["LocalFleet"] = set()


def local_fleet(
    count: int = 3,
    *,
    tags: Sequence[str] = ("local",),
    config: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
) -> "LocalFleet":
    """A hub and `count` agents, named bench-0, bench-1 and so on, in a temporary folder.

    `config` goes into each agent's config.toml, and `env` into the environment of hub and agents.
    All of it is removed by `close()`, at the end of a `with` block, or when this process ends in any way.
    """
    if count < 0:
        raise InvalidInput("The number of agents cannot be negative.")
    fleet = LocalFleet(env or {})
    try:
        fleet.add_agents([f"bench-{number}" for number in range(count)], tags=tags, config=config)
    except BaseException:
        fleet.close()
        raise
    return fleet


class LocalFleet(Hub):
    def __init__(self, env: Mapping[str, str]) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="snb-")).resolve()
        self.home = HubHome(self.folder / "hub")
        self.agents: dict[str, LocalAgent] = {}
        self.env = {
            "SNIPPBOT_NB_LISTEN": "127.0.0.1:0",
            "SNIPPBOT_NB_LOCAL": "127.0.0.1:0",
            **env,
            FLEET_VARIABLE: str(self.folder),
        }
        reaper = [sys.executable, "-P", str(Path(__file__).with_name("reaper.py")), str(self.folder)]
        self._reaper = subprocess.Popen(reaper, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **system.OWN_GROUP)
        try:
            super().__init__(OwnHub(self.home, self.env))
        except BaseException:
            self._reaper.communicate()
            raise
        _open_fleets.add(self)

    def new_agent(
        self, name: str, *, config: Mapping[str, Any] | None = None, env: Mapping[str, str] | None = None
    ) -> LocalAgent:
        """An agent that is neither paired nor started, and that is cleaned up with the fleet."""
        agent = LocalAgent(
            name, self.folder / name, {**self.env, **(env or {})}, {"heartbeat_interval": 1, **(config or {})}
        )
        self.agents[name] = agent
        return agent

    def add_agents(
        self,
        names: Sequence[str],
        *,
        tags: Sequence[str] = (),
        config: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> list[LocalAgent]:
        """Pair and start more agents, and wait until they are online."""
        if not names:
            return []
        invitation = self.pair(list(tags), uses=len(names))
        agents = [self.new_agent(name, config=config, env=env) for name in names]
        for agent in agents:
            agent.pair(invitation.code, invitation.addresses[0])
            agent.start()
        self.wait_online(*agents)
        return agents

    def wait_online(self, *agents: LocalAgent, timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while waiting := [each for each in self.device_records([agent.name for agent in agents]) if not each.online]:
            for agent in agents:
                if not agent.running or (time.monotonic() > deadline and agent.name == waiting[0].name):
                    said = (agent.paths.folder / "stderr").read_text() or agent.paths.log.read_text()
                    raise SnippbotError(f"{agent.name} did not come online. {said[-2000:]}")
            time.sleep(0.02)

    def close(self) -> None:
        """End the hub, the agents and all that they started, and delete their files."""
        super().close()
        if self in _open_fleets:
            _open_fleets.remove(self)
            self._reaper.communicate(b"now")
            for agent in self.agents.values():
                agent.kill()
