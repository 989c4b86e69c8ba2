"""All the ports that an agent holds."""

import asyncio

from snippbot_agent.capabilities import SHELL, turned_off
from snippbot_agent.device import DeviceContext
from snippbot_agent.ports.finding import locate, require_serial_device
from snippbot_agent.ports.port import Port, Settings
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.support.threads import in_thread, spawn

_MOST_OPEN = 64
_MOST_KEPT_CLOSED = 4


class Rack:
    def __init__(self, device: DeviceContext) -> None:
        self.ports: list[Port] = []  # the most recently opened first
        self._device = device
        self._opening = asyncio.Lock()

    @property
    def in_use(self) -> bool:
        return any(port.is_open for port in self.ports)

    async def open(self, name: str, settings: Settings) -> tuple[Port, int]:
        """The port, and where its recording stood. A cancel cannot leave a handle that nothing records from."""
        opened = await asyncio.shield(spawn(self._open_or_explain(name.strip(), settings)))
        if isinstance(opened, CommandError):
            raise opened
        return opened

    async def find(self, name: str) -> Port:
        """An open port, or one whose recording is still kept."""
        name = name.strip()
        if port := next((port for port in self.ports if port.path == name), None):
            return port
        path = await in_thread(lambda: _leads_to(name))
        if port := next(
            (port for port in self.ports if port.path == path or (not path and name in port.aliases)), None
        ):
            return port
        raise CommandError(f"{name} is not open. Open it with open_serial first.")

    def recording(self, recording_id: str) -> Port:
        if port := next((port for port in self.ports if port.id == recording_id), None):
            return port
        raise CommandError("The port is no longer open: it was closed, or the agent restarted. Open it again.")

    async def close(self) -> None:
        await asyncio.gather(*(port.close() for port in self.ports))

    async def _open_or_explain(self, name: str, settings: Settings) -> tuple[Port, int] | CommandError:
        try:
            async with self._opening:
                return await self._open(name, settings)
        except CommandError as error:
            return error

    async def _open(self, name: str, settings: Settings) -> tuple[Port, int]:
        path = await in_thread(lambda: locate(name))
        port = next((port for port in self.ports if port.is_open and port.path == path), None)
        if not port:
            require_serial_device(path, has_shell=not turned_off(SHELL, self._device.config))
            if sum(port.is_open for port in self.ports) >= _MOST_OPEN:
                raise CommandError(f"A device may hold at most {_MOST_OPEN} ports open. Close one.")
            unplugged = [port for port in self.ports if not port.is_open and not port.closed_on_purpose]
            back = await in_thread(lambda: [port for port in unplugged if _is_back_at(port, path)])
            port = back[0] if back else Port(path, self._device.clock)
        offset = port.recording.end
        await port.open(path, settings)
        port.aliases |= {name} - {path}
        self.ports = [port, *(other for other in self.ports if other is not port)]
        for stale in [other for other in self.ports if not other.is_open][_MOST_KEPT_CLOSED:]:
            self.ports.remove(stale)
        return port, offset


def _is_back_at(port: Port, path: str) -> bool:
    """Whether this is the same board, plugged in again. Its path may have changed, or gone to another board."""
    return all(_leads_to(alias) == path for alias in port.aliases) if port.aliases else port.path == path


def _leads_to(name: str) -> str | None:
    try:
        return locate(name)
    except CommandError:
        return None
