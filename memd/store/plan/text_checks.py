"""The checks on text that a client newly supplies. What is moved, restored or synced does not get them."""

from memd.errors import OverBudget, Secret
from memd.markdown import credentials, entries
from memd.markdown.budget import units
from memd.markdown.page import Entry
from memd.markdown.text import split_lines
from memd.protocol import Add, Change, Edit
from memd.store.model.document import Doc
from memd.store.plan.draft import Draft


def supplied(change: Change) -> list[str]:
    if isinstance(change, Edit):
        own = (change.append, change.replace.new if change.replace else None)
    elif isinstance(change, Add):
        own = (change.type, None)
    else:
        return []
    return [*filter(None, (change.title, change.hook, change.body, *map(str, change.set.values()), *own))]


def check_secrets(change: Add | Edit, already: str) -> None:
    """A credential that is `already` in the record blocks no edit of it."""
    known: set[str] | None = None
    for text in () if change.allow_secret else supplied(change):
        for found in credentials.find(text):
            # Searching the record anew for each of many credentials would take quadratic time.
            if known is None:
                known = {already[each.start : each.end] for each in credentials.find(already)}
            if (secret := text[found.start : found.end]) not in known and secret not in already:
                raise Secret(
                    f"the text for {change.id} holds what looks like {found.name}",
                    "Note where it is kept, not its value. If it is harmless, pass --allow-secret.",
                    rule=found.name,
                )


def check_entry(draft: Draft, doc: Doc, title: str | None, hook: str | None, old: Entry | None) -> None:
    """An entry that was too long already may be edited, if the new words would fit on their own."""
    limit, placed = draft.settings.index.max_line_chars, draft.entry(doc)
    if not placed or (old and (old.title, old.hook) == (placed.entry.title, placed.entry.hook)):
        return
    length = _longest(placed.entry.text)
    if old and _longest(old.text) > limit:
        title = "" if title in (None, old.title) else title
        hook = "" if hook in (None, old.hook) else hook
    if title == "" or hook == "" or (old and placed.entry.links):
        length = min(length, units(entries.entry_line(doc.path, title or "", hook or "")))
    if length > limit:
        raise _too_long(f"the entry of {doc.id}", length, limit)


def check_index_lines(draft: Draft, edit: Edit, before: str, after: str) -> None:
    """Likewise for an edit of the index as text."""
    limit = draft.settings.index.max_line_chars
    old, new = ([line for line in _lines(text) if units(line) > limit] for text in (before, after))
    fresh = set(new) - set(old)
    written = (line for text in supplied(edit) for line in _lines(text) if units(line) > limit)
    if fresh and (len(new) > len(old) or any(line not in before for line in set(written) - set(old))):
        raise _too_long("a line of the index", max(map(units, fresh)), limit)


def _lines(text: str) -> list[str]:
    return [line.rstrip("\r\n") for line in split_lines(text)]


def _longest(text: str) -> int:
    return max(map(units, _lines(text)))


def _too_long(what: str, length: int, limit: int) -> OverBudget:
    return OverBudget(
        f"{what} would be {length} characters long, and the limit is {limit}",
        "Every session loads the index: keep the line short, and put the detail in the record's body.",
        chars=length,
        max_line_chars=limit,
    )
