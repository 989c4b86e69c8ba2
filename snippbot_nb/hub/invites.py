"""Open pairing codes, and the one budget of guesses that they share."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.calls import Invite
from snippbot_agent.protocol.errors import InvalidInput, LimitExceeded, PairingFailed
from snippbot_agent.protocol.names import new_id
from snippbot_agent.protocol.pairing import WRONG_CODE, new_code, selector_of
from snippbot_nb.hub.database import Database
from snippbot_nb.hub.devices import Device, Devices, clean_tags

_SHORT_CODE_TTL_S = 300
_REMEMBER_CLOSED_S = 3600


class Invitation(msgspec.Struct):
    id: str
    code: str
    expires_at: float
    uses: int
    tags: list[str]
    replaces: str | None
    stock: bool
    user: str
    paired: list[str] = []  # device ids; stored with the devices
    closed_because: str = ""

    @property
    def long(self) -> bool:
        return bool(selector_of(self.code))

    def why_closed(self) -> str:
        if len(self.paired) >= self.uses:
            return "This code has been used up. Call hub.pair() for a new one."
        expired = "The code expired before a device used it. Call hub.pair() for a new one."
        return self.closed_because or (expired if time.time() >= self.expires_at else "")


class Invites:
    def __init__(self, db: Database, devices: Devices) -> None:
        self._db = db
        self._devices = devices
        self._invitations: dict[str, Invitation] = {}
        self._failures = self._attempts_under_way = 0
        self._changed = asyncio.Event()

    async def load(self) -> None:
        """Six-digit codes do not outlive the hub, so a restart gives a guesser no fresh budget."""
        for (stored,) in await self._db.read(lambda db: db.execute("SELECT invite FROM invites").fetchall()):
            invitation = msgspec.json.decode(stored, type=Invitation)
            invitation.paired = [
                each.id for each in self._devices.by_id.values() if each.details.invited_by == invitation.id
            ]
            self._invitations[invitation.id] = invitation
            self._save(invitation)

    def create(self, call: Invite, user: str) -> Invitation:
        long = call.uses > 1 or call.ttl > _SHORT_CODE_TTL_S
        if long and call.stock:
            raise InvalidInput("A stock agent's code is for one use, within five minutes. Leave out uses and ttl.")
        if call.replaces and call.uses > 1:
            raise InvalidInput("Only one device can replace another. Leave out uses.")
        replaced = self._devices.select(call.replaces) if call.replaces else []
        if len(replaced) > 1:
            raise InvalidInput(f"{call.replaces!r} means {len(replaced)} devices. Name the one to replace.")
        if len(still_open := self._open()) >= limits.OPEN_CODES:
            raise LimitExceeded(
                f"At most {limits.OPEN_CODES} pairing codes may be open. "
                "Use one, call .close() on one, or wait for one to expire."
            )
        if all(invitation.long for invitation in still_open):
            self._failures = 0
        taken = {selector_of(invitation.code) or invitation.code for invitation in still_open}
        while (selector_of(code := new_code(long=long)) or code) in taken:
            pass
        now = time.time()
        invitation = Invitation(
            new_id(),
            code,
            now + call.ttl,
            call.uses,
            clean_tags(call.tags),
            replaced[0].id if replaced else None,
            call.stock,
            user,
        )
        kept = (old for old in self._invitations.values() if old.expires_at > now - _REMEMBER_CLOSED_S)
        self._invitations = {each.id: each for each in [*kept, invitation]}
        self._save(invitation)
        return invitation

    def close(self, invite_id: str, because: str = "This code was closed. Call hub.pair() for a new one.") -> None:
        if invitation := self._invitations.get(invite_id):
            invitation.closed_because = because
            self._save(invitation)

    def close_all_of(self, user: str) -> None:
        for invitation in self._open():
            if invitation.user == user:
                self.close(invitation.id)

    @contextmanager
    def attempt(self, selector: str = "", *, stock: bool = False) -> Iterator[list[Invitation]]:
        """The invitations that one attempt may guess at. Leaving the block by any error is a wrong guess."""
        candidates = [each for each in self._open() if selector_of(each.code) == selector and each.stock == stock]
        if not candidates:
            raise PairingFailed(WRONG_CODE)
        if selector:  # a long code cannot be guessed
            yield candidates
            return
        # Counted from its start: a guesser learns the answer from the offers, and need never confirm.
        if self._failures + self._attempts_under_way >= limits.WRONG_CODES:
            raise PairingFailed("Too many pairing attempts are under way. Try again in a moment.")
        self._attempts_under_way += 1
        try:
            yield candidates
        except BaseException:
            self._count_failure()
            raise
        finally:
            self._attempts_under_way -= 1

    def redeem(self, invitation: Invitation, wanted_name: str) -> tuple[Device, str]:
        """The device that `invitation` admits, and its token."""
        if invitation.why_closed():
            raise PairingFailed(WRONG_CODE)
        replaced = self._devices.by_id.get(invitation.replaces or "")
        if replaced and not replaced.revoked:
            if replaced.link:
                replaced.link.refuse("Another device has replaced this one.", revoked=True)
            replaced.details.tags = clean_tags(replaced.details.tags + invitation.tags)
            replaced.details.stock = invitation.stock
            device, token = replaced, self._devices.issue_token(replaced)
        else:
            device, token = self._devices.add(wanted_name, invitation.tags, stock=invitation.stock)
        device.details.invited_by = invitation.id
        self._devices.save(device)
        invitation.paired.append(device.id)
        self._save(invitation)
        return device, token

    async def wait(self, invite_id: str, nth: int) -> Device:
        invitation = self._invitations.get(invite_id)
        if not invitation:
            raise PairingFailed("This code is no longer open; a hub restart voids it. Call hub.pair() for a new one.")
        while len(invitation.paired) <= nth:
            if reason := invitation.why_closed():
                raise PairingFailed(reason)
            changed = asyncio.ensure_future(self._changed.wait())
            try:
                await asyncio.wait([changed], timeout=invitation.expires_at - time.time())
            finally:
                changed.cancel()
        return self._devices.get(invitation.paired[nth])

    def _open(self) -> list[Invitation]:
        return [invitation for invitation in self._invitations.values() if not invitation.why_closed()]

    def _count_failure(self) -> None:
        self._failures += 1
        if self._failures >= limits.WRONG_CODES:
            for invitation in self._open():
                if not invitation.long:
                    self.close(
                        invitation.id,
                        f"{limits.WRONG_CODES} wrong codes were tried, so every open six-digit code is void. "
                        "If those were not your typing errors, someone is guessing. Call hub.pair() for a new one.",
                    )

    def _save(self, invitation: Invitation) -> None:
        if invitation.long and invitation.why_closed():
            self._db.write("DELETE FROM invites WHERE id = ?", invitation.id)
        elif invitation.long:
            stored = msgspec.json.encode(msgspec.structs.replace(invitation, paired=[]))
            self._db.write("REPLACE INTO invites VALUES (?, ?)", invitation.id, stored)
        self._changed.set()
        self._changed = asyncio.Event()
