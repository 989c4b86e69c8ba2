"""The real stock agent, as a black box: it is proprietary, so it lives in a throwaway venv of its own."""

import os
import subprocess
import sys

import psutil
import pytest
import tomlkit
from uv import find_uv_bin

from harness import lacking, wait_until

STOCK_AGENT = "snippbot-device==0.1.7"
# Read before the tests replace HOME: it holds the user's index settings, and uv's cache.
_INSTALL_ENV = dict(os.environ)


@pytest.fixture(scope="session")
def stock_program(tmp_path_factory):
    venv = tmp_path_factory.mktemp("stock-venv")
    for step in (["venv", "--python", sys.executable, venv], ["pip", "install", "--python", venv, STOCK_AGENT]):
        ran = subprocess.run([find_uv_bin(), *step], env=_INSTALL_ENV, capture_output=True, text=True, cwd=venv)
        if ran.returncode:
            lacking(f"{STOCK_AGENT} cannot be installed: {ran.stderr}")
    return venv / "bin" / "snippbot-device"


class StockAgent:
    def __init__(self, program, hub, name):
        self.program, self.hub, self.name = program, hub, name
        self.home = hub.folder / name
        self.config = self.home / ".snippbot-device" / "config.toml"
        self.env = {**hub.env, "HOME": str(self.home), "PATH": os.environ["PATH"], "COLUMNS": "300"}
        self.home.mkdir()

    def pair(self, code, address=None):
        """What it printed."""
        port = (address or self.hub.home.settings().local).rpartition(":")[2]
        flags = ["--host", "127.0.0.1", "--port", port, "--code", code, "--name", self.name]
        return subprocess.run(
            [self.program, "pair", *flags], env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout

    def start(self, capabilities=("bash", "python", "filesystem", "system_info"), heartbeat_interval=5):
        config = tomlkit.parse(self.config.read_text())
        config["updates"]["auto_update"] = False
        config["capabilities"]["capabilities"] = list(capabilities)
        config["performance"]["heartbeat_interval"] = heartbeat_interval
        self.config.write_text(tomlkit.dumps(config))
        with open(self.home.with_name(f"{self.name}.log"), "ab") as log:
            self.process = psutil.Popen(
                [self.program, "start", "-f"], env=self.env, cwd="/", stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def join(self, address=None, **settings):
        """Pair, start, and wait until it is online."""
        invitation = self.hub.pair(["stock"], stock=True)
        assert "successful" in self.pair(invitation.code, address)
        self.start(**settings)
        self.device = invitation.wait()
        wait_until(lambda: self.device.refresh()[0].online)
        return self


@pytest.fixture(scope="session")
def new_stock_agent(stock_program):
    """The fleet that it is given ends it."""
    return lambda hub, name: StockAgent(stock_program, hub, name)
