"""Copying files in both directions, listing and opening them, and round trips of the largest sizes."""

import filecmp
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import BEST, US, Bench, memory_growth

MIB = 2**20
FLAT_MB = 64


def run(bench: Bench) -> None:
    size = (8 if bench.quick else 128) * MIB
    large = _make_file(bench.folder / "large", size)
    small = _make_tree(bench.folder / "small", 1000, 4096)
    for round_trip_ms, where in ((0, "loopback"), (20, "20 ms")):
        peers = _Peers(bench, round_trip_ms)
        for command in ("put", "get"):
            title = f"{command.title()} {size // MIB} MiB, {where}"
            target = (BEST, 0.5) if round_trip_ms else ("scp", 1.5)
            # At 20 ms SFTP clients pay round trips for each file or block, and would take minutes.
            slow = ["AsyncSSH"] if round_trip_ms else ["AsyncSSH", "Fabric"]
            peers.compare(title, command, large, ["scp", "rsync", *slow], *target)
            title = f"{command.title()} 1,000 files of 4 KiB, {where}"
            peers.compare(title, command, small, ["rsync"] + ["AsyncSSH"] * (not round_trip_ms), "rsync", 0.5)
    _lesser_calls(bench, large, small)
    _round_trip(bench, "a 2 GiB file", _make_file(bench.folder / "huge", 2048 * MIB // (64 if bench.quick else 1)))
    _round_trip(bench, "20,000 files", _make_tree(bench.folder / "many", 2000 if bench.quick else 20_000, 1024))


class _Peers:
    def __init__(self, bench: Bench, round_trip_ms: int) -> None:
        self._bench = bench
        self._device, self._home = bench.device(round_trip_ms), bench.agent(round_trip_ms).home
        self._ssh = ssh = bench.ssh(round_trip_ms)
        connection = ssh.asyncssh()

        async def start_sftp() -> Any:
            return await connection.start_sftp_client()

        self._sftp = ssh.wait(start_sftp())
        self._fabric = None if round_trip_ms else ssh.fabric()

    def compare(self, title: str, command: str, content: Path, peers: list[str], peer: str, at_most: float) -> None:
        """Every contender copies the same source to the same new path."""
        source, copy = content, self._home / "copy"
        if command == "get":
            source, copy = self._home / content.name, self._bench.folder / "copy"
            content.rename(source)
        contenders = self._contenders(command, source, copy)
        self._bench.compare(
            title,
            {name: contenders[name] for name in [US, *peers]},
            rounds=5,
            prepare=lambda name: _remove(copy),
            check=lambda name, returned: _require_same(source, copy),
            peer=peer,
            at_most=at_most,
        )
        _remove(copy)
        source.rename(content)

    def _contenders(self, command: str, source: Path, copy: Path) -> dict[str, Callable[[], Any]]:
        ssh, slash = self._ssh, "/" * source.is_dir()
        ends = [f"{source}{slash}", f"{ssh.host}:{copy}"]
        if command == "get":
            ends = [f"{ssh.host}:{source}{slash}", str(copy)]
        shell = shlex.join(["ssh", *ssh.options])
        return {
            US: lambda: getattr(self._device, command)(source, copy, progress_bar=False),
            "scp": lambda: subprocess.run(["scp", "-q", *ssh.options, *ends], check=True),
            "rsync": lambda: subprocess.run(["rsync", "-a", "-e", shell, *ends], check=True),
            "AsyncSSH": lambda: ssh.wait(getattr(self._sftp, command)(str(source), str(copy), recurse=True)),
            "Fabric": lambda: getattr(self._fabric, command)(str(source), str(copy)),
        }


def _lesser_calls(bench: Bench, large: Path, small: Path) -> None:
    device, home = bench.device(), bench.agent().home
    device.put(small, "small")
    bench.time(
        "Put 1,000 unchanged files",
        lambda: device.put(small, "small"),
        rounds=5,
        check=lambda result: result.data["unchanged"] == 1000,
    )
    versions = [small, _make_tree(bench.folder / "other", 1000, 4096)]
    bench.time(
        "Put 1,000 files over older ones, each synced",
        lambda: (versions.reverse(), device.put(versions[0], "small"))[1],
        rounds=3,
        check=lambda result: result.data["copied"] == 1000,
    )
    for count in (1000, 10_000):
        folder = _make_tree(home / f"list-{count}", count, 1, per_folder=count) / "0"
        bench.time(
            f"List a folder of {count:,} files",
            lambda folder=folder: device.list_directory(folder),
            rounds=5,
            check=lambda frame, count=count: len(frame) == count,
        )
    device.put(large, "large")
    content = large.read_bytes()

    def read() -> bytes:
        with device.open("large") as file:
            return file.read()

    bench.time(f"Read {len(content) // MIB} MiB through open()", read, rounds=3, check=lambda data: data == content)


def _round_trip(bench: Bench, what: str, source: Path) -> None:
    device, agent, back = bench.device(), bench.agent(), bench.folder / "back"
    what += " (made smaller)" * bench.quick
    processes = {"client": psutil.Process(), "hub": bench.hub_process(), "agent": agent.process}
    with memory_growth(processes) as growth:
        started = time.perf_counter()
        device.put(source, "there", progress_bar=False)
        device.get("there", back, progress_bar=False)
        elapsed_s = time.perf_counter() - started
    _require_same(source, back)
    bench.figure(f"Round trip of {what}, exact", elapsed_s, "s")
    for name, megabytes in growth.items():
        bench.figure(f"Round trip of {what}: peak rise in the {name}'s memory", megabytes, "MB", at_most=FLAT_MB)
    for path in (source, back, agent.home / "there"):
        _remove(path)


def _make_file(path: Path, size: int) -> Path:
    with path.open("wb") as file:
        for _ in range(size // MIB):
            file.write(os.urandom(MIB))
    return path


def _make_tree(root: Path, count: int, size: int, per_folder: int = 100) -> Path:
    for number in range(count):
        folder = root / str(number // per_folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file-{number}.bin").write_bytes(os.urandom(size))
    return root


def _require_same(source: Path, copy: Path) -> None:
    if source.is_dir():
        assert sorted(os.listdir(source)) == sorted(os.listdir(copy)), f"{copy} has other entries"
        for entry in source.iterdir():
            _require_same(entry, copy / entry.name)
    else:
        filecmp.clear_cache()
        assert filecmp.cmp(source, copy, shallow=False), f"{copy} differs"


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
