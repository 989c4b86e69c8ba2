"""The agent's end of the program that reads the screen.

In the agent itself, a few large pictures would leave its memory several times as big for good, and an X server that
hangs would hold a thread for ever. The program stays for a while, since starting it takes longer than a picture.
"""

import asyncio
import contextlib
import subprocess
import sys

import msgspec

from snippbot_agent.capture.apart import Capture
from snippbot_agent.capture.screen import LENGTH, Look
from snippbot_agent.device import DeviceContext
from snippbot_agent.jobs.process import inherited_environment
from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import spawn

_LINGER_S = limits.DELIVERY_S / 2


class ScreenReader:
    """For one caller at a time."""

    def __init__(self, device: DeviceContext) -> None:
        self._env = inherited_environment(*device.config.blocked_env_vars)
        self._process: asyncio.subprocess.Process | None = None
        self._lingering: asyncio.TimerHandle | None = None

    async def take(self, look: Look) -> Capture:
        if self._lingering:
            self._lingering.cancel()
        try:
            capture = await self._ask(msgspec.msgpack.encode(look))
        except (asyncio.IncompleteReadError, ConnectionError):
            self._end()
            raise CommandError("The program that reads the screen crashed. Try again.") from None
        except BaseException:
            self._end()
            raise
        if not look.live:
            self._lingering = asyncio.get_running_loop().call_later(_LINGER_S, self._end)
        if capture.error:
            raise CommandError(capture.error)
        return capture

    async def close(self) -> None:
        if ending := self._end():
            await ending

    async def _ask(self, request: bytes) -> Capture:
        if not self._process or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "snippbot_agent.capture.screen"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._env,
                limit=limits.MIB,
                **system.OWN_GROUP,
            )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(LENGTH.pack(len(request)) + request)
        (size,) = LENGTH.unpack(await self._process.stdout.readexactly(LENGTH.size))
        return msgspec.msgpack.decode(await self._process.stdout.readexactly(size), type=Capture)

    def _end(self) -> asyncio.Task[tuple[bytes, bytes]] | None:
        process, self._process = self._process, None
        if not process:
            return None
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        return spawn(process.communicate())
