"""The end of a transfer that writes. It trusts nothing that the sender says about where."""

import contextlib
import errno
import os
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator

from msgspec import Struct

from snippbot_agent.protocol.errors import CommandError, PipeBroken, ProtocolError
from snippbot_agent.protocol.limits import CHUNK_BYTES, MIB
from snippbot_agent.support.transfer.disk import (
    explain,
    file_system,
    open_plain,
    printable,
    stat_or_none,
)
from snippbot_agent.support.transfer.draft import DRAFT_SUFFIX, Draft, Replacements, draft_path, unique_path
from snippbot_agent.support.transfer.line import Line, decode
from snippbot_agent.support.transfer.listing import Notes, link_stays_inside
from snippbot_agent.support.transfer.messages import (
    NOTES_KEPT,
    Data,
    End,
    Entry,
    EntryKind,
    Held,
    Holds,
    Offer,
    Piece,
    Step,
    Summary,
)

_ALLOWED_MODE = 0o775  # a FAT disk and Windows call every file world-writable


def is_empty(path: str) -> bool:
    """Whether a copy to `path` has nothing to skip or resume, so that the sender need not ask."""
    try:
        with os.scandir(path) as entries:
            return next(entries, None) is None
    except FileNotFoundError:
        return not os.path.lexists(draft_path(path))
    except OSError:
        return False


class _File(Struct, gc=False):
    """An offered file that is not settled yet."""

    entry: Entry
    target: str
    in_new_folder: bool
    draft: Draft | None = None
    offered_whole: bool = False
    started: bool = False
    crc: int = 0


class Receiver:
    """Writes a folder at `as_folder`, or a file at `as_file`. Both are resolved paths."""

    def __init__(
        self, line: Line, as_folder: str, as_file: str, *, trust_mtime: bool, off_limits: os.stat_result | None = None
    ) -> None:
        self._line = line
        self._as_folder, self._as_file = as_folder, as_file
        self._trust_mtime = trust_mtime
        self._off_limits = off_limits
        self._summary = Summary()
        self._left_out = Notes()
        # Only these get content. Each is a real folder, and no entry can replace one, so nothing goes through a link.
        self._folders: dict[str, bool] = {}  # whether it is new
        self._files: dict[int, _File] = {}
        self._replacements = Replacements()
        self._target = as_folder  # what an error is about

    def run(self, *, to_empty: bool, on_progress: Callable[[], None] = lambda: None) -> Summary:
        resumable = False
        try:
            while isinstance(message := self._line.receive(Offer | End), Offer):
                self._line.total_bytes = message.total_bytes
                held = list(self._consider(decode(message.entries, list[Entry]), to_empty))
                if not to_empty:
                    self._line.send(Holds(held))
                while self._files:
                    for piece in self._line.receive(Data).pieces:
                        self._take(piece)
                    on_progress()
                self._replacements.wait()
        except PipeBroken:
            resumable = True
            raise
        except OSError as error:
            raise CommandError(explain(error, "write", self._target)) from None
        finally:
            self._replacements.close()
            for file in self._files.values():
                if file.draft:
                    file.draft.close(keep=resumable)
        if not self._summary.path:
            raise ProtocolError("The other end offered nothing.")
        self._summary.left_out = [printable(note[:1000])[:2000] for note in message.left_out[: NOTES_KEPT + 1]]
        self._summary.left_out += self._left_out.lines()
        self._summary.failures = [printable(note[:1000])[:2000] for note in message.failures[: NOTES_KEPT + 1]]
        return self._summary

    def _consider(self, entries: list[Entry], to_empty: bool) -> Iterator[Held]:
        for index, entry in enumerate(entries):
            self._line.check()
            path = os.fsdecode(entry.path)
            folder, _, name = path.rpartition("/")
            self._target = self._place(path, folder, name) if path else self._place_root(entry)
            if entry.kind is EntryKind.FOLDER:
                self._folders[path] = self._make_folder(entry)
            elif entry.kind is EntryKind.LINK:
                self._make_link(path, os.fsdecode(entry.link))
            else:
                file = self._files[index] = _File(entry, self._target, self._folders.get(folder, False))
                if not to_empty and not file.in_new_folder:
                    yield from self._held(index, file)

    def _place_root(self, entry: Entry) -> str:
        if self._summary.path or entry.kind is EntryKind.LINK:
            raise ProtocolError("The listing holds a second root, or a link as its root.")
        root = self._as_folder if entry.kind is EntryKind.FOLDER else self._as_file
        self._target, self._summary.path = root, printable(root)
        with contextlib.suppress(FileExistsError):  # a file is in the way, as the next call will say
            os.makedirs(os.path.dirname(root), exist_ok=True)
        return root

    def _place(self, path: str, folder: str, name: str) -> str:
        is_safe = file_system.is_plain_name(name) and not name.endswith(DRAFT_SUFFIX) and path[0] != "/"
        if not is_safe or folder not in self._folders:
            raise ProtocolError(f"The listing holds '{printable(path)}', which cannot be a path in the destination.")
        return f"{self._as_folder}{os.sep}{path.replace('/', os.sep)}"

    def _make_folder(self, entry: Entry) -> bool:
        """Returns whether it is new. One that was there keeps its mode."""
        try:
            mode = entry.mode & _ALLOWED_MODE | 0o700
            os.mkdir(self._target, mode)
        except FileExistsError:
            found = os.lstat(self._target)
            is_link = file_system.is_link(found)
            if is_link or not stat.S_ISDIR(found.st_mode):
                raise CommandError(
                    f"{printable(self._target)} is a {'link' if is_link else 'file'}, where the source has a folder. "
                    "Move it away, or exclude it."
                ) from None
            if self._off_limits and os.path.samestat(found, self._off_limits):
                raise CommandError(
                    f"{printable(self._target)} is the agent's own folder, which file commands never touch. Exclude it."
                ) from None
            return False
        with contextlib.suppress(PermissionError):  # past the umask, keeping an inherited setgid bit
            os.chmod(self._target, mode | os.stat(self._target).st_mode & stat.S_ISGID)
        return True

    def _make_link(self, path: str, link: str) -> None:
        if not link_stays_inside(path, link):
            raise ProtocolError(f"The listing holds '{printable(path)}', a link that leads out of the destination.")
        if os.path.islink(self._target) and os.readlink(self._target) == link:
            return
        beside = unique_path(self._target)
        try:
            os.symlink(link, beside)
        except OSError as error:
            if not file_system.forbids_links(error):
                raise
            self._left_out.add(f"{printable(path)} (a link, which the destination cannot hold)")
            return
        try:
            os.replace(beside, self._target)
        except OSError:
            os.unlink(beside)
            raise

    def _held(self, index: int, file: _File) -> Iterator[Held]:
        entry, old = file.entry, stat_or_none(file.target)
        if old and stat.S_ISREG(old.st_mode) and old.st_size == entry.size:
            with contextlib.suppress(PermissionError):  # it can still be replaced
                yield Held(index, entry.size, self._proof(file, old), whole=True)
                file.offered_whole = True
        if entry.size >= CHUNK_BYTES and os.path.lexists(draft_path(file.target)):
            draft = file.draft = Draft(file.target, resumable=True)
            if 0 < draft.size <= entry.size:
                yield Held(index, draft.size, self._line.digest(draft.fd, draft.size), whole=False)

    def _proof(self, file: _File, old: os.stat_result) -> bytes:
        if self._trust_mtime and old.st_mtime_ns == file.entry.mtime_ns:
            return b""
        with open_plain(file.target)[0] as content:
            return self._line.digest(content.fileno(), old.st_size)

    def _take(self, piece: Piece) -> None:
        file = self._files.get(piece.index)
        if not file or (piece.step is Step.UNCHANGED and not file.offered_whole):
            raise ProtocolError("The other end sent data for a file that it had not offered.")
        self._target = file.target
        if piece.step is Step.UNCHANGED:
            self._keep(file)
        elif piece.step is not Step.WITHDRAWN:
            draft = self._write(file, piece)
            if piece.step is Step.MORE:
                return
            self._commit(file, draft)
        if file.draft:
            file.draft.close()
        del self._files[piece.index]

    def _write(self, file: _File, piece: Piece) -> Draft:
        draft = file.draft = file.draft or Draft(file.target, resumable=piece.step is Step.MORE)
        if not file.started:
            file.started = True
            draft.cut_to(min(piece.offset, draft.size))
            self._line.done_bytes += draft.size
            if piece.step is Step.MORE:
                _require_room(file.target, file.entry.size - draft.size)
        file.crc = zlib.crc32(piece.data, file.crc)
        if piece.offset != draft.size or piece.crc != file.crc:
            raise ProtocolError(f"{printable(file.target)} was damaged on the way, and is as it was. Copy it again.")
        draft.write(piece.data)
        self._line.done_bytes += len(piece.data)
        self._summary.sent_bytes += len(piece.data)
        return draft

    def _commit(self, file: _File, draft: Draft) -> None:
        self._summary.copied += 1
        self._count(draft.size)
        if not file.in_new_folder and (old := stat_or_none(file.target)):
            file.draft = None
            self._replacements.add(draft, old, _mode(file.entry, old), file.entry.mtime_ns)
        else:
            draft.commit(None, _mode(file.entry, None), file.entry.mtime_ns)

    def _keep(self, file: _File) -> None:
        content, old = open_plain(file.target)
        with content:
            mode = _mode(file.entry, old)
            if (old.st_mode & 0o777, old.st_mtime_ns) != (mode, file.entry.mtime_ns):
                file_system.set_attributes(content.fileno(), file.target, mode, file.entry.mtime_ns)
        self._summary.unchanged += 1
        self._line.done_bytes += old.st_size
        self._count(old.st_size)

    def _count(self, size: int) -> None:
        self._summary.files += 1
        self._summary.bytes += size


def _mode(entry: Entry, old: os.stat_result | None) -> int:
    is_private = old is not None and not old.st_mode & 0o077  # such as a key, which must stay so
    return entry.mode & (0o700 if is_private else _ALLOWED_MODE)


def _require_room(target: str, size: int) -> None:
    """Refuse now, rather than fill the disk first."""
    if os.path.isdir(target) and not os.path.islink(target):
        raise IsADirectoryError(errno.EISDIR, "It is a folder")
    disk = shutil.disk_usage(os.path.dirname(target))
    if disk.total and size > disk.total - disk.used:
        raise OSError(errno.ENOSPC, f"It needs {size / MIB:,.0f} MiB, and the disk has {disk.free / MIB:,.0f} MiB free")
