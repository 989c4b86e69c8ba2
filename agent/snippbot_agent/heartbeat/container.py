"""The limits that Linux control groups, of either version, put on this process."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Quota(NamedTuple):
    cores: float
    spent_s: float


class Container:
    """Outside a container, and on other systems, it finds no limits."""

    def __init__(self, membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> None:
        self._root = root
        self._groups: dict[str, Path] = {}  # by controller; version 2 has one for all, under ""
        with contextlib.suppress(OSError, ValueError):
            for line in membership.read_text().splitlines():
                _, controllers, group = line.split(":", 2)
                self._groups |= dict.fromkeys(controllers.split(","), Path(group.lstrip("/")))
        self._memory = [*self._having("", "memory.max"), *self._having("memory", "memory.limit_in_bytes")]
        self._cpu = [*self._having("", "cpu.max"), *self._having("cpu", "cpu.cfs_quota_us")]

    def memory(self, machine_bytes: int) -> tuple[int, int] | None:
        """The bytes available under the tightest limit, and that limit. Idle cache counts as available."""
        found = []
        for file in self._memory:
            with contextlib.suppress(OSError, ValueError, KeyError):  # "max" is no limit
                if 0 < (limit := int(file.read_text())) < machine_bytes:
                    new = file.name == "memory.max"
                    used = int(file.with_name("memory.current" if new else "memory.usage_in_bytes").read_text())
                    idle = _table(file.with_name("memory.stat"))["inactive_file" if new else "total_inactive_file"]
                    found.append((min(limit, max(0, limit - used + idle)), limit))
        return min(found, default=None)

    def cpu(self, machine_cores: int) -> Quota | None:
        found = []
        for file in self._cpu:
            with contextlib.suppress(OSError, ValueError, KeyError):
                quota, *period = map(int, file.read_text().split())
                if quota > 0 and period:
                    found.append(Quota(quota / period[0], _table(file.with_name("cpu.stat"))["usage_usec"] / 1e6))
                elif quota > 0:
                    spent = self._root / "cpuacct" / file.parent.relative_to(self._root / "cpu") / "cpuacct.usage"
                    cores = quota / int(file.with_name("cpu.cfs_period_us").read_text())
                    found.append(Quota(cores, int(spent.read_text()) / 1e9))
        return min((quota for quota in found if quota.cores < machine_cores), default=None)

    def _having(self, controller: str, name: str) -> Iterator[Path]:
        """That file in our group and in each above it. A container sees only its own, at the root."""
        if (group := self._groups.get(controller)) is not None:
            for folder in (group, *group.parents):
                with contextlib.suppress(OSError):
                    if (file := self._root / controller / folder / name).exists():
                        yield file


def _table(file: Path) -> dict[str, int]:
    return {name: int(value) for name, value in map(str.split, file.read_text().splitlines())}
