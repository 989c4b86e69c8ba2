"""The hub's three doors: TLS for devices, plain loopback for curl and tunnels, and a private one for its owner."""

import asyncio
import ipaddress
import socket
import ssl
import sys
import time

import psutil
from aiohttp import web

from snippbot_agent.protocol import limits
from snippbot_agent.protocol.errors import InvalidInput, SnippbotError
from snippbot_agent.support.dial import is_loopback, join_address, split_address
from snippbot_agent.support.threads import spawn
from snippbot_nb.home import HubHome
from snippbot_nb.hub.certificate import Certificate
from snippbot_nb.hub.strangers import Strangers

EVERYWHERE = "*"
DEFAULT_LOCAL_PORT = 18780
_VIRTUAL_INTERFACES = ("docker", "br-", "veth", "virbr", "vmnet", "bridge", "cni", "flannel")
_LONGEST_SOCKET_PATH = 100


class Listeners:
    def __init__(self, home: HubHome, certificate: Certificate) -> None:
        self.settings = home.settings()
        self.strangers = Strangers()
        self._home = home
        self._certificate = certificate
        self._servers: list[asyncio.Task[None]] = []
        self._opening_tls = asyncio.Lock()
        self._tls_is_open = False
        self._addresses: tuple[float, list[str]] = (0, [])

    async def start(self, application: web.Application, listen: str | None, local: str | None) -> None:
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        settings = self.settings
        settings.listen = _chosen(listen, settings.listen, limits.DEFAULT_PORT)
        settings.local = _chosen(local, settings.local, DEFAULT_LOCAL_PORT)
        if settings.local and not is_loopback(split_address(settings.local, 0)[0]):
            raise InvalidInput("--local is not encrypted, so it stays on loopback. Use --listen for other machines.")
        settings.local = await self._open(settings.local, ("127.0.0.1", DEFAULT_LOCAL_PORT), None, "--local")
        if settings.listening:
            await self.open_tls()
        await asyncio.to_thread(self._home.save, settings)

    async def open_for_owner(self) -> tuple[str | None, int | None]:
        """A Unix socket's path or, where there can be none, a TLS port on loopback."""
        path = str(self._home.socket)
        if sys.platform != "win32" and len(path.encode()) <= _LONGEST_SOCKET_PATH:
            self._home.socket.unlink(missing_ok=True)
            bound = socket.socket(socket.AF_UNIX)
            bound.bind(path)
            self._serve(bound, None)
            return path, None
        address = await self._open("127.0.0.1:0", ("", 0), self._certificate.context, "")
        return None, split_address(address, 0)[1]

    async def open_tls(self) -> None:
        """Open the listener for other machines, now and at every later start."""
        async with self._opening_tls:
            if not self._tls_is_open:
                default = (EVERYWHERE, limits.DEFAULT_PORT)
                self.settings.listen = await self._open(
                    self.settings.listen, default, self._certificate.context, "--listen"
                )
                self._tls_is_open = self.settings.listening = True
                await asyncio.to_thread(self._home.save, self.settings)

    def is_local(self, request: web.BaseRequest) -> bool:
        """Whether a request came in by `--local`, or by the owner's Unix socket."""
        return request.get_extra_info("sslcontext") is None

    def addresses(self) -> list[str]:
        """HOST:PORT for each way to the TLS listener, likeliest first."""
        if not self._tls_is_open or not self.settings.listen:
            return []
        host, port = split_address(self.settings.listen, 0)
        if host not in (EVERYWHERE, "0.0.0.0", "::"):
            return [self.settings.listen]
        if time.monotonic() > self._addresses[0]:  # a laptop's addresses change
            hosts = _own_hosts(with_ipv6=host != "0.0.0.0")
            self._addresses = (time.monotonic() + 2, [join_address(each, port) for each in hosts])
        return self._addresses[1]

    def offered_addresses(self) -> list[str]:
        """Those worth telling a device: its own loopback is not ours."""
        return [address for address in self.addresses() if not is_loopback(split_address(address, 0)[0])]

    def close(self) -> None:
        for server in self._servers:
            server.cancel()
        self._home.socket.unlink(missing_ok=True)

    def _serve(self, bound: socket.socket, tls: ssl.SSLContext | None) -> None:
        assert self._runner.server
        bound.listen(4096)
        self._servers.append(spawn(self.strangers.accept(bound, tls, self._runner.server)))

    async def _open(self, address: str | None, default: tuple[str, int], tls: ssl.SSLContext | None, flag: str) -> str:
        host, port = split_address(address, 0) if address else default
        try:
            bound = _bind(host, port)
        except OSError as error:
            if address:
                raise SnippbotError(
                    f"The hub cannot listen on {address}: {error.strerror}. "
                    f"Free that port, or choose another with `snippbot-nb hub start {flag} HOST:PORT`."
                ) from None
            bound = _bind(host, 0)
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._serve(bound, tls)
        return join_address(host, bound.getsockname()[1])


def _chosen(wanted: str | None, kept: str | None, default_port: int) -> str | None:
    """The address to listen on. Port 0 means any free port, which is then kept."""
    if not wanted:
        return kept
    host, port = split_address(
        EVERYWHERE + wanted if wanted.count(":") == 1 and wanted[0] == ":" else wanted, default_port
    )
    return kept if kept and not port and split_address(kept, 0)[0] == host else join_address(host, port)


def _bind(host: str, port: int) -> socket.socket:
    if host in (EVERYWHERE, "::") and socket.has_dualstack_ipv6():
        return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server(("" if host == EVERYWHERE else host, port), family=family)


def _own_hosts(*, with_ipv6: bool) -> list[str]:
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    ranked = sorted(
        (interface.startswith(_VIRTUAL_INTERFACES), ip.version, not ip.is_private, str(ip))
        for interface, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if interface in up and (address.family == socket.AF_INET or (with_ipv6 and address.family == socket.AF_INET6))
        if not (ip := ipaddress.ip_address(address.address)).is_loopback and not ip.is_link_local
    )
    name = socket.gethostname().lower()
    return list(dict.fromkeys([*(entry[-1] for entry in ranked[:12]), f"{name.partition('.')[0]}.local", name]))
