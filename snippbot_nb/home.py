"""The hub's state folder, as both the hub and its owner's client see it."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from snippbot_agent.protocol.errors import SnippbotError, VersionMismatch
from snippbot_agent.support.daemon import Daemon
from snippbot_agent.support.files import write_private

SETTINGS_VERSION = 1
T = TypeVar("T")


class Settings(msgspec.Struct):
    """What the hub keeps across restarts."""

    version: int = SETTINGS_VERSION
    listen: str | None = None  # HOST:PORT; None until chosen
    local: str | None = None
    listening: bool = False  # the TLS listener stays shut until someone asks to pair
    public_url: str | None = None


class Contact(msgspec.Struct):
    """How the owner reaches the running hub. The token is new at each start."""

    pid: int
    token: str
    pin: str
    unix_socket: str | None = None
    tls_port: int | None = None  # on loopback, where a Unix socket cannot be had


class HubHome:
    def __init__(self, folder: str | Path | None = None) -> None:
        if not (folder := folder or os.environ.get("SNIPPBOT_NB_HOME")):
            from platformdirs import user_data_path

            folder = user_data_path("snippbot-nb", appauthor=False)
        self.folder = Path(folder).expanduser().resolve()
        self.daemon = Daemon("hub", self.folder / "hub")
        self.database = self.folder / "hub.db"
        self.log = self.folder / "hub.log"
        self.socket = self.folder / "hub.sock"
        self.certificate = self.folder / "hub.pem"
        self.contact_file = self.folder / "contact.json"
        self.settings_file = self.folder / "settings.json"
        self.stopped_marker = self.folder / "stopped"
        self.output = self.folder / "output"
        self.secrets = self.folder / "undelivered"
        self.metrics = self.folder / "metrics"

    def contact(self) -> Contact | None:
        return _load(self.contact_file, Contact)

    def settings(self) -> Settings:
        settings = _load(self.settings_file, Settings) or Settings()
        if settings.version > SETTINGS_VERSION:
            raise VersionMismatch(f"{self.folder} was written by a newer snippbot-nb. Install that version again.")
        return settings

    def save(self, settings: Settings) -> None:
        write_private(self.settings_file, msgspec.json.format(msgspec.json.encode(settings)))


def _load(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise SnippbotError(f"{path} is damaged: {error}. Mend or delete it.") from None
