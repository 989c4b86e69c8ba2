"""Accepting connections, and bounding those that have shown no credential yet."""

import asyncio
import contextlib
import socket
import ssl
import time
from collections.abc import Callable
from itertools import takewhile
from typing import NamedTuple

from aiohttp import web

from snippbot_agent.protocol import limits
from snippbot_agent.support.threads import spawn

MOST_STRANGERS = 1024
_SAFE_FOR_S = limits.LOGIN_S / 3


class _Stranger(NamedTuple):
    since: float
    handshake: asyncio.Task[None]


class Strangers:
    """Each gets ten seconds. At the limit the oldest makes way, but only once it has had a fair chance.

    Until then newcomers wait in the kernel's queue. After a restart every agent comes at once, and a hub that began
    all their handshakes would finish none in time.
    """

    def __init__(self) -> None:
        self._strangers: dict[web.RequestHandler, _Stranger] = {}

    async def accept(
        self, listener: socket.socket, tls: ssl.SSLContext | None, new_connection: Callable[[], web.RequestHandler]
    ) -> None:
        """Serve `listener` until cancelled."""
        listener.setblocking(False)
        with listener:
            while True:
                try:
                    accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError:  # out of descriptors, or the peer has gone
                    await asyncio.sleep(0.1)
                    continue
                connection = new_connection()
                self._strangers[connection] = _Stranger(time.monotonic(), spawn(self._greet(accepted, tls, connection)))
                await self._make_room()

    def admit(self, request: web.BaseRequest) -> None:
        self._strangers.pop(request.protocol, None)

    def drop_overdue(self) -> None:
        due = time.monotonic() - limits.LOGIN_S - 1
        for connection, _ in list(takewhile(lambda entry: entry[1].since < due, self._strangers.items())):
            self._drop(connection)

    async def _greet(self, accepted: socket.socket, tls: ssl.SSLContext | None, connection: web.RequestHandler) -> None:
        with contextlib.suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, accepted, ssl=tls)
            return
        accepted.close()
        self._strangers.pop(connection, None)

    async def _make_room(self) -> None:
        while len(self._strangers) >= MOST_STRANGERS:
            connection, oldest = next(iter(self._strangers.items()))
            has_gone = oldest.handshake.done() and not connection.transport
            if has_gone or time.monotonic() - oldest.since > _SAFE_FOR_S:
                self._drop(connection)
            else:
                await asyncio.sleep(0.01)

    def _drop(self, connection: web.RequestHandler) -> None:
        self._strangers.pop(connection).handshake.cancel()
        if connection.transport:
            connection.transport.abort()
