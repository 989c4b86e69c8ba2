"""File objects for `device.open`."""

import atexit
import io
import os
import shutil
import sys
import tempfile
import threading
from typing import IO, TYPE_CHECKING, Any, cast
from weakref import WeakSet

from snippbot_agent.protocol.errors import InvalidInput, SnippbotError
from snippbot_agent.protocol.limits import MIB
from snippbot_nb.client.files.reader import Reader

if TYPE_CHECKING:
    from snippbot_nb.client.features.files import DeviceFiles

_BLOCK_BYTES = 4 * MIB
_open_files: WeakSet[Any] = WeakSet()


def open_remote(device: "DeviceFiles", path: str, mode: str, text_options: dict[str, Any]) -> IO[Any]:
    is_binary = "b" in mode
    if not is_binary:
        text_options = {**text_options, "encoding": text_options["encoding"] or "utf-8"}
        io.TextIOWrapper(io.BytesIO(), **text_options)  # a wrong option must fail before the file is touched
    elif any(value is not None for value in text_options.values()):
        raise InvalidInput("A binary file takes no encoding, errors or newline. Open it with mode 'r' or 'w'.")
    file: Any
    match mode.replace("b" if is_binary else "t", "", 1):
        case "r":
            file = io.BufferedReader(Reader(device, path))
        case "a":
            file = _AppendBuffer(_Appender(device, path), _BLOCK_BYTES)
        case "w" | "w+":
            file = _LocalCopy(device, path, fetch=False)
        case "r+":
            file = _LocalCopy(device, path, fetch=True)
        case _:
            raise InvalidInput(f"{mode!r} is not a mode. Use 'rb', 'wb', 'ab', 'r+b' or 'w+b', or one without the b.")
    file = file if is_binary else _Text(file, **text_options)
    _open_files.add(file)
    return cast(IO[Any], file)


@atexit.register
def _close_all() -> None:
    """Later, when Python would close them, the background loop no longer runs."""
    for file in list(_open_files):
        try:
            if getattr(file, "buffer", file) is not None:
                file.close()
        except SnippbotError as error:
            print(error, file=sys.stderr)


def _close_forgotten(file: io.IOBase) -> None:
    """As with any file, what was written arrives even if nobody closes it. Unlike IOBase, this shows a failure."""
    if sys.is_finalizing() or file.closed:
        return
    # The garbage collector may run on the background loop, which must not wait for itself.
    if threading.current_thread().name == "snippbot-nb":
        threading.Thread(target=file.close, daemon=False).start()
    else:
        file.close()


class _Appender(io.RawIOBase):
    mode = "ab"

    def __init__(self, device: "DeviceFiles", path: str) -> None:
        self.name = path
        self._device = device
        self._size: int = device.write_file(path, b"", append=True).data["size"]

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        part = bytes(memoryview(data)[:_BLOCK_BYTES])
        self._size = self._device.write_file(self.name, part, append=True).data["size"]
        return len(part)


class _AppendBuffer(io.BufferedWriter):
    def __del__(self) -> None:
        _close_forgotten(self)


class _LocalCopy(io.BufferedRandom):
    """Written here, and put in place on closing: the device's file changes whole or not at all."""

    def __init__(self, device: "DeviceFiles", path: str, *, fetch: bool) -> None:
        self._device, self._path = device, path
        self.is_wanted = False
        self._folder = tempfile.mkdtemp(prefix="snippbot-nb-")
        self._copy = os.path.join(self._folder, "file")
        super().__init__(io.FileIO(self._copy, "w+"))
        try:
            if fetch:
                with device.open(path) as original:
                    shutil.copyfileobj(original, self, _BLOCK_BYTES)
                self.seek(0)
            # Like any `open`, this fails now if the file cannot be written, and creates it if it is missing.
            self._mode = int(device.write_file(path, b"", append=True).data["mode"], 8) & 0o777
        except BaseException:
            self.close()
            raise
        self.is_wanted = True

    @property
    def name(self) -> str:
        return self._path

    def close(self) -> None:
        if self.closed:
            return
        super().close()
        if self.is_wanted:
            os.chmod(self._copy, self._mode | 0o400)
            try:
                self._device.put(self._copy, self._path)
            except SnippbotError as error:
                error.args = (f"{error} What was written is kept in {self._copy}.",)
                raise
        shutil.rmtree(self._folder)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.is_wanted &= error is None
        self.close()

    def __del__(self) -> None:
        _close_forgotten(self)


class _Text(io.TextIOWrapper):
    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is not None and isinstance(self.buffer, _LocalCopy):
            self.buffer.is_wanted = False
        self.close()

    def __del__(self) -> None:
        if self.buffer is not None:  # or it was detached
            _close_forgotten(self)
