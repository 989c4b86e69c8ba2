"""A private sshd on loopback, and warm connections to it from each SSH peer, all with AES-GCM."""

import asyncio
import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Coroutine
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

CIPHER = "aes128-gcm@openssh.com"


def start_sshd(folder: Path, stack: ExitStack) -> int:
    """Its port. Sessions get `folder/home` as an empty HOME, so that no rc file slows them."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not sshd:
        sys.exit("The benchmarks need sshd and rsync: install openssh-server and rsync.")
    (folder / "home").mkdir(parents=True)
    for key in ("host_key", "key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": folder / "host_key",
        "AuthorizedKeysFile": folder / "key.pub",
        "PidFile": "none",
        "StrictModes": "no",
        "UsePAM": "no",
        "PasswordAuthentication": "no",
        "PermitUserRC": "no",
        "Ciphers": CIPHER,
        "MaxStartups": 200,
        "SetEnv": f"HOME={folder / 'home'}",
        "Subsystem": "sftp internal-sftp",
    }
    (folder / "sshd_config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # it will not start as root without this
    server = subprocess.Popen([sshd, "-D", "-f", folder / "sshd_config", "-E", folder / "sshd.log"])
    stack.callback(lambda: (server.terminate(), server.wait()))
    while server.poll() is None:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return port
        time.sleep(0.02)
    sys.exit(f"sshd did not start: {(folder / 'sshd.log').read_text()}")


class Ssh:
    """The sshd as seen through one port."""

    def __init__(self, folder: Path, port: int, stack: ExitStack) -> None:
        self.port = port
        self.user = getpass.getuser()
        self.host = f"{self.user}@127.0.0.1"
        self.home = folder / "home"
        self._folder = folder
        self._stack = stack
        self._runner = stack.enter_context(asyncio.Runner())

    @cached_property
    def options(self) -> list[str]:
        """For ssh, scp and `rsync -e`: they share one connection, which is already open."""
        settings = {
            "Port": self.port,
            "IdentityFile": self._folder / "key",
            "Ciphers": CIPHER,
            "StrictHostKeyChecking": "no",
            "UserKnownHostsFile": "/dev/null",
            "LogLevel": "error",
            "ControlPath": (control := self._folder / f"control-{self.port}"),
        }
        options = ["-F/dev/null", *(f"-o{name}={value}" for name, value in settings.items())]
        master = subprocess.Popen(["ssh", *options, "-MN", self.host], stdin=subprocess.DEVNULL)
        self._stack.callback(lambda: (master.terminate(), master.wait()))
        while not control.exists():
            assert master.poll() is None, "ssh could not connect"
            time.sleep(0.01)
        return options

    def wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Run AsyncSSH work, in this thread."""
        return self._runner.get_loop().run_until_complete(work)

    def asyncssh(self) -> Any:
        """A new connection; use it through `wait`."""
        import asyncssh

        async def connect() -> Any:
            return await asyncssh.connect(
                "127.0.0.1",
                self.port,
                username=self.user,
                client_keys=[self._folder / "key"],
                known_hosts=None,
                config=None,
                agent_path=None,
                encryption_algs=[CIPHER],
                compression_algs=None,
            )

        connection = self.wait(connect())
        self._stack.callback(lambda: (connection.close(), self.wait(connection.wait_closed())))
        return connection

    def fabric(self) -> Any:
        import fabric

        keywords = {"key_filename": str(self._folder / "key"), "allow_agent": False, "look_for_keys": False}
        config = fabric.Config(overrides={"load_ssh_configs": False, "run": {"in_stream": False}})
        connection = fabric.Connection(self.host, port=self.port, config=config, connect_kwargs=keywords)
        connection.open()
        return self._stack.enter_context(connection)

    def mitogen(self) -> Any:
        """A new context, with an SSH connection of its own."""
        return self._router.ssh(
            hostname="127.0.0.1",
            port=self.port,
            username=self.user,
            identity_file=str(self._folder / "key"),
            check_host_keys="ignore",
            compression=False,
            python_path=sys.executable,
            ssh_args=["-F/dev/null", f"-oCiphers={CIPHER}"],
        )

    @cached_property
    def _router(self) -> Any:
        import mitogen.master

        router = mitogen.master.Router()
        self._stack.callback(lambda: (router.broker.shutdown(), router.broker.join()))
        return router
