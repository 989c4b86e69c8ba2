"""Showing jobs until they end, and turning their endings into an exit code."""

import signal
import sys
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from snippbot_agent.protocol.errors import SnippbotError
from snippbot_nb.cli.printing import print_json, printable
from snippbot_nb.client.job import Job
from snippbot_nb.client.result import Result
from snippbot_nb.client.waiting import WaitNotice
from snippbot_nb.magics.terminal import TerminalView

# As timeout(1), the shell and ssh use them.
TIMED_OUT, INTERRUPTED, READER_GONE, NO_EXIT_CODE = 124, 130, 141, 255

save_option = click.option(
    "--save",
    "save_in",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write pictures and other attachments into this folder.",
)


class Watch:
    """Pass it as `progress=`, then call `finish`."""

    def __init__(self, *, as_json: bool, save_in: Path | None) -> None:
        self.jobs: Sequence[Job] = []
        self._view = None if as_json else TerminalView()
        self._show: Callable[[Sequence[Job]], None] = self._view or WaitNotice()
        self._save_in = save_in
        if save_in:  # before the job runs, so that a bad path costs nothing
            save_in.mkdir(parents=True, exist_ok=True)

    def __call__(self, jobs: Sequence[Job]) -> None:
        self.jobs = list(jobs)
        self._show(jobs)

    def finish(self, jobs: Sequence[Job]) -> int:
        """Show the rest. Returns the exit code: for a fleet, the highest."""
        results = [Result(job) for job in jobs]
        if self._view and jobs:
            self._view.finish(jobs)
        for result in results:
            if self._view:
                _explain(result, alone=len(jobs) == 1)
            else:
                print_json(_plain(result))
            if self._save_in:
                _save_attachments(result, self._save_in)
        sys.stdout.flush()
        return max(map(_exit_code, results), default=0)


@contextmanager
def standing_for_a_job() -> Iterator[None]:
    """Our own failures get an exit code that jobs rarely use, and TERM acts as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except BrokenPipeError:
        sys.stdout = sys.stderr  # or Python would complain about it again as it exits
        raise SystemExit(READER_GONE) from None
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    except (SnippbotError, OSError) as error:
        click.echo(f"Error: {printable(str(error))}", err=True)
        raise SystemExit(NO_EXIT_CODE) from None


def _explain(result: Result, *, alone: bool) -> None:
    if result.status is None:
        click.echo(f"{result.device} has not finished. `snippbot-nb attach {result.id}` resumes.", err=True)
    elif alone and (result.exit_code or 0) < 0:
        click.echo(err=True)  # the job's stderr ends with the reason, but with no line end
    elif not result.ok and (not alone or result.exit_code is None or result.error):
        click.echo(printable(result.summary()), err=True)


def _exit_code(result: Result) -> int:
    if result.status in ("success", "error") and result.exit_code is not None and result.exit_code >= 0:
        return min(result.exit_code, NO_EXIT_CODE)  # Windows has larger ones, and 256 must not wrap to 0
    return {"timeout": TIMED_OUT, "cancelled": INTERRUPTED}.get(result.status or "", NO_EXIT_CODE)


def _plain(result: Result) -> dict[str, object]:
    fields = ("id", "device", "command", "status", "exit_code", "duration", "error", "dropped_bytes", "data")
    plain = {name: getattr(result, name) for name in fields}
    for name, content in (("stdout", result.stdout_bytes), ("stderr", result.stderr_bytes)):
        try:
            plain[name] = content.decode()
        except UnicodeDecodeError:
            plain |= {name: content.decode(errors="replace"), f"{name}_base64": b64encode(content).decode()}
    return plain | {"attachments": [{"type": each.media_type, "base64": each.content} for each in result.attachments]}


def _save_attachments(result: Result, folder: Path) -> None:
    from mimetypes import guess_extension

    from snippbot_agent.protocol.names import name_from

    for number, attachment in enumerate(result.attachments, 1):
        harmless = attachment.media_type in ("image/png", "image/jpeg", "application/pdf")
        suffix = guess_extension(attachment.media_type) if harmless else ".bin"
        file = folder / f"{name_from(result.device)}-{name_from(result.id)}-{number}{suffix}"
        file.write_bytes(attachment.content)
        click.echo(f"Saved {file}", err=True)
