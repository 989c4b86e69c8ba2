"""Sends jobs with side effects while links are cut and frozen and processes killed, then audits every job."""

import json
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

import snippbot_nb as snb
from benchmarks import fault_client

# Waits are a fifth of the real ones, so that freezes of seconds cross the limits on silence and lateness.
TIME_SCALE = 0.2
SILENCE_S = 45 * TIME_SCALE
PATIENCE_S = 120
FAULTS = {"cut link": 5, "frozen link": 4, "killed hub": 1.5, "killed client": 2, "killed agent": 2}


@dataclass
class Audit:
    faults: Counter[str] = field(default_factory=Counter)
    statuses: Counter[str] = field(default_factory=Counter)
    output_bytes: int = 0
    violations: list[str] = field(default_factory=list)


class FaultRun:
    """Every third agent polls. Only odd-numbered agents are ever killed, so the others may never lose a job."""

    def __init__(self, stack: ExitStack, *, jobs: int, agents: int, seed: int, seconds_between_faults: float) -> None:
        self.hub = stack.enter_context(snb.testing.local_fleet(0, env={"SNIPPBOT_TIME_SCALE": str(TIME_SCALE)}))
        self.folder, self.total, self.gap_s = self.hub.folder, jobs, seconds_between_faults
        self.chance = random.Random(seed)
        self.audit = Audit()
        self.kills: list[tuple[str, float]] = []
        self.relays = []
        for number in range(agents):
            invitation = self.hub.pair()
            relay = stack.enter_context(snb.testing.Relay(int(invitation.addresses[0].rpartition(":")[2])))
            agent = self.hub.new_agent(f"pi-{number}", config={"transport": "poll" if number % 3 == 2 else "auto"})
            agent.pair(invitation.code, f"127.0.0.1:{relay.port}")
            agent.start()
            self.relays.append(relay)
        self.agents = list(self.hub.agents.values())
        self.hub.wait_online(*self.agents)

    def run(self) -> Audit:
        (self.folder / "tickets").touch()
        self.clients = [self._start_client() for _ in range(3)]
        every_kind_first = list(FAULTS)
        while (sent := (self.folder / "tickets").stat().st_size) < self.total or every_kind_first:
            time.sleep(self.chance.expovariate(1 / self.gap_s))
            if sent:
                kinds = self.chance.choices(list(FAULTS), list(FAULTS.values()))
                self._inject(every_kind_first.pop() if every_kind_first else kinds[0])
            self.clients = [client if client.poll() in (None, 0) else self._start_client() for client in self.clients]
        for relay in self.relays:
            relay.thaw()
        for client in self.clients:
            client.wait()
        self._check_every_job()
        return self.audit

    def _start_client(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "benchmarks.fault_client", str(self.folder), str(self.total)]
        env = {**self.agents[0].env, "SNIPPBOT_NB_HOME": str(self.hub.home.folder)}
        return subprocess.Popen(command, env=env, cwd=Path(__file__).parent.parent)

    def _inject(self, fault: str) -> None:
        self.audit.faults[fault] += 1
        relay = self.chance.choice(self.relays)
        if fault == "cut link":
            relay.cut()
        elif fault == "frozen link":
            relay.freeze()
            seconds = self.gap_s * self.chance.choices([0.3, 3, 15], [6, 3, 1])[0]
            then_cut = self.chance.random() < 0.5
            timer = threading.Timer(seconds, lambda: (then_cut and relay.cut(), relay.thaw()))
            timer.daemon = True
            timer.start()
        elif fault == "killed hub":
            with suppress(psutil.NoSuchProcess):
                if pid := self.hub.home.daemon.pid():
                    psutil.Process(pid).kill()
        elif fault == "killed client":
            self.chance.choice(self.clients).kill()
        else:
            agent = self.chance.choice(self.agents[1::2])
            agent.kill()
            self.kills.append((agent.name, time.time()))
            agent.start()

    def _check_every_job(self) -> None:
        history, problems = self.hub.history_columns(), self.audit.violations
        results, patience_until = {}, time.monotonic() + PATIENCE_S
        for job_id, label in zip(history["id"], history["label"], strict=True):
            if int(label) in results:
                problems.append(f"job {label} is in history twice")
            job = self.hub.job(job_id)
            with suppress(snb.DeviceOffline, snb.WaitTimedOut):  # judged below, by its status
                job.wait(max(5, patience_until - time.monotonic()), check=False, progress=lambda jobs: None)
            results[int(label)] = snb.Result(job)
        runs = Counter(map(int, (self.folder / "runs").read_text().split()))
        problems += [f"job {number} ran, but is not in history" for number in runs.keys() - results.keys()]
        for number, result in results.items():
            self.audit.statuses[str(result.status)] += 1
            self.audit.output_bytes += len(result.stdout_bytes)
            if problem := self._problem_with(number, result, runs[number]):
                problems.append(f"job {number} ({result.id} on {result.device}, {result.status}): {problem}")
        for number, seen in map(json.loads, (self.folder / "seen").read_text().splitlines()):
            if number not in results or seen != fault_client.describe(results[number]):
                problems.append(f"job {number}: its client was told {seen}, which the hub now contradicts")

    def _problem_with(self, number: int, result: snb.Result, runs: int) -> str | None:
        expected, record = fault_client.expected_output(number), result.job.record
        if runs > 1:
            return f"it ran {runs} times"
        if not expected.startswith(result.stdout_bytes) or (result.stdout_bytes and not runs):
            return "its output is wrong"
        if result.status in ("success", "error"):
            whole = (runs, result.stdout_bytes, result.exit_code) == (1, expected, fault_client.plan(number)[2])
            return None if whole else f"its output or exit code is wrong: {result.error}"
        if result.status == "undelivered":
            return "it ran" if runs else None
        if result.status == "cancelled":
            return None if record.cancel_requested or not runs else "nobody cancelled it"
        if result.status == "lost" and record.finished_at:
            # The hub may send to a dead agent for as long as a frozen link hides its death.
            window = (record.created_at - SILENCE_S, record.finished_at)
            killed = any(name == result.device and window[0] < at < window[1] for name, at in self.kills)
            return None if killed else "its agent was not killed"
        return f"it has no true ending: {record}"
