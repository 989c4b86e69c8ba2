"""Ending all of a job's processes."""

import contextlib
import os
import time
from collections.abc import Callable, Collection, Container, Mapping, Sequence

import psutil

from snippbot_agent.jobs.spool import SpooledJob
from snippbot_agent.protocol.limits import KILL_AFTER_S
from snippbot_agent.support.system import system
from snippbot_agent.support.threads import in_thread

# Set for each job. It finds the children that left the session and were orphaned, as daemons do.
JOB_VARIABLE = "SNIPPBOT_JOB_ID"
# Set for a named session, whose processes carry the ids of many jobs.
SESSION_VARIABLE = "SNIPPBOT_SESSION_ID"
_CLOCK_SLACK_S = 0.1

Belongs = Callable[[psutil.Process], bool]


async def end_tree(job_id: str, leader: int) -> list[int]:
    """TERM, then KILL after two seconds. Returns the pids that survive, such as root's under sudo."""
    return await in_thread(lambda: _end(_of_jobs({job_id}, {leader})))


async def end_strays(jobs: Sequence[SpooledJob]) -> None:
    """End what a killed agent left running."""
    leaders = set()
    for job in jobs:
        with contextlib.suppress(psutil.Error):
            # The pid may be a stranger's by now.
            if job.pid and job.spawned_at and abs(psutil.Process(job.pid).create_time() - job.spawned_at) < 2:
                leaders.add(job.pid)
    if jobs:
        await in_thread(lambda: _end(_of_jobs({job.id for job in jobs}, leaders)))


async def end_stray_sessions(leaders: Mapping[str, int]) -> None:
    """The same for sessions, by id. Their leaders may have gone, and a daemon that detached itself is spared."""

    def belongs(process: psutil.Process) -> bool:
        leader = leaders.get(_variable(process, SESSION_VARIABLE))
        return leader is not None and system.session_of(process.pid) in (leader, None)

    if leaders:
        await in_thread(lambda: _end(belongs))


async def end_cell(
    job_id: str, session_id: str, leader: int, *, age_s: float, older: Container[int], first: Callable[[], object]
) -> list[int]:
    """End what one cell started, but neither its session's `leader` nor what earlier cells left running.

    The cell began `age_s` after the leader, when `older` already ran. `first` is called before each round of signals.
    """

    def belongs(process: psutil.Process) -> bool:
        owner = _variable(process, JOB_VARIABLE)
        if process.pid == leader or process.pid in older or owner not in (job_id, session_id, ""):
            return False
        if owner == job_id:
            return True
        # A fork that has not run another program shows the variables with which the leader started.
        parent = system.parent_of(process)
        is_root = parent == leader or system.session_of(process.pid) == leader != system.session_of(parent)
        return is_root and process.create_time() > psutil.Process(leader).create_time() + age_s - _CLOCK_SLACK_S

    return await in_thread(lambda: _end(belongs, first))


def _of_jobs(job_ids: Container[str], leaders: Container[int | None]) -> Belongs:
    return lambda process: (
        process.pid in leaders
        or system.session_of(process.pid) in leaders
        or _variable(process, JOB_VARIABLE) in job_ids
    )


def _variable(process: psutil.Process, name: str) -> str:
    try:
        return process.environ().get(name, "")
    except psutil.AccessDenied:
        return ""


def _end(belongs: Belongs, first: Callable[[], object] = lambda: None) -> list[int]:
    members = _find(belongs, [])
    first()
    for process in members:
        with contextlib.suppress(psutil.Error):
            process.terminate()
    _wait(members, KILL_AFTER_S)
    for _ in range(10):  # again, for what was forked meanwhile
        if not members or not (members := _find(belongs, members)):
            break
        first()
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.kill()
        _wait(members, 0.1)
    return sorted(process.pid for process in members if _alive(process))


def _find(belongs: Belongs, known: list[psutil.Process]) -> list[psutil.Process]:
    """The processes that belong, those known, and all their descendants.

    Parents come first. Signalled after its child, a script would take the child's death as the cue for its next line.
    """
    parents: dict[int, int] = {}
    children: dict[int, list[psutil.Process]] = {}
    pending = [process for process in known if _alive(process)]
    for pid in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            parents[pid] = system.parent_of(process)
            children.setdefault(parents[pid], []).append(process)
            if belongs(process):
                pending.append(process)
    found = set()
    while pending:
        found.add(process := pending.pop())
        pending += children.pop(process.pid, [])
    return sorted(filter(_alive, found), key=lambda process: _depth(process.pid, parents))


def _depth(pid: int, parents: Mapping[int, int]) -> int:
    ancestors = {pid}
    while (pid := parents.get(pid, pid)) not in ancestors:
        ancestors.add(pid)
    return len(ancestors)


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
