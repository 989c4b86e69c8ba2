"""Who may command the hub."""

import getpass
import hashlib
import secrets
from dataclasses import dataclass

from snippbot_nb.hub.database import Database


@dataclass(frozen=True)
class Caller:
    name: str
    read_only: bool = False
    owner: bool = False


def hash_of(token: str) -> str:
    # Tokens are long and random, so a fast hash is enough.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Access:
    def __init__(self, db: Database) -> None:
        self.owner_token = f"owner_{secrets.token_urlsafe(32)}"
        self._callers = {hash_of(self.owner_token): Caller(_login_name(), owner=True)}

    async def load(self) -> None:
        pass

    def caller_for(self, token: str) -> Caller | None:
        return self._callers.get(hash_of(token))


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's uid may have no name
        return "owner"
