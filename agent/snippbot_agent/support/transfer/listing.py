"""Walking the source of a transfer."""

import fnmatch
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator, Sequence

import msgspec

from snippbot_agent.protocol.limits import KIB
from snippbot_agent.support.transfer.disk import explain, file_system, printable, require_plain
from snippbot_agent.support.transfer.draft import DRAFT_SUFFIX
from snippbot_agent.support.transfer.messages import NOTES_KEPT, Entry, EntryKind

_BATCH_BYTES = 256 * KIB
_ENTRY_BYTES = 64  # bounds an entry without its names, and the answer to it


class Notes:
    """Remarks on single entries: the first hundred, and how many more."""

    def __init__(self, earlier: "Notes | None" = None) -> None:
        self._kept: list[str] = list(earlier._kept) if earlier else []
        self._count: int = earlier._count if earlier else 0

    def add(self, note: str) -> None:
        self._count += 1
        if self._count <= NOTES_KEPT:
            self._kept.append(note[:1000])

    def lines(self) -> list[str]:
        return self._kept + [f"and {self._count - NOTES_KEPT} more"] * (self._count > NOTES_KEPT)


def link_stays_inside(path: str, target: str) -> bool:
    """Whether a link at `path` in a tree leads to somewhere in that tree, whatever other such links it passes."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    # A ".." after a name could undo a link, and so climb further than it seems to.
    climb = next((index for index, part in enumerate(parts) if part != ".."), len(parts))
    is_relative = target[:1] not in ("", "/")
    return is_relative and climb <= path.count("/") and all(map(file_system.is_plain_name, parts[climb:]))


class Listing:
    """All that is under `root`, each folder before its content, packed in batches.

    It is complete before anything is sent, so a copy made inside its own source comes to an end.
    """

    def __init__(
        self,
        root: str,
        exclude: Sequence[str] = (),
        off_limits: os.stat_result | None = None,
        check_stopped: Callable[[], None] = lambda: None,
    ) -> None:
        self.root = root
        self._batches: list[bytes] = []
        self.total_bytes = 0
        self.left_out, self.failures = Notes(), Notes()
        patterns = [fnmatch.translate(each.strip().removeprefix("./").rstrip("/")) for each in exclude]
        self._excluded = re.compile("|".join(patterns)).match if patterns else None
        self._off_limits = off_limits
        found = os.stat(root)
        self.is_folder = stat.S_ISDIR(found.st_mode)
        if not self.is_folder:
            require_plain(found)
        self._pack(self._walk(found), check_stopped)

    def batches(self) -> Iterator[bytes]:
        """Each is a list of entries, as MessagePack."""
        return map(zlib.decompress, self._batches)

    def _pack(self, entries: Iterator[Entry], check_stopped: Callable[[], None]) -> None:
        batch: list[Entry] = []
        size = 0
        for entry in entries:
            if size >= _BATCH_BYTES:
                check_stopped()
                self._batches.append(zlib.compress(msgspec.msgpack.encode(batch), 1))
                batch, size = [], 0
            batch.append(entry)
            size += _ENTRY_BYTES + len(entry.path) + len(entry.link)
            self.total_bytes += entry.size
        self._batches.append(zlib.compress(msgspec.msgpack.encode(batch), 1))

    def _walk(self, root: os.stat_result) -> Iterator[Entry]:
        yield _entry("", EntryKind.FOLDER if self.is_folder else EntryKind.FILE, root)
        folders = [""] if self.is_folder else []
        while folders:
            prefix = folders.pop()
            try:
                with os.scandir(os.path.join(self.root, prefix)) as children:
                    for child in children:
                        if entry := self._look_at(child, prefix + child.name):
                            yield entry
                            if entry.kind is EntryKind.FOLDER:
                                folders.append(f"{prefix}{child.name}/")
            except OSError as error:
                self.failures.add(explain(error, "list", os.path.join(self.root, prefix)))

    def _look_at(self, child: os.DirEntry[str], path: str) -> Entry | None:
        if path.endswith(DRAFT_SUFFIX) or (self._excluded and (self._excluded(child.name) or self._excluded(path))):
            return None
        try:
            found = child.stat(follow_symlinks=False)
            if stat.S_ISREG(found.st_mode):
                return _entry(path, EntryKind.FILE, found)
            if file_system.is_link(found):
                if target := self._link_target(child.path, path):
                    return _entry(path, EntryKind.LINK, found, target)
                why = "a link that leads out of the tree"
            elif not stat.S_ISDIR(found.st_mode):
                why = "not a file, a folder or a link"
            elif self._off_limits and os.path.samestat(os.stat(child.path), self._off_limits):
                why = "the agent's own folder"
            else:
                return _entry(path, EntryKind.FOLDER, found)
        except FileNotFoundError:
            why = "deleted meanwhile"
        self.left_out.add(f"{printable(path)} ({why})")
        return None

    def _link_target(self, link: str, path: str) -> str | None:
        target = os.readlink(link).replace(os.sep, "/")
        if link_stays_inside(path, target):
            return target
        # One that gets back into the tree by a longer way, as an absolute link does, is made direct.
        resolved = os.path.realpath(link)
        if not os.path.join(resolved, "").startswith(os.path.join(self.root, "")):
            return None
        return os.path.relpath(resolved, os.path.dirname(link)).replace(os.sep, "/")


def _entry(path: str, kind: EntryKind, found: os.stat_result, link: str = "") -> Entry:
    size = found.st_size if kind is EntryKind.FILE else 0
    mtime_ns = max(-(2**63), min(found.st_mtime_ns, 2**63 - 1))
    return Entry(os.fsencode(path), kind, size, found.st_mode & 0o777, mtime_ns, os.fsencode(link) if link else b"")
