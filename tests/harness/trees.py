"""Making and comparing trees of files."""

import os
import stat


def make_tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def describe_tree(root):
    """All that a copy must keep, by relative path."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            info = os.lstat(path := os.path.join(folder, name))
            if stat.S_ISLNK(info.st_mode):
                facts = os.readlink(path)
            elif stat.S_ISREG(info.st_mode):
                with open(path, "rb") as file:
                    facts = (file.read(), info.st_mode, info.st_mtime_ns)
            else:
                facts = info.st_mode
            found[os.path.relpath(path, root)] = facts
    return found


def drafts_in(folder):
    return list(folder.rglob("*.snippbot-part"))
