"""The paired devices."""

import fnmatch
import itertools
import re
import secrets
import sqlite3
import time
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.calls import DeviceRecord
from snippbot_agent.protocol.errors import InvalidInput, NotFound, suggest
from snippbot_agent.protocol.names import checked_name, name_from, new_id
from snippbot_nb.hub.access import hash_of
from snippbot_nb.hub.catalog import Catalog, catalog_of
from snippbot_nb.hub.database import AMONG, Database, as_json
from snippbot_nb.hub.pace import Pace

if TYPE_CHECKING:
    from aiohttp.web import RequestHandler

    from snippbot_nb.hub.agents.link import DeviceLink
    from snippbot_nb.hub.jobs.live import LiveJob


class Details(msgspec.Struct, omit_defaults=True):
    paired_at: float
    invited_by: str = ""  # the invitation's id
    tags: list[str] = []
    blocked: bool = False
    stock: bool = False  # paired as a stock Snippbot agent
    platform: str = ""
    architecture: str = ""
    python_version: str = ""
    agent_version: str = ""
    clones: list[str] = []  # runs and machines that were caught sharing this identity
    facts: dict[str, Any] = {}


class Device:
    def __init__(self, device_id: str, name: str, token_hash: str, details: Details) -> None:
        self.id = device_id
        self.name = name
        self.token_hash = token_hash
        self.details = details
        self.revoked = False
        self.catalog: Catalog | None = None  # None until its first login
        self.link: DeviceLink | None = None
        self.last_seen: float | None = None
        self.expected_until = 0.0  # a job waits until then for it to come back
        self.conflict_seen_at = 0.0
        self.pace = Pace()
        self.connections: list[RequestHandler] = []  # those that have shown its token
        self.figures: dict[str, float | None] = {}
        self.jobs: dict[str, LiveJob] = {}  # unfinished, oldest first
        self.has_backlog = False  # some of those are held back, and newer ones must not overtake them

    def record(self) -> DeviceRecord:
        details, link = self.details, self.link
        in_conflict = time.time() - self.conflict_seen_at < 3 * limits.RETRY_CAP_S
        return DeviceRecord(
            id=self.id,
            name=self.name,
            tags=details.tags,
            online=link is not None,
            transport=link.outbox.wire.transport if link else None,
            blocked=details.blocked,
            platform=details.platform,
            architecture=details.architecture,
            python_version=details.python_version,
            agent_version=details.agent_version,
            capabilities=self.catalog.capabilities if self.catalog else [],
            last_seen=link.last_seen if link else self.last_seen,
            paired_at=details.paired_at,
            open_jobs=len(self.jobs),
            conflict="A second agent has this identity, as a cloned disk would. Pair it anew." * in_conflict,
            figures=self.figures,
            facts=details.facts,
        )


class Devices:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.by_id: dict[str, Device] = {}  # revoked ones too: history names them
        self._by_name: dict[str, Device] = {}
        self._sorted: list[Device] | None = None
        self._by_token: dict[str, Device] = {}

    async def load(self) -> None:
        sources, rows = await self._db.read(_read_all)
        catalogs = {digest: catalog_of(source) for digest, source in sources}
        for device_id, token_hash, revoked, connected, last_seen, name, catalog, details in rows:
            device = Device(device_id, name, token_hash, msgspec.json.decode(details, type=Details))
            device.revoked, device.last_seen, device.catalog = bool(revoked), last_seen, catalogs.get(catalog)
            if connected:
                self.expect_back(device)
            self._index(device)

    def all(self) -> list[Device]:
        self._sorted = self._sorted or sorted(self._by_name.values(), key=_natural_order)
        return self._sorted

    def get(self, device_id: str) -> Device:
        device = self.by_id.get(device_id)
        if not device or device.revoked:
            raise NotFound(f"{device.name if device else device_id} is not paired. See hub.devices().")
        return device

    def with_token(self, token: str) -> Device | None:
        return self._by_token.get(hash_of(token))

    def select(self, target: str, *, past: bool = False) -> list[Device]:
        """The devices that a name, id, pattern, `tag:x`, `all` or a list of those means. `past` adds the revoked."""
        terms = [term for term in re.split(r"[,\s]+", re.sub(r"(?i)\btag:\s+", "tag:", target)) if term]
        if not terms:
            raise InvalidInput("Name a device, a pattern such as 'pi-*', 'tag:NAME' or 'all'.")
        chosen = {device.id: device for term in terms for device in self._matching(term, past)}
        return sorted(chosen.values(), key=_natural_order)

    def add(self, wanted_name: str, tags: list[str], *, stock: bool = False) -> tuple[Device, str]:
        """A new device, and its token."""
        device = Device(new_id(), self.free_name(wanted_name), "", Details(time.time(), tags=list(tags), stock=stock))
        return device, self.issue_token(device)

    def issue_token(self, device: Device) -> str:
        """A new token for `device`; its old one stops working."""
        token = f"device_{secrets.token_urlsafe(32)}"
        self._by_token.pop(device.token_hash, None)
        device.token_hash, device.details.clones = hash_of(token), []
        device.expected_until = time.time() + limits.LINK_GRACE_S
        self._index(device)
        self.save(device)
        return token

    def expect_back(self, device: Device) -> None:
        """Let jobs wait for an agent that is probably alive, but may be deep in its backoff."""
        device.expected_until = time.time() + limits.RESTART_GRACE_S

    def free_name(self, wanted: str) -> str:
        name = name_from(wanted)
        candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        return next(candidate for candidate in candidates if candidate.lower() not in self._by_name)

    def rename(self, device: Device, name: str) -> None:
        name = checked_name(name)
        if self._by_name.get(name.lower(), device) is not device:
            raise InvalidInput(f"Another device is called {name}. Choose another name, or rename that one first.")
        del self._by_name[device.name.lower()]
        device.name = name
        self._index(device)

    def revoke(self, device: Device) -> None:
        """Its name is free again. Its history stays, under a name that says what happened."""
        del self._by_name[device.name.lower()]
        self._sorted = None
        device.revoked, device.name = True, f"{device.name}.revoked-{device.id[-4:]}"
        self.save(device)

    def set_catalog(self, device: Device, catalog: Catalog) -> None:
        if (old := device.catalog) is not catalog:
            device.catalog = catalog
            self._db.write("INSERT OR IGNORE INTO catalogs VALUES (?, ?)", catalog.hash, catalog.source)
            self.save(device)
            unused = "NOT EXISTS (SELECT 1 FROM devices WHERE catalog = hash)"
            self._db.write(f"DELETE FROM catalogs WHERE hash = ? AND {unused}", old and old.hash)

    def save(self, device: Device) -> None:
        self._db.write(
            "INSERT OR REPLACE INTO devices VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(device.id, device.token_hash, device.revoked, device.link is not None, device.last_seen),
            *(device.name, device.catalog and device.catalog.hash, msgspec.json.encode(device.details)),
        )

    def save_presence(self) -> None:
        """So that `last_seen`, and who is expected back, are roughly right after the hub is killed."""
        online = as_json([device.id for device in self._by_name.values() if device.link])
        self._db.write(f"UPDATE devices SET last_seen = ? WHERE id {AMONG}", time.time(), online)
        self._db.write(f"UPDATE devices SET connected = 0 WHERE connected AND NOT id {AMONG}", online)

    def _index(self, device: Device) -> None:
        self._sorted = None
        self.by_id[device.id] = self._by_token[device.token_hash] = device
        if not device.revoked:
            self._by_name[device.name.lower()] = device

    def _matching(self, term: str, past: bool) -> list[Device]:
        word = term.lower()
        if (device := self.by_id.get(term) or self._by_name.get(word)) and (past or not device.revoked):
            return [device]
        devices: Iterable[Device] = self.by_id.values() if past else self._by_name.values()
        if word.startswith("tag:"):
            found = [device for device in devices if word[4:] in device.details.tags]
            known = {f"tag:{tag}" for device in devices for tag in device.details.tags}
        else:
            matches = re.compile(fnmatch.translate("*" if word == "all" else word), re.IGNORECASE).match
            found, known = [device for device in devices if matches(device.name)], {d.name for d in devices}
        if found:
            return found
        if not self._by_name:
            raise NotFound("No device is paired yet. Start with hub.pair(), or %remote pair.")
        raise NotFound(f"No device matches {term!r}. {suggest(term, known)}")


def clean_tags(tags: Iterable[str]) -> list[str]:
    return sorted({checked_name(tag.strip().lower().removeprefix("tag:"), "tag") for tag in tags})


def _natural_order(device: Device) -> str:
    return _sort_key(device.name)


@lru_cache(maxsize=100_000)
def _sort_key(name: str) -> str:
    """pi-2 before pi-10."""
    return re.sub(r"\d+", lambda digits: f"{len(digits[0]):02}{digits[0]}", name.lower())


def _read_all(db: sqlite3.Connection) -> tuple[list[Any], list[Any]]:
    return db.execute("SELECT * FROM catalogs").fetchall(), db.execute("SELECT * FROM devices ORDER BY id").fetchall()
