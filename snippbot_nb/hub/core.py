"""The hub's parts, wired together, and its housekeeping."""

import asyncio
import time

from snippbot_agent.protocol import limits
from snippbot_nb.home import HubHome
from snippbot_nb.hub.access import Access
from snippbot_nb.hub.agents import presence
from snippbot_nb.hub.certificate import Certificate
from snippbot_nb.hub.client_session import ClientSession
from snippbot_nb.hub.database import Database
from snippbot_nb.hub.devices import Device, Devices
from snippbot_nb.hub.disk import Disk
from snippbot_nb.hub.invites import Invites
from snippbot_nb.hub.jobs.board import JobBoard
from snippbot_nb.hub.listeners import Listeners
from snippbot_nb.hub.metrics import Metrics
from snippbot_nb.hub.tables import MIGRATIONS

_SAVE_PRESENCE_S = 60


class Core:
    def __init__(self, home: HubHome) -> None:
        self.home = home
        self.started_at = time.time()
        self.stopping = False
        self.disk = Disk(home.folder)
        self.db = Database(home.database, MIGRATIONS)
        self.certificate = Certificate(home.certificate)
        self.listeners = Listeners(home, self.certificate)
        self.access = Access(self.db)
        self.devices = Devices(self.db)
        self.invites = Invites(self.db, self.devices)
        self.jobs = JobBoard(home, self.db, self.disk, self.devices)
        self.metrics = Metrics(home.metrics, self.disk)
        self.online: set[Device] = set()
        self.clients: set[ClientSession] = set()

    async def load(self) -> None:
        for part in (self.access, self.devices, self.invites, self.jobs, self.metrics):
            await part.load()

    async def keep_house(self) -> None:
        greeted = saved = time.monotonic()
        while True:
            await asyncio.sleep(limits.LOGIN_S / 10)
            presence.drop_silent(self)
            self.listeners.strangers.drop_overdue()
            await self.disk.check()
            if (now := time.monotonic()) > greeted + limits.PING_AFTER_S:
                greeted = now
                for client in self.clients:
                    client.greet()
            if now > saved + _SAVE_PRESENCE_S:
                saved = now
                self.devices.save_presence()

    async def close(self) -> None:
        self.stopping = True
        self.listeners.close()
        self.devices.save_presence()
        for outbox in [each.link.outbox for each in self.online if each.link] + [c.outbox for c in self.clients]:
            outbox.close()
        await self.jobs.settled()
        await self.metrics.close()
        await self.db.close()
