"""Ending all of a job's processes."""

import contextlib
import os
import time
from collections.abc import Collection, Sequence

import psutil

from snippbot_agent.jobs.spool import SpooledJob
from snippbot_agent.protocol.limits import KILL_AFTER_S
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import in_thread

# Set for each job. It finds the children that left the session and were orphaned, as daemons do.
JOB_VARIABLE = "SNIPPBOT_JOB_ID"


async def end_tree(job_id: str, leader: int) -> list[int]:
    """TERM, then KILL after two seconds. Returns the pids that survive, such as root's under sudo."""
    return await in_thread(lambda: _end({job_id}, {leader}))


async def end_strays(jobs: Sequence[SpooledJob]) -> None:
    """End what a killed agent left running."""
    leaders = set()
    for job in jobs:
        with contextlib.suppress(psutil.Error):
            # The pid may be a stranger's by now.
            if job.pid and job.spawned_at and abs(psutil.Process(job.pid).create_time() - job.spawned_at) < 2:
                leaders.add(job.pid)
    if jobs:
        await in_thread(lambda: _end({job.id for job in jobs}, leaders))


def _end(job_ids: Collection[str], leaders: Collection[int]) -> list[int]:
    members = _find(job_ids, leaders, set())
    for process in members:
        with contextlib.suppress(psutil.Error):
            process.terminate()
    _wait(members, KILL_AFTER_S)
    for _ in range(10):  # again, for what was forked meanwhile
        if not (members := _find(job_ids, leaders, members)):
            break
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.kill()
        _wait(members, 0.1)
    return sorted(process.pid for process in members if _alive(process))


def _find(job_ids: Collection[str], leaders: Collection[int], known: set[psutil.Process]) -> set[psutil.Process]:
    children: dict[int, list[psutil.Process]] = {}
    pending = [process for process in known if _alive(process)]
    for pid in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            children.setdefault(process.ppid(), []).append(process)
            if pid in leaders or system.session_of(pid) in leaders or process.environ().get(JOB_VARIABLE) in job_ids:
                pending.append(process)
    found = set()
    while pending:
        found.add(process := pending.pop())
        pending += children.pop(process.pid, [])
    return set(filter(_alive, found))


def _wait(members: Collection[psutil.Process], seconds: float) -> None:
    # psutil.wait_procs would reap our child, and wait in vain on zombies that nobody reaps.
    deadline = time.monotonic() + seconds
    while any(map(_alive, members)) and time.monotonic() < deadline:
        time.sleep(0.005)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
