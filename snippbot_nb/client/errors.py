"""Errors that only the client raises."""

from typing import TYPE_CHECKING

from snippbot_agent.protocol.errors import SnippbotError

if TYPE_CHECKING:
    from snippbot_nb.client.job import FleetJobs, Job
    from snippbot_nb.client.result import FleetResults, Result

_FAILURES_SHOWN = 5
_STDERR_LINES_SHOWN = 10


class HubUnavailable(SnippbotError, ConnectionError):
    """The hub cannot be reached. If a job was under way, `.job` can be waited for again."""

    job: "Job | FleetJobs | None" = None


class DeviceOffline(SnippbotError, ConnectionError):
    """The device is away. `.job` tells what became of the job, and can be attached later."""

    def __init__(self, message: str, job: "Job | FleetJobs") -> None:
        super().__init__(message)
        self.job = job


class WaitTimedOut(SnippbotError, TimeoutError):
    """A wait ended before the thing waited for, which goes on."""


class CommandFailed(SnippbotError):
    """A job did not succeed. `.result` has its output."""

    def __init__(self, result: "Result", *, with_stderr: bool = True) -> None:
        tail = result.stderr_tail().removesuffix(result.error).strip() if with_stderr else ""
        super().__init__("\n".join([result.summary(), *tail.splitlines()[-_STDERR_LINES_SHOWN:]]))
        self.result = result


class FleetFailed(SnippbotError):
    """A job did not succeed on some devices. `.results` has every device's result."""

    def __init__(self, results: "FleetResults") -> None:
        failed = list(results.failed.values())
        lines = [f"{len(failed)} of {len(results)} devices failed."]
        lines += [f"  {result.summary()}" for result in failed[:_FAILURES_SHOWN]]
        if len(failed) > _FAILURES_SHOWN:
            lines.append(f"  ...and {len(failed) - _FAILURES_SHOWN} more; the error's .results has them all.")
        super().__init__("\n".join(lines))
        self.results = results
