"""The long fault run. SEED in the environment picks another sequence of faults."""

import os
import time

from benchmarks.fault_run import FaultRun
from benchmarks.harness import Bench


def run(bench: Bench) -> None:
    jobs, agents = (300, 4) if bench.quick else (10_000, 10)
    started, seed = time.monotonic(), int(os.environ.get("SEED", "1"))
    audit = FaultRun(bench.stack, jobs=jobs, agents=agents, seed=seed, seconds_between_faults=0.7).run()
    bench.figure(f"Fault run of {jobs:,} jobs on {agents} agents, seed {seed}", time.monotonic() - started, "s")
    for fault, count in sorted(audit.faults.items()):
        bench.figure(f"Faults: {fault}", count, "times")
    for status, count in audit.statuses.most_common():
        bench.figure(f"Ended as `{status}`", count, "jobs")
    bench.figure("Not sent, since the client was killed first", jobs - audit.statuses.total(), "jobs")
    bench.figure("Output compared byte for byte", audit.output_bytes / 1e6, "MB")
    bench.figure("Ran twice, wrong output or untrue status", len(audit.violations), "jobs", at_most=0)
    assert not audit.violations, "\n".join(audit.violations[:20])
