"""Every error that memd reports: a stable kind, what happened, and the next step."""

from __future__ import annotations

import errno
from typing import Any, ClassVar

from memd.phrases import Hint


class MemdError(Exception):
    """The base class of memd's errors.

    `details` holds extra JSON fields, such as a conflict's current `rev` and `text`.
    """

    kind: ClassVar[str] = "internal"
    exit_code: ClassVar[int] = 7

    def __init__(self, message: str, hint: str = "", **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.details = details

    def hint_for(self, store: str | None) -> str:
        """Return the hint, with this store named in its commands."""
        hint = self.hint
        if store and isinstance(hint, Hint):
            hint = Hint(*hint.parts, about=hint.about, store=store)
        return str(hint)

    def to_json(self, store: str | None = None) -> dict[str, Any]:
        return {"kind": self.kind, "message": self.message, "hint": self.hint_for(store), **self.details}

    def to_wire(self, store: str | None = None) -> dict[str, Any]:
        """Like `to_json`, with the hint also as data, from which `from_json` builds it again."""
        if not isinstance(hint := self.hint, Hint):
            return self.to_json()
        parts = [part if isinstance(part, str) else list(map(str, part)) for part in hint.parts]
        return self.to_json(store) | {"hint_data": [parts, hint.about, store or hint.store]}


class Conflict(MemdError):
    """The record has changed since the caller read it."""

    kind, exit_code = "conflict", 3


class Exists(MemdError):
    """The id or the path is taken."""

    kind, exit_code = "exists", 3


class Busy(MemdError):
    """Another writer holds the file or the store. The same request may work later."""

    kind, exit_code = "busy", 3


class NotFound(MemdError):
    """There is no such store, record, section or commit."""

    kind, exit_code = "not_found", 4


class Invalid(MemdError):
    """The request or the config is invalid."""

    kind, exit_code = "invalid", 5


class TooLarge(MemdError):
    """A file, a request or a store is past its limit."""

    kind, exit_code = "too_large", 5


class OverBudget(MemdError):
    """The index has no room for this text."""

    kind, exit_code = "over_budget", 5


class Secret(MemdError):
    """The text holds what looks like a credential."""

    kind, exit_code = "secret", 5


class Denied(MemdError):
    """The caller may not do this."""

    kind, exit_code = "denied", 5


class Unavailable(MemdError):
    """The daemon or the store cannot be reached. Nothing was changed."""

    kind, exit_code = "unavailable", 6


class OutcomeUnknown(MemdError):
    """The commit may have been applied. A retry with the same key is safe, and returns the outcome."""

    kind, exit_code = "outcome_unknown", 6


class IoFailure(MemdError):
    """A disk operation failed. Nothing was changed."""

    kind, exit_code = "io", 7


class Internal(MemdError):
    """A bug in memd."""


_BY_KIND = {error.kind: error for error in MemdError.__subclasses__()}

_MORE_FILES = "raise the limit on open files (`ulimit -n`) and run `memctl stop`"
_OS_HINTS = {
    errno.EMFILE: f"Try again. If it keeps happening, {_MORE_FILES}.",
    errno.ENFILE: "The system has too many open files. Close some programs, then try again.",
    errno.ENOSPC: "Free some disk space, then try again.",
    errno.EDQUOT: "Free some of your disk quota, then try again.",
    errno.EACCES: "Check the permissions of the file and its folder, then try again.",
    errno.EPERM: "Check the owner and attributes of the file and its folder, then try again.",
    errno.EROFS: "Mount the file system for writing, then try again.",
}


def from_json(data: dict[str, Any]) -> MemdError:
    """Return the error that `to_json` serialised. An unknown kind, from a newer memd, becomes `Internal`."""
    details = dict(data)
    error = _BY_KIND.get(details.pop("kind", ""), Internal)
    hint = details.pop("hint", "")
    if "hint_data" in details:
        parts, about, store = details.pop("hint_data")
        hint = Hint(*parts, about=about, store=store)
    return error(details.pop("message", ""), hint, **details)


def explain(cause: Exception, doing: str) -> MemdError:
    """Return the error to report for any exception. `doing` is as for `from_os`."""
    if isinstance(cause, MemdError):
        return cause
    if isinstance(cause, OSError):
        return from_os(doing, cause)
    # The exception's own message is left out, since it may quote a note.
    message = f"cannot {doing}: memd raised an unexpected {type(cause).__name__}"
    return Internal(message, "This is a bug in memd. Please report it. `memctl log` has the daemon's errors.")


def database_hint(error: Exception) -> str:
    """Return the hint for a database in the state directory that cannot be used."""
    if isinstance(error, OSError) and error.errno in _OS_HINTS:
        return _OS_HINTS[error.errno]
    # SQLite does not say why it cannot open a file.
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith("SQLITE_CANTOPEN"):
        return f"Check the permissions of memd's state directory, or {_MORE_FILES}."
    if name.startswith("SQLITE_BUSY"):
        return "Close the program that has it locked, then try again."
    return "Check the space and permissions of memd's state directory."


def from_os(doing: str, error: OSError) -> IoFailure:
    """Convert an OSError to an IoFailure. `doing` completes "cannot ...", as in "write notes.md"."""
    hint = _OS_HINTS.get(error.errno or 0, "Check the disk, then try again.")
    return IoFailure(f"cannot {doing}: {error.strerror or error}", hint)
