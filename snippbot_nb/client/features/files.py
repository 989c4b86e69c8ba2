"""Files and transfers."""

import os
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, Any, Generic, TypeVar

from snippbot_agent.protocol.errors import InvalidInput, LimitExceeded
from snippbot_nb.client.errors import DeviceOffline
from snippbot_nb.client.result import FleetResults, Result
from snippbot_nb.client.submission import Order
from snippbot_nb.client.targets import DeviceBase, FleetBase, Target
from snippbot_nb.client.times import Duration

if TYPE_CHECKING:
    import pandas as pd

    from snippbot_nb.client.files.directions import Direction

AnyPath = str | os.PathLike[str]
R = TypeVar("R", Result, FleetResults)
_COLUMNS = ["name", "kind", "size", "modified", "mode", "link"]


class _Transfers(Target, Generic[R]):
    def put(
        self,
        source: AnyPath,
        destination: AnyPath | None = None,
        *,
        exclude: str | Sequence[str] = (),
        trust_mtime: bool = False,
        timeout: Duration | None = None,
        label: str | None = None,
        queue_for: Duration | None = None,
        check: bool = True,
        progress_bar: bool = True,
    ) -> R:
        """Copy a file or a tree from here. `destination` is what the copy will be called; by default ~/NAME.

        Unchanged files are skipped, nothing is deleted, and a copy that was cut short resumes. `exclude` takes globs.
        With `trust_mtime`, a file of the same size and time is skipped without being read.
        """
        from snippbot_nb.client.files.directions import Upload

        order = Order.of("put", None, {}, timeout, label, queue_for)
        return self._transfer(Upload(source, destination, _globs(exclude), trust_mtime), order, check, progress_bar)

    def get(
        self,
        source: AnyPath,
        destination: AnyPath | None = None,
        *,
        exclude: str | Sequence[str] = (),
        trust_mtime: bool = False,
        timeout: Duration | None = None,
        label: str | None = None,
        queue_for: Duration | None = None,
        check: bool = True,
        progress_bar: bool = True,
    ) -> R:
        """Copy a file or a tree to here. `destination` is what the copy will be called; by default ./NAME.

        A fleet makes a folder for each device inside `destination`. The rest is as for `put`.
        """
        from snippbot_nb.client.files.directions import Download

        order = Order.of("get", None, {}, timeout, label, queue_for)
        download = Download(source, destination, _globs(exclude), trust_mtime, per_device=isinstance(self, FleetBase))
        return self._transfer(download, order, check, progress_bar)

    def _transfer(self, direction: "Direction", order: Order, check: bool, progress_bar: bool) -> R:
        from snippbot_nb.client.files.transfer import Transfer

        return self._conclude(
            Transfer(self.hub, self.records, direction, order, progress_bar=progress_bar).run(), check
        )

    def _conclude(self, results: list[Result], check: bool) -> R:
        raise NotImplementedError


class DeviceFiles(_Transfers[Result], DeviceBase):
    def read_file(self, path: AnyPath, *, encoding: str | None = "utf-8", **options: Any) -> Any:
        """A file's text, or with `encoding=None` its bytes. Takes `offset`, `length`, and the options of `run`."""
        return _content(self.run("read_file", path=path, **options).check(), path, encoding)

    def write_file(self, path: AnyPath, content: str | bytes, **options: Any) -> Result:
        """Create or replace a file of up to 8 MiB. Takes `append`, and the options of `run`."""
        return self.run("write_file", path=path, content=content, **options)

    def list_directory(self, path: AnyPath = "~", **options: Any) -> "pd.DataFrame":
        """A row for each entry of a folder: name, kind, size, modified, mode and link."""
        return _listing([self.run("list_directory", path=path, **options).check()]).drop(columns="device")

    def open(
        self,
        path: AnyPath,
        mode: str = "rb",
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        """A file on the device, as a seekable file object: `pd.read_csv(pi.open("~/log.csv"))`.

        Reading fetches only what is read. What is written takes the file's place on closing, unless a `with`
        block ends in an error; in mode "ab" it is added at each flush. A mode without "b" gives UTF-8 text.
        """
        from snippbot_nb.client.files.directions import as_text
        from snippbot_nb.client.files.remote_file import open_remote

        text_options = {"encoding": encoding, "errors": errors, "newline": newline}
        return open_remote(self, as_text(path, "file"), mode, text_options)

    def _conclude(self, results: list[Result], check: bool) -> Result:
        (result,) = results
        if not (outcome := result.job.record.outcome) or outcome.offline:
            raise DeviceOffline(result.error, result.job)
        return result.check() if check else result


class FleetFiles(_Transfers[FleetResults], FleetBase):
    def read_file(self, path: AnyPath, *, encoding: str | None = "utf-8", **options: Any) -> dict[str, Any]:
        """Each device's copy of a file, by device name. With `check=False`, those that fail are left out."""
        results = self.run("read_file", path=path, **options)
        return {name: _content(result, path, encoding) for name, result in results.items() if result.ok}

    def write_file(self, path: AnyPath, content: str | bytes, **options: Any) -> FleetResults:
        """Like `Device.write_file`, on every device."""
        return self.run("write_file", path=path, content=content, **options)

    def list_directory(self, path: AnyPath = "~", **options: Any) -> "pd.DataFrame":
        """Like `Device.list_directory`, with a `device` column. With `check=False`, those that fail are left out."""
        return _listing([result for result in self.run("list_directory", path=path, **options).values() if result.ok])

    def _conclude(self, results: list[Result], check: bool) -> FleetResults:
        return FleetResults(results).check() if check else FleetResults(results)


def _globs(exclude: str | Sequence[str] | None) -> list[str]:
    return [exclude] if isinstance(exclude, str) else [os.fspath(each) for each in exclude or ()]


def _content(result: Result, path: AnyPath, encoding: str | None) -> str | bytes:
    if result.dropped_bytes:
        raise LimitExceeded(f"{path} on {result.device} is too large for read_file. Fetch it with get().")
    try:
        return result.stdout_bytes if encoding is None else result.stdout_bytes.decode(encoding)
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"{path} on {result.device} is not {encoding} text (see byte {error.start}). "
            "Pass its encoding, or encoding=None for bytes."
        ) from None


def _listing(results: Sequence[Result]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame([row for result in results for row in result.data], columns=_COLUMNS)
    frame.insert(0, "device", [result.device for result in results for _ in result.data])
    frame["modified"] = pd.to_datetime(frame["modified"], utc=True, format="ISO8601", errors="coerce")
    return frame.astype({"size": "int64"})
