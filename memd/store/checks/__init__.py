"""The one list of checks on a write. They warn, and refuse nothing.

`run` is called in two places: on a client's commit, and after an agent's hooked write. So the same bytes get
the same warnings by every route. The audit applies `FILE_CHECKS` to every file.

To add a check, write one function and give it a row. A check runs on the writer thread, so it reads only the
changed files, unless the write took an entry or a note away. Other packages import only this module.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Literal, NamedTuple

from memd import phrases
from memd.errors import MemdError
from memd.logger import Log
from memd.markdown.sanitize import sanitize
from memd.store.checks import contents, copies, pointers
from memd.store.checks.contents import File, invalid_dates, new_secrets
from memd.store.checks.pointers import dead_links, over_budget_message
from memd.store.draft import Draft, Stale
from memd.store.model.document import Doc

_MAX_WARNINGS = 20


class FileCheck(NamedTuple):
    """A check of one file's text."""

    kind: str
    """The kind of the audit's finding."""
    severity: Literal["error", "warning"]
    find: Callable[[File, File | None], str | None]
    """Returns a problem that a file has and its earlier version had not, worded to follow the file's name."""
    advice: Callable[[Doc, str | None], str] = lambda doc, store: ""
    """Returns what to tell the writer to do about it."""


def _secret_advice(doc: Doc, store: str | None) -> str:
    purge = phrases.command("purge", doc.id, about=doc.id, store=store)
    return (
        ". Memory is plain text that every session may read. Take it out. "
        f"Then ask the user to erase it from history: {purge}"
    )


FILE_CHECKS = (
    FileCheck("secret", "error", contents.secret, _secret_advice),
    FileCheck("hidden_text", "warning", contents.hidden_text),
    FileCheck("unreadable", "warning", contents.encoding),
    FileCheck("sync_conflict", "warning", contents.conflict_markers),
    FileCheck("broad_cue", "warning", contents.broad_cues),
    FileCheck("schema", "warning", contents.header),
)


def _file_checks(draft: Draft) -> Iterator[str]:
    for _, old_doc, doc in draft.differences():
        if not doc or (old_doc and old_doc.hash == doc.hash):
            continue
        new = File(doc, draft.text(doc))
        old = File(old_doc, draft.text(old_doc)) if old_doc else None
        for check in FILE_CHECKS:
            if problem := check.find(new, old):
                yield f"{doc.path} {problem}{check.advice(doc, draft.store_name)}"


CHECKS: tuple[Callable[[Draft], Iterator[str]], ...] = (
    pointers.dropped_entries,
    pointers.index_too_full,
    _file_checks,
    pointers.entries_left_behind,
    pointers.dead_links,
    copies.stale_copies,
    copies.retracted_claims,
)
"""Each yields its warnings about the changes of a draft."""


def run(draft: Draft, log: Log, *, skip: Collection[str] = ()) -> list[str]:
    """Return the warnings about a write, which is the changes of `draft`. `skip` names checks to omit."""
    warnings: list[str] = []
    for check in CHECKS:
        try:
            warnings += () if check.__name__ in skip else check(draft)
        except (Stale, MemdError):
            continue  # A warning is no reason to wait for another file's writer.
        except Exception as error:
            log.error("internal", exc_info=error)
    if len(warnings) > _MAX_WARNINGS:
        audit = phrases.command("audit", store=draft.store_name)
        warnings[_MAX_WARNINGS:] = [f"there are {len(warnings) - _MAX_WARNINGS} more warnings: see `{audit}`"]
    return [sanitize(warning) for warning in warnings]


__all__ = [
    "CHECKS",
    "FILE_CHECKS",
    "File",
    "FileCheck",
    "dead_links",
    "invalid_dates",
    "new_secrets",
    "over_budget_message",
    "run",
]
