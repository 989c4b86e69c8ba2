"""Waiting for jobs in a cell: the live view, the interrupt, and the ending."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from snippbot_agent.protocol.errors import some_of
from snippbot_nb.client import CommandFailed, DeviceOffline, FleetResults, HubUnavailable, Job, Result
from snippbot_nb.client.reprs import jobs_in, started_message
from snippbot_nb.client.waiting import Progress, WaitNotice
from snippbot_nb.magics.context import Context
from snippbot_nb.magics.notebook import NotebookView
from snippbot_nb.magics.terminal import TerminalView

Outcome = Result | FleetResults


def follow(
    context: Context, wait: Callable[[Progress], Outcome], options: Mapping[str, Any], *, fleet: bool
) -> Outcome:
    """Show the jobs while `wait` waits for them. Whatever ends the wait, the output so far stays on show."""
    view = None if options.get("quiet") else NotebookView(context.shell) if context.in_kernel else TerminalView()
    draw, jobs = view or WaitNotice(), list[Job]()

    def progress(current: Sequence[Job]) -> None:
        jobs[:] = current
        draw(current)

    try:
        outcome = wait(progress)
        jobs[:] = jobs_in(outcome)
    except KeyboardInterrupt as interrupt:
        ended = [Result(job) for job in jobs if job.record.outcome]
        context.keep(options.get("out"), FleetResults(ended) if fleet else next(iter(ended), None))
        raise briefly(interrupt, _fate(jobs)) from None
    except (DeviceOffline, HubUnavailable) as error:
        context.keep(options.get("out"), error.job)
        raise
    finally:
        if view and jobs:
            view.finish(jobs)
    context.keep(options.get("out"), outcome)
    return outcome


def check(outcome: Outcome, options: Mapping[str, Any]) -> Outcome:
    if not options.get("check", True):
        return outcome
    if isinstance(outcome, Result) and not outcome.ok:
        raise CommandFailed(outcome, with_stderr=bool(options.get("quiet")))
    return outcome.check()


def follow_in_background(context: Context, jobs: Sequence[Job], options: Mapping[str, Any], *, pty: bool) -> None:
    if options.get("quiet"):
        return
    if context.in_kernel:
        from snippbot_nb.magics.background import Follower

        Follower(context.shell, jobs, takes_input=pty).show()
    else:
        print(started_message(jobs))


def briefly(interrupt: KeyboardInterrupt, words: str) -> KeyboardInterrupt:
    """IPython shows this line in place of a traceback through our internals."""
    if not hasattr(interrupt, "_render_traceback_"):
        cast(Any, interrupt)._render_traceback_ = lambda: [f"\x1b[31mKeyboardInterrupt\x1b[0m: {words}"]
    return interrupt


def _fate(jobs: Sequence[Job]) -> str:
    if going := [job for job in jobs if job.feed.record and job.state != "completed"]:
        if all(job.record.cancel_requested for job in going):
            return f"The job is being cancelled on {some_of([job.device for job in going])}."
        return f"The job goes on. To stop it: %remote cancel {going[0].label or going[0].id!r}"
    return "The job was cancelled." if jobs else "Stopped."
