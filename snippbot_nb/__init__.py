"""Work on devices behind NAT from a notebook. Start with `connect()`."""

import atexit
import importlib
import sys
from typing import TYPE_CHECKING, Any

from snippbot_agent import __version__ as __version__

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from snippbot_nb import testing as testing
    from snippbot_nb.client import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # On first use, so that the hub and the command line do not pay for the client.
    if name == "testing":
        return importlib.import_module("snippbot_nb.testing")
    client = importlib.import_module("snippbot_nb.client")
    if name == "__all__":
        return [*client.__all__, "testing"]
    if name in client.__all__:
        return getattr(client, name)
    raise AttributeError(f"module 'snippbot_nb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]


@atexit.register  # this early, so that it runs after the user's own exit handlers, which may still need the hub
def _stop_background_loop() -> None:
    if loop := sys.modules.get("snippbot_nb.client.loop"):
        loop.stop()


def load_ipython_extension(ipython: "InteractiveShell") -> None:
    """For `%load_ext snippbot_nb`."""
    from snippbot_nb.magics import register

    register(ipython)
