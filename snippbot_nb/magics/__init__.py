"""`%remote` and `%%remote`. The modules `words`, `flags` and `terminal` work without IPython."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def register(ipython: "InteractiveShell") -> None:
    from snippbot_nb.magics.remote import install

    install(ipython)
