import os
import subprocess

import pandas as pd


def test_processes_come_with_true_figures(hub, pi):
    with subprocess.Popen(["sh", "-c", "while :; do :; done", b"odd\xff name"]) as busy:
        try:
            processes = pi.list_processes().set_index("pid")
        finally:
            busy.kill()
    row = processes.loc[busy.pid]
    assert (row["parent_pid"], row["name"], row["threads"]) == (os.getpid(), "sh", 1)
    assert row["command"].endswith("odd? name") and 0 < row["cpu_percent"] < 120 and row["memory_bytes"] > 0
    assert processes["cpu_percent"].fillna(0).is_monotonic_decreasing


def test_unmeasured_cpu_is_not_zero(hub):
    processes = hub.fleet("bench-*").list_processes(interval=0)
    assert set(processes["device"]) == {"bench-0", "bench-1"}
    assert processes["cpu_percent"].isna().all() and pd.api.types.is_float_dtype(processes["cpu_percent"])
