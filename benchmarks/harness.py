"""What a suite is given: a hub, devices and SSH peers at any latency, and ways to time and record."""

import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

import snippbot_nb as snb
from benchmarks.peers import Ssh, start_sshd

US = "snippbot-nb"
BEST = "the best peer"
DEFAULTS = {"heartbeat_interval": 15}  # a local fleet's agents would otherwise beat each second


@dataclass
class Row:
    """A timing beside its peers, or one figure."""

    title: str
    unit: str
    medians: dict[str, float]
    quartiles: dict[str, tuple[float, float]] = field(default_factory=dict)
    peer: str | None = None  # `at_most` is a ratio to this peer; with None it is in `unit`
    at_most: float | None = None

    @property
    def score(self) -> float:
        return self.medians[US] / (self.medians[self.peer] if self.peer else 1)

    @property
    def met(self) -> bool | None:
        return None if self.at_most is None else self.score <= self.at_most


class Bench:
    """Each suite gets a new one, and all that it started is removed afterwards."""

    def __init__(self, stack: ExitStack, on_row: Callable[[Row], None], *, quick: bool) -> None:
        self.stack = stack
        self.quick = quick  # fewer rounds and smaller inputs: checks that a suite runs, and gives no figures to quote
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="snb-bench-")))
        self._on_row = on_row
        self._ssh: dict[int, Ssh] = {}

    @cached_property
    def hub(self) -> snb.testing.LocalFleet:
        return self.stack.enter_context(snb.testing.local_fleet(0))

    def agent(self, round_trip_ms: int = 0) -> snb.testing.LocalAgent:
        """A started agent, with default settings, whose link to the hub has this latency."""
        name = f"at-{round_trip_ms}ms"
        if name not in self.hub.agents:
            invitation = self.hub.pair()
            port = self.delayed(int(invitation.addresses[0].rpartition(":")[2]), round_trip_ms)
            self.hub.wait_online(self.start_agent(name, invitation.code, f"127.0.0.1:{port}"))
        return self.hub.agents[name]

    def start_agent(self, name: str, code: str, address: str) -> snb.testing.LocalAgent:
        agent = self.hub.new_agent(name, config=DEFAULTS)
        # Like an SSH session's, since bash starts more slowly with many variables, with a locale, or without SHELL.
        agent.env = {key: value for key, value in agent.env.items() if key in ("HOME", "PATH", *self.hub.env)}
        agent.env["SHELL"] = "/bin/bash"
        agent.pair(code, address)
        agent.start()
        return agent

    def device(self, round_trip_ms: int = 0) -> snb.Device:
        return self.hub.device(self.agent(round_trip_ms).name)

    def ssh(self, round_trip_ms: int = 0) -> Ssh:
        if round_trip_ms not in self._ssh:
            port = self.delayed(self._sshd_port, round_trip_ms)
            self._ssh[round_trip_ms] = Ssh(self.folder / "ssh", port, self.stack)
        return self._ssh[round_trip_ms]

    def delayed(self, port: int, round_trip_ms: int) -> int:
        """A loopback port that leads to `port`, with this latency added."""
        if not round_trip_ms:
            return port
        command = [sys.executable, str(Path(__file__).with_name("delay.py")), str(port), str(round_trip_ms / 2)]
        relay = self.stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert relay.stdout
        return int(relay.stdout.readline())

    def compare(
        self,
        title: str,
        contenders: Mapping[str, Callable[[], Any]],
        *,
        rounds: int,
        check: Callable[[str, Any], None],
        prepare: Callable[[str], None] = lambda name: None,
        peer: str | None = None,
        at_most: float | None = None,
        repeats: int = 1,
    ) -> Row:
        """Time the contenders in turns, in ms, after one round to warm up. Ours is named `US`.

        Outside the timing, `prepare(name)` runs before each call, and `check(name, returned)` must assert that it
        really did the work. The target is `at_most` times `peer` (or `BEST`), or without a peer `at_most` ms.
        Each turn is `repeats` calls in a row, each timed alone.
        """
        samples: dict[str, list[float]] = {name: [] for name in contenders}
        names = list(contenders)
        for number in range(1 + (min(rounds, 2) if self.quick else rounds)):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                for _ in range(repeats):
                    prepare(name)
                    started = time.perf_counter()
                    returned = contenders[name]()
                    elapsed_ms = (time.perf_counter() - started) * 1000
                    check(name, returned)
                    del returned
                    if number:
                        samples[name].append(elapsed_ms)
        medians = {name: statistics.median(times) for name, times in samples.items()}
        quartiles = {name: _quartiles(times) for name, times in samples.items()}
        if peer == BEST:
            peer = min((name for name in medians if name != US), key=medians.__getitem__)
        return self._record(Row(title, "ms", medians, quartiles, peer, at_most))

    def time(
        self,
        title: str,
        work: Callable[[], Any],
        *,
        rounds: int,
        check: Callable[[Any], Any],
        at_most: float | None = None,
    ) -> Row:
        """Time something that has no peer. `check(returned)` must be true."""

        def require(name: str, returned: Any) -> None:
            assert check(returned), f"{title}: wrong result"

        return self.compare(title, {US: work}, rounds=rounds, check=require, at_most=at_most)

    def figure(self, title: str, value: float, unit: str, *, at_most: float | None = None) -> Row:
        """Record something that the suite measured itself."""
        return self._record(Row(title, unit, {US: value}, at_most=at_most))

    def hub_process(self) -> psutil.Process:
        return psutil.Process(self.hub.status().pid)

    @cached_property
    def _sshd_port(self) -> int:
        return start_sshd(self.folder / "ssh", self.stack)

    def _record(self, row: Row) -> Row:
        self._on_row(row)
        return row


@contextmanager
def memory_growth(processes: Mapping[str, psutil.Process]) -> Iterator[dict[str, float]]:
    """Gives, for each process, the most MB that its resident memory has risen within the block."""
    before = {name: process.memory_info().rss for name, process in processes.items()}
    growth, done = dict.fromkeys(processes, 0.0), threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            for name, process in processes.items():
                growth[name] = max(growth[name], (process.memory_info().rss - before[name]) / 1e6)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield growth
    finally:
        done.set()
        watcher.join()


def wait_for(condition: Callable[[], Any], patience_s: float = 400) -> Any:
    """Asks seldom, so as not to load what is being measured."""
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.25)
    return value


def seconds_taken(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _quartiles(times: list[float]) -> tuple[float, float]:
    low, _, high = statistics.quantiles(times, n=4, method="inclusive") if len(times) > 1 else times * 3
    return low, high
