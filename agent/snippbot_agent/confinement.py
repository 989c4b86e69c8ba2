"""Which paths file commands may touch: those inside `allowed_paths` and outside the agent's own folder."""

import contextlib
import os
from pathlib import Path

from snippbot_agent.device import DeviceContext
from snippbot_agent.protocol.errors import CommandError
from snippbot_agent.support.transfer.disk import file_system


def confine(path: str, device: DeviceContext) -> Path:
    """`path` with `~` and links resolved, or CommandError if it is out of bounds. It need not exist."""
    if not path.strip() or "\0" in path:
        raise CommandError(f"{path!r} is not a path. Give one such as ~/data.csv.")
    setting = device.config.allowed_paths
    # A blank entry must not pass for the home folder.
    allowed = [_resolve(each.strip()) for each in (["~"] if setting is None else setting) if each.strip()]
    if file_system.names_a_host(path) and not any(Path(path).drive.lower() == each.drive.lower() for each in allowed):
        raise CommandError(f"{path} is on another machine. Add its share to `allowed_paths` in the agent's config.")
    resolved = _resolve(path)
    shown = path if path == str(resolved) else f"{path} (that is, {resolved})"
    if not any(_is_within(resolved, folder) for folder in allowed):
        raise CommandError(
            f"{shown} is outside the folders that this device allows: {', '.join(map(str, allowed)) or 'none'}. "
            "Add its folder to `allowed_paths` in the agent's config and restart the agent."
        )
    if _is_within(resolved, device.paths.folder):
        raise CommandError(
            f"{shown} is in the agent's own folder, {device.paths.folder}, which file commands never touch. "
            "Use another folder."
        )
    return resolved


def _resolve(path: str) -> Path:
    """A relative path starts from the home folder."""
    resolved = os.path.realpath(os.path.join(Path.home(), os.path.expanduser(path)))
    # At a loop of links realpath gives up, and leaves the links after it unresolved.
    if os.path.realpath(resolved) != resolved:
        raise CommandError(f"{path} leads through a loop of links. Remove the link that points to itself.")
    return Path(resolved)


def _is_within(path: Path, folder: Path) -> bool:
    if path.is_relative_to(folder):
        return True
    # Where the disk ignores case, one folder has many spellings.
    for ancestor in (path, *path.parents):
        with contextlib.suppress(OSError):
            if ancestor.samefile(folder):
                return True
    return False
