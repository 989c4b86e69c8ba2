"""Where an agent keeps its state: beside its config file."""

from pathlib import Path

from snippbot_agent.support.daemon import Daemon

DEFAULT_CONFIG = "~/.snippbot-device/config.toml"


class AgentPaths:
    def __init__(self, config: str | Path = DEFAULT_CONFIG) -> None:
        self.config = Path(config).expanduser().resolve()
        self.folder = self.config.parent
        # Two configs in one folder must not share a spool.
        prefix = "" if self.config.name == "config.toml" else f"{self.config.name}."
        self.log = self.folder / f"{prefix}agent.log"
        self.status = self.folder / f"{prefix}agent.status"
        self.spool = self.folder / f"{prefix}spool"
        self.daemon = Daemon("agent", self.folder / f"{prefix}agent")
