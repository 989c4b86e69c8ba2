"""Both command-line programs, each call in a new process."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import US, Bench

PROGRAMS = Path(sys.executable).parent


def run(bench: Bench) -> None:
    device, ssh = bench.device(), bench.ssh()
    env = {**os.environ, **bench.hub.env, "SNIPPBOT_NB_HOME": str(bench.hub.home.folder)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

    def call(program: str | Path, *words: str) -> Callable[[], bytes]:
        return lambda: subprocess.check_output([program, *words], env=env, stdin=subprocess.DEVNULL)

    def check(name: str, output: bytes) -> None:
        assert output == b"42\n", name

    ours, agent = PROGRAMS / "snippbot-nb", PROGRAMS / "snippbot-device"
    bench.time("Starting Python alone", call(sys.executable, "-c", "print(1)"), rounds=15, check=bool)
    for program in (ours, agent):
        bench.time(f"`{program.name} --version`", call(program, "--version"), rounds=15, check=bool, at_most=100)
    status = call(agent, "--config", str(bench.agent().paths.config), "status")
    bench.time("`snippbot-device status`", status, rounds=10, check=lambda said: b"Connected" in said)

    script = "echo $((6 * 7))"
    # As typed at a prompt: the agent's link is up, and ssh has no connection yet.
    fresh_ssh = call("ssh", "-n", "-o", "ControlPath=none", *ssh.options, ssh.host, script)
    contenders = {US: call(ours, "run", "--on", device.name, script), "OpenSSH, new connection": fresh_ssh}
    bench.compare("`snippbot-nb run`", contenders, rounds=15, check=check, peer="OpenSSH, new connection", at_most=1)

    devices = call(ours, "devices", "--json")
    bench.time("`snippbot-nb devices`", devices, rounds=15, check=lambda said: json.loads(said)[0]["online"])
    count = 100 if bench.quick else 5000
    for _ in range(count):
        device.shell("true", label="many")
    bench.time(
        "`snippbot-nb history`", call(ours, "history", "-n", "20"), rounds=15, check=lambda said: b"many" in said
    )
    whole = call(ours, "history", "--label", "many", "--json")
    title = f"`snippbot-nb history --json`, {count:,} jobs"
    bench.time(title, whole, rounds=10, check=lambda said: len(json.loads(said)) == count)
