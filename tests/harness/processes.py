"""Looking at, and killing, the processes of a local fleet."""

import psutil

from harness import wait_until


def hub_process(hub):
    return psutil.Process(wait_until(hub.home.daemon.pid))


def kill_hub(hub):
    process = hub_process(hub)
    process.kill()
    wait_until(lambda: not alive(process.pid))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def processes_of(job_id):
    return [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("SNIPPBOT_JOB_ID") == job_id
    ]
