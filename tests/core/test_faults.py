from contextlib import ExitStack

from benchmarks.fault_run import FAULTS, FaultRun


def test_under_random_faults_no_job_runs_twice_and_every_status_is_true():
    with ExitStack() as stack:
        audit = FaultRun(stack, jobs=600, agents=4, seed=1, seconds_between_faults=0.3).run()
    assert audit.violations == []
    assert audit.faults.keys() == FAULTS.keys()
    assert audit.statuses["success"] > 100
