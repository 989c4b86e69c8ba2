"""One client of the fault run: `python -m benchmarks.fault_client FOLDER TOTAL`. It is killed at random."""

import contextlib
import hashlib
import json
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import snippbot_nb as snb

THREADS = 8


def plan(number: int) -> tuple[int, float, int]:
    """How many lines job `number` prints in each half, how long it pauses between them, and its exit code."""
    chance = random.Random(number)
    return chance.choices([1, 300, 50_000], [80, 18, 2])[0], chance.choices([0, 0.05, 1], [75, 22, 3])[0], number % 3


def expected_output(number: int) -> bytes:
    lines = plan(number)[0]
    return b"".join(b"%d\n" % line for line in range(number, number + 2 * lines))


def script(number: int) -> str:
    lines, pause, code = plan(number)
    first, second = f"seq {number} {number + lines - 1}", f"seq {number + lines} {number + 2 * lines - 1}"
    return f'echo {number} >> "$RUNS"; {first}; {f"sleep {pause}; " * bool(pause)}{second}; exit {code}'


def describe(result: snb.Result) -> list[object]:
    return [result.status, result.exit_code, hashlib.sha256(result.stdout_bytes).hexdigest()]


def append(path: Path, data: bytes) -> int:
    """Returns where the file then ended, which no other appender can be told."""
    with open(path, "ab", buffering=0) as file:
        file.write(data)
        return file.tell()


def send_jobs(devices: list[snb.Device], folder: Path, total: int) -> None:
    while (number := append(folder / "tickets", b".")) <= total:
        chance = random.Random(-number)
        device, queue_for = chance.choice(devices), chance.choice([None, 20, 20])
        options = {"script": script(number), "env": {"RUNS": folder / "runs"}, "label": str(number)}
        with contextlib.suppress(snb.DeviceOffline, snb.HubUnavailable, snb.WaitTimedOut):
            job = device.start("shell", queue_for=queue_for, **options)
            if chance.random() < 0.03:
                job.cancel()
            # The rest is checked afterwards; waiting long would leave the healthy devices idle.
            result = job.wait(1.5, check=False, progress=lambda jobs: None)
            append(folder / "seen", json.dumps([number, describe(result)]).encode() + b"\n")


if __name__ == "__main__":
    sys.stderr = open(Path(sys.argv[1]) / "client.log", "a", buffering=1)  # noqa: SIM115
    fleet = list(snb.connect().fleet("all"))
    with ThreadPoolExecutor(THREADS) as pool:
        for sender in [pool.submit(send_jobs, fleet, Path(sys.argv[1]), int(sys.argv[2])) for _ in range(THREADS)]:
            sender.result()
    os._exit(0)
