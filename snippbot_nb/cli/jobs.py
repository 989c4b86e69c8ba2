"""`snippbot-nb history`, `attach` and `cancel`."""

from pathlib import Path
from typing import Any

import click

from snippbot_nb.cli.printing import json_option, local_time, print_json, print_table, utc_time
from snippbot_nb.cli.watching import Watch, save_option, standing_for_a_job
from snippbot_nb.client.hub import connect
from snippbot_nb.client.job import Job, wait_for_output

_HEADINGS = ["id", "time", "device", "user", "command", "status", "exit", "took", "label", "summary"]
_ROWS_IN_A_TABLE = 20
_SUMMARY_CHARACTERS = 50


@click.command()
@click.argument("target", required=False)
@click.option("--since", metavar="TIME", help='A duration ago, such as 2h, or a time such as "2026-05-01 14:00".')
@click.option("--label", help="Only the jobs with this label.")
@click.option("-n", "--limit", type=click.IntRange(0), help="0 is all. Default: 20; all with --json or --since.")
@json_option
def history(target: str | None, since: str | None, label: str | None, limit: int | None, as_json: bool) -> None:
    """List jobs, newest first.

    TARGET narrows them to those of some devices.
    """
    shortened = limit is None and not as_json and not since
    with connect() as hub:
        columns = hub.history_columns(
            target, since=since, label=label, limit=_ROWS_IN_A_TABLE + 1 if shortened else limit or None
        )
    if as_json:
        columns["created_at"] = list(map(utc_time, columns["created_at"]))
    jobs = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    if as_json:
        return print_json(jobs)
    print_table(_HEADINGS, map(_row, jobs[:_ROWS_IN_A_TABLE] if shortened else jobs))
    if shortened and len(jobs) > _ROWS_IN_A_TABLE:
        click.echo("There are older jobs. -n 0 lists them all.", err=True)
    return None


@click.command()
@click.argument("job")
@save_option
@json_option
def attach(job: str, save_in: Path | None, as_json: bool) -> None:
    """Show a job's output from its start, and exit with its code.

    JOB is an id or a label. Ctrl-C leaves the job running.
    """
    with standing_for_a_job(), connect() as hub:
        found, watch = hub.job(job), Watch(as_json=as_json, save_in=save_in)
        jobs = [found] if isinstance(found, Job) else list(found.values())
        wait_for_output(jobs, watch)
        raise SystemExit(watch.finish(jobs))


@click.command()
@click.argument("job")
def cancel(job: str) -> None:
    """Stop a job, given its id or label."""
    with connect() as hub:
        found = hub.job(job)
        had_ended = found.state == "completed"
        found.cancel()
    click.echo("It had already ended." if had_ended else "It has stopped.")


def _row(job: dict[str, Any]) -> list[object]:
    took = None if job["duration"] is None else f"{job['duration']:.2f} s"
    summary = " ".join((job["summary"] or "").split())
    return [
        *(job["id"], local_time(job["created_at"]), job["device"], job["user"], job["command"]),
        *(job["status"] or job["state"], job["exit_code"], took, job["label"]),
        summary[:_SUMMARY_CHARACTERS] + "…" * (len(summary) > _SUMMARY_CHARACTERS),
    ]
