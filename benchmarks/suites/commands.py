"""Running a command, beside the SSH tools and ipyparallel."""

import asyncio
import logging
import os
import subprocess
from collections.abc import Callable
from typing import Any

from benchmarks.harness import US, Bench

OUTPUT_BYTES = 32 * 1024 * 1024
Runner = Callable[[str], bytes]  # runs a script, raises unless it exits with 0, and returns its stdout


def run(bench: Bench) -> None:
    near = runners(bench, 0) | {"ipyparallel": ipyparallel_runner(bench)}
    compare(bench, "`true`, loopback", near, "true", b"", rounds=15, repeats=20, at_most=1.0)
    compare(bench, "`true`, 20 ms", runners(bench, 20), "true", b"", rounds=8, repeats=5, at_most=0.56)

    content = os.urandom(OUTPUT_BYTES)
    (bench.folder / "output").write_bytes(content)
    del near["Fabric"]  # it takes output only as text

    def prune(name: str) -> None:
        """Or ours alone would need 32 MiB of untouched memory each round, which a virtual machine is slow to give."""
        if name == US:
            bench.hub.prune(before=0)

    compare(
        bench, "32 MiB of output", near, f"cat {bench.folder}/output", content, rounds=15, prepare=prune, at_most=1.5
    )

    fan_out(bench, 4 if bench.quick else 50)


def compare(bench: Bench, title: str, tools: dict[str, Runner], script: str, expected: bytes, **options: Any) -> None:
    def check(name: str, output: bytes) -> None:
        assert output == expected, name

    for name, tool in tools.items():  # `true` alone would not show that a shell ran
        assert tool("echo $((6 * 7))") == b"42\n", name
    contenders = {name: (lambda tool=tool: tool(script)) for name, tool in tools.items()}
    bench.compare(title, contenders, check=check, peer="AsyncSSH", **options)


def runners(bench: Bench, round_trip_ms: int) -> dict[str, Runner]:
    device, ssh = bench.device(round_trip_ms), bench.ssh(round_trip_ms)
    connection, context, fabric, options = ssh.asyncssh(), ssh.mitogen(), ssh.fabric(), ssh.options
    return {
        US: lambda script: device.shell(script).stdout_bytes,
        "AsyncSSH": lambda script: ssh.wait(connection.run(script, check=True, encoding=None)).stdout,
        "Mitogen": lambda script: context.call(subprocess.check_output, bash(script), stdin=subprocess.DEVNULL),
        "OpenSSH": lambda script: subprocess.check_output(["ssh", "-n", *options, ssh.host, script]),
        "Fabric": lambda script: fabric.run(script, hide=True).stdout.encode(),
    }


def bash(script: str) -> list[str]:
    # Without --norc, a bash that sshd is an ancestor of reads rc files.
    return ["/bin/bash", "--norc", "-c", script]


def ipyparallel_runner(bench: Bench) -> Runner:
    import ipyparallel

    cluster = ipyparallel.Cluster(n=1, profile_dir=str(bench.folder / "ipython"), log_level=logging.ERROR)
    client = bench.stack.enter_context(cluster)
    return lambda script: client[0].apply_sync(subprocess.check_output, bash(script))


def fan_out(bench: Bench, count: int) -> None:
    invitation = bench.hub.pair(uses=count)
    bench.hub.wait_online(
        *[bench.start_agent(f"many-{n}", invitation.code, invitation.addresses[0]) for n in range(count)]
    )
    fleet, ssh = bench.hub.fleet("many-*"), bench.ssh()
    connections = [ssh.asyncssh() for _ in range(count)]
    contexts = [ssh.mitogen() for _ in range(count)]

    async def with_asyncssh() -> list[bytes]:
        results = await asyncio.gather(*(each.run("echo hi", check=True, encoding=None) for each in connections))
        return [result.stdout for result in results]

    def with_mitogen() -> list[bytes]:
        calls = [
            each.call_async(subprocess.check_output, bash("echo hi"), stdin=subprocess.DEVNULL) for each in contexts
        ]
        return [call.get().unpickle() for call in calls]

    def check(name: str, outputs: list[bytes]) -> None:
        assert outputs == [b"hi\n"] * count, name

    contenders = {
        US: lambda: [result.stdout_bytes for result in fleet.shell("echo hi").values()],
        "AsyncSSH": lambda: ssh.wait(with_asyncssh()),
        "Mitogen": with_mitogen,
    }
    bench.compare(f"`echo hi` on {count} devices", contenders, rounds=30, check=check, peer="AsyncSSH", at_most=0.85)
