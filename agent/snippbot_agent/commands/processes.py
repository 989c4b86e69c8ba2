"""What runs on the device."""

import contextlib
import time
from typing import Annotated, Any

import psutil
from msgspec import Meta

from snippbot_agent.commands import Contract, JobContext, handles
from snippbot_agent.protocol.rows import ProcessRow

_FACTS = ["ppid", "name", "username", "status", "memory_info", "num_threads", "create_time", "cmdline", "cpu_times"]
_LONGEST_COMMAND = 4096


class ListProcesses(
    Contract,
    name="list_processes",
    capability="system.processes",
    takes_slot=False,
    returns="A table, a row for each process, the busiest first.",
):
    """List the processes, with the CPU and memory that each uses. 100 percent is one whole core."""

    interval: Annotated[
        float, Meta(ge=0, le=60, description="Seconds over which to measure CPU use; 0 leaves it unmeasured.")
    ] = 0.25


@handles(ListProcesses)
def list_processes(command: ListProcesses, job: JobContext) -> list[ProcessRow]:
    # Not process_iter, whose shared objects two calls at once would both change.
    rows, samples = [], []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            facts = _facts_of(process)
            rows.append(
                row := ProcessRow(
                    pid,
                    facts["ppid"],
                    _printable(facts["name"]),
                    _printable(facts["username"]),
                    facts["status"],
                    None,
                    facts["memory_info"] and facts["memory_info"].rss,
                    facts["num_threads"],
                    facts["create_time"] and round(max(0.0, time.time() - facts["create_time"]), 2),
                    None if facts["cmdline"] is None else _printable(" ".join(facts["cmdline"])[:_LONGEST_COMMAND]),
                )
            )
            if command.interval and (times := facts["cpu_times"]):
                samples.append((row, process, times.user + times.system, time.monotonic()))
    for row, process, used, at in samples:
        time.sleep(max(0, at + command.interval - time.monotonic()))
        with contextlib.suppress(psutil.Error, OSError):
            times = process.cpu_times()
            row.cpu_percent = round(max(0.0, 100 * (times.user + times.system - used) / (time.monotonic() - at)), 1)
    return sorted(rows, key=lambda row: (row.cpu_percent or 0, row.memory_bytes or 0), reverse=True)


def _facts_of(process: psutil.Process) -> dict[str, Any]:
    """None for each that may not be read, which on Windows psutil reports as a plain OSError."""
    facts = dict.fromkeys(_FACTS)
    with process.oneshot():
        for name in _FACTS:
            with contextlib.suppress(psutil.AccessDenied, psutil.ZombieProcess, OSError):
                facts[name] = getattr(process, name)()
    return facts


def _printable(text: str | None) -> str | None:
    """A process may name itself with any bytes."""
    return text and text.encode(errors="replace").decode()
