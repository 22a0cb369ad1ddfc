"""Checks of the new text that a client sends: no credentials, and no overlong lines in the index.

Text that is only moved, restored or synced is not checked.
"""

from typing import Any

from msgspec import structs

from memd.errors import OverBudget, Secret
from memd.markdown import entries, sanitize
from memd.markdown.budget import units
from memd.markdown.page import Entry
from memd.markdown.text import lines_of
from memd.protocol import Add, Change, Edit, Put, Replacement, target_of
from memd.store.checks import new_secrets
from memd.store.draft import Draft
from memd.store.model.document import Doc
from memd.store.plan import lookup


def supplied_texts(change: Change) -> list[str]:
    """Return every piece of text that a change would write."""
    if isinstance(change, Edit):
        extra = (change.append, change.replace.new if change.replace else None)
    elif isinstance(change, Add):
        extra = (change.type, None)
    else:
        return [change.text] if isinstance(change, Put) and change.text else []
    return [*filter(None, (change.title, change.hook, change.body, *map(str, change.set.values()), *extra))]


def check_secrets(change: Add | Edit | Put, existing: str) -> None:
    """Raise Secret if the change's text seems to contain a credential, unless it sets `allow_secret`.

    A credential that is already in `existing`, the record's present text, does not block the change.
    """
    if change.allow_secret:
        return
    for text in supplied_texts(change):
        for found in new_secrets(text, existing):
            raise Secret(
                f"the text for {target_of(change)} holds what looks like {found.name}",
                "Say where the secret is kept, not its value. If it is harmless, pass --allow-secret.",
                rule=found.name,
            )


def with_credentials(draft: Draft, change: Add | Edit) -> Add | Edit:
    """Return an agent's change with a note's credentials in place of the redactions that it was shown.

    For an `add`, that note is the one that it supersedes.
    """
    id, replace = (change.supersedes, None) if isinstance(change, Add) else (change.id, change.replace)
    if not id or not (replace or any("[a" in text for text in supplied_texts(change))):
        return change
    if not (doc := lookup.find(draft, id)):
        return change
    original = "\n".join([draft.text(doc).text, *(draft.title_and_hook(doc) or ())])

    def restore(text: Any) -> Any:
        return sanitize.with_credentials(text, original) if isinstance(text, str) else text

    fields = {name: restore(getattr(change, name)) for name in ("body", "title", "hook")}
    fields["set"] = {key: restore(value) for key, value in change.set.items()}
    if replace:
        fields["replace"] = Replacement(
            sanitize.as_written(restore(replace.old), original), restore(replace.new)
        )
    restored = structs.replace(change, **fields)
    if supplied_texts(restored) != supplied_texts(change):
        draft.warnings.append(
            f"{change.id} still holds the credential that was redacted in what you were shown"
        )
    return restored


def check_entry_length(
    draft: Draft, doc: Doc, title: str | None, hook: str | None, old: Entry | None
) -> None:
    """Raise OverBudget if the record's new entry is longer than `max_line_chars`.

    `old` is the entry before the change. If that was already too long, the edit is allowed as long as the
    changed title or hook would fit by itself.
    """
    limit, located = draft.settings.index.max_line_chars, draft.entry(doc)
    if not located or (old and (old.title, old.hook) == (located.entry.title, located.entry.hook)):
        return
    length = _longest_line(located.entry.text)
    if old and _longest_line(old.text) > limit:
        title = "" if title in (None, old.title) else title
        hook = "" if hook in (None, old.hook) else hook
    if title == "" or hook == "" or (old and located.entry.links):
        length = min(length, units(entries.entry_line(doc.path, title or "", hook or "")))
    if length > limit:
        raise _too_long(f"the entry of {doc.id}", length, limit)


def check_index_lines(draft: Draft, edit: Edit, before: str, after: str) -> None:
    """Raise OverBudget if a direct edit of the index adds a line longer than `max_line_chars`.

    A line that was already too long may be edited, unless the edit supplies a new overlong line.
    """
    limit = draft.settings.index.max_line_chars
    old, new = ([line for line in lines_of(text) if units(line) > limit] for text in (before, after))
    added = set(new) - set(old)
    written = (line for text in supplied_texts(edit) for line in lines_of(text) if units(line) > limit)
    if added and (len(new) > len(old) or any(line not in before for line in set(written) - set(old))):
        raise _too_long("a line of the index", max(map(units, added)), limit)


def _longest_line(text: str) -> int:
    return max(map(units, lines_of(text)))


def _too_long(what: str, length: int, limit: int) -> OverBudget:
    return OverBudget(
        f"{what} would be {length} characters long, and the limit is {limit}",
        "Every session loads the index: keep the line short, and put the detail in the note's body.",
        chars=length,
        max_line_chars=limit,
    )
