"""The calls that differ between operating systems; `posix` and `windows` offer the same names."""

import sys

if sys.platform == "win32":
    from snippbot_agent.support import windows as system
else:
    from snippbot_agent.support import posix as system

__all__ = ["system"]
