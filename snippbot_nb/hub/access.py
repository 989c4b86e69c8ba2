"""Who may command the hub."""

import getpass
import hashlib
import secrets
import time
from dataclasses import dataclass

from snippbot_agent.protocol.errors import InvalidInput, NotFound, suggest
from snippbot_agent.protocol.names import checked_name
from snippbot_agent.protocol.tokens import TokenRecord, new_token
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
        self._db = db
        self._callers = {hash_of(self.owner_token): Caller(_login_name(), owner=True)}
        self._records: dict[str, TokenRecord] = {}  # by name, in lower case

    async def load(self) -> None:
        query = "SELECT token_hash, name, read_only, created_at FROM tokens ORDER BY created_at"
        for token_hash, name, read_only, created_at in await self._db.read(lambda db: db.execute(query).fetchall()):
            self._admit(token_hash, TokenRecord(name, bool(read_only), created_at))

    def caller_for(self, token: str) -> Caller | None:
        return self._callers.get(hash_of(token))

    def is_current(self, caller: Caller) -> bool:
        """Whether its token still holds. By identity, so that a new token with the same name does not revive it."""
        return any(each is caller for each in self._callers.values())

    def tokens(self) -> list[TokenRecord]:
        return list(self._records.values())

    def create(self, name: str, *, read_only: bool, pin: str) -> str:
        record, token = TokenRecord(checked_name(name, "token name"), read_only, time.time()), new_token(pin)
        if taken := self._records.get(record.name.lower()):
            raise InvalidInput(f"There is already a token named {taken.name}. Revoke it, or choose another name.")
        self._admit(hash_of(token), record)
        self._db.write("REPLACE INTO tokens VALUES (?, ?, ?, ?)", record.name, hash_of(token), read_only, time.time())
        return token

    def revoke(self, name: str) -> Caller:
        """Returns the caller whose token it was."""
        if not (record := self._records.pop(name.strip().lower(), None)):
            raise NotFound(f"There is no token named {name!r}. {suggest(name, (each.name for each in self.tokens()))}")
        revoked = Caller(record.name, record.read_only)
        self._callers = {token_hash: caller for token_hash, caller in self._callers.items() if caller != revoked}
        self._db.write("DELETE FROM tokens WHERE name = ?", record.name)
        return revoked

    def _admit(self, token_hash: str, record: TokenRecord) -> None:
        self._records[record.name.lower()] = record
        self._callers[token_hash] = Caller(record.name, record.read_only)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's uid may have no name
        return "owner"
