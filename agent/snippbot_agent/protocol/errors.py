"""Errors that all three programs share. Each message names the cause and the next step."""

from collections.abc import Iterable, Sequence


class SnippbotError(Exception):
    """The base of every error that snippbot-nb raises."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback through our internals.
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class InvalidInput(SnippbotError, ValueError):
    """An argument, flag or setting is wrong."""


class NotFound(SnippbotError, LookupError):
    """No such device, job or command."""


class PermissionDenied(SnippbotError):
    """The credential is missing, wrong, or not allowed to do this."""


class LimitExceeded(SnippbotError):
    """A request is past a stated limit, or the hub is out of disk."""


class PairingFailed(SnippbotError):
    """A pairing code was wrong, expired or voided, or the peer is not the hub."""


class VersionMismatch(SnippbotError):
    """The peer, or a stored file, comes from a release that this one cannot work with."""


class ProtocolError(SnippbotError):
    """The peer sent something malformed."""


class LinkClosed(SnippbotError, ConnectionError):
    """A connection could not be made, or ended."""


class PipeBroken(LinkClosed):
    """A job's pipe ended early: its link dropped, or the job is over."""


class CommandError(SnippbotError):
    """Raised by a handler: the job ends as `error`, exit code -1, with this message."""


class CommandUnavailable(SnippbotError):
    """The device has the command turned off, or lacks what it needs."""


_BY_NAME = {kind.__name__: kind for kind in SnippbotError.__subclasses__()}


def rebuild(kind: str, message: str) -> SnippbotError:
    """The error that a peer reported by class name."""
    return _BY_NAME.get(kind, SnippbotError)(message)


def suggest(typed: str, known: Iterable[str], most: int = 20) -> str:
    """A sentence that offers the nearest known name, or lists them."""
    from difflib import get_close_matches

    names = sorted(known)
    if near := get_close_matches(typed.lower(), names, n=1):
        return f"Did you mean {near[0]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {some_of(names, most)}."


def some_of(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
