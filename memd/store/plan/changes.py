"""Applying a request's `add`, `edit`, `remove`, `move` and `put` changes to a draft."""

from collections.abc import Sequence

from memd.errors import Invalid, MemdError
from memd.markdown import record
from memd.markdown.inline import one_line
from memd.markdown.text import decode, with_eol
from memd.protocol import Add, Change, Edit, Move, Put, Remove, target_of
from memd.store.draft import Draft
from memd.store.index import (
    Index,
    Trim,
    file_trim,
    keep_budget,
    move_entry_to_index,
    overflow_notice,
    set_title_and_hook,
)
from memd.store.model import layout
from memd.store.plan import (
    adding,
    copies,
    lookup,
    putting,
    record_checks,
    relocation,
    text_checks,
)

_CHANGES_PER_BUDGET_CHECK = 200


def apply(draft: Draft, changes: Sequence[Change], actor: str, *, by_agent: bool = False) -> None:
    """Apply the changes to the draft in order, then keep the index within its budget.

    An error from a change carries that change's id and position in its `details`. A request of only `put`s
    gets its files exactly as given, whatever the budget. If an agent's session trims the index, what it cut
    is filed.
    """
    keeps_budget = not all(isinstance(change, Put) for change in changes)
    for number, change in enumerate(changes):
        id = target_of(change)
        try:
            if by_agent and isinstance(change, Edit):
                change = text_checks.with_credentials(draft, change)
            match change:
                case Add():
                    id = adding.add(draft, change, actor)
                case Edit():
                    _edit(draft, change, actor)
                case Put():
                    id = putting.put(draft, change)
                case Remove():
                    relocation.remove_records(draft, [record_checks.checked_target(draft, change)])
                case Move():
                    path = layout.check_record_path(change.path, draft.notebook)
                    relocation.move_record(draft, record_checks.checked_target(draft, change), path)
        except MemdError as error:
            error.details = {"id": target_of(change), "change": number} | error.details
            raise
        draft.affected_ids[id] = None
        # Each change parses the index, so keep the index small during a commit of thousands of changes.
        if (
            keeps_budget
            and number % _CHANGES_PER_BUDGET_CHECK == _CHANGES_PER_BUDGET_CHECK - 1
            and layout.INDEX_ID not in draft.affected_ids
        ):
            keep_budget(draft)
    if by_agent and any(isinstance(change, Edit) and change.id == layout.INDEX_ID for change in changes):
        _file_trim(draft)
    if keeps_budget:
        keep_budget(draft)
    draft.warnings += overflow_notice(draft.overflowed)
    relocation.warn_of_dead_links(draft)


def _file_trim(draft: Draft) -> None:
    trim = Trim(Index(draft.base, draft.settings.index), Index.of(draft))
    if trim.old.is_past_mark and trim.cuts_down:
        overflowed = dict(draft.overflowed)
        draft.warnings += file_trim(draft, [trim])
        draft.overflowed = overflowed  # The session chose these, so it needs no notice of them.


def _edit(draft: Draft, edit: Edit, actor: str) -> None:
    """Apply one edit to a file's text and entry. With `create`, a missing record is created first."""
    created = edit.create and edit.if_rev is None and not lookup.find(draft, edit.id)
    if created:
        adding.create(draft, edit.id, edit.hook or "", None, "", {}, actor)
    doc = record_checks.checked_target(draft, edit)
    changes_entry = created or edit.title is not None or edit.hook is not None
    if changes_entry and doc.role == "index":
        raise Invalid(
            "the index has no title or hook to change", "Name the note whose entry you want to change."
        )
    if doc.role == "plain" and (changes_entry or edit.set or edit.unset):
        raise Invalid(f"{doc.path} is a plain file, with no entry or header", "Use append, replace or body.")
    if edit.title is not None and not edit.title.strip():
        raise Invalid(f"{edit.id} needs a title", "Give a few words to show in the index.")
    record_checks.check_schema(doc)

    is_partial = edit.body is None and (edit.append or edit.replace or edit.set or edit.unset)
    current = draft.text(doc) if is_partial else decode(draft.read(doc))
    entry = located.entry if changes_entry and (located := draft.entry(doc)) else None
    text_checks.check_secrets(edit, current.text + entry.text if entry else current.text)
    text = _edited(current.text, current.eol, edit, is_plain=doc.role == "plain")
    if entry and copies.follows_hook(doc, edit, entry.hook):
        text = record.set_keys(text, {"description": one_line(edit.hook or "", "hook")}, current.eol)
    if doc.role == "index":
        text_checks.check_index_lines(draft, edit, current.text, text)
    before = doc
    if text != current.text:
        doc = draft.write(doc.id, doc.path, current.encode(text))
        record_checks.check_subject(draft, doc, before)
    if changes_entry:
        set_title_and_hook(draft, doc, edit.title, edit.hook)
        text_checks.check_entry_length(draft, doc, edit.title, edit.hook, entry)
    elif doc.header is not before.header and doc.header.flag("pinned") and not before.header.flag("pinned"):
        move_entry_to_index(draft, doc)
    copies.warn_of_stale_copies(draft, edit, current.text, entry.hook if entry else None, doc)


def _edited(text: str, eol: str, edit: Edit, *, is_plain: bool) -> str:
    """Return `text` with the edit's changes to the body and header applied."""
    if edit.body is not None:
        text = with_eol(edit.body, eol) if is_plain else record.set_body(text, edit.body, eol)
    if edit.replace is not None:
        text = record.replace(text, edit.replace.old, edit.replace.new, eol)
    if edit.append is not None:
        text = (record.add_lines if is_plain else record.append)(text, edit.append, eol)
    if edit.unset:
        text = record.unset_keys(text, edit.unset)
    if edit.set:
        text = record.set_keys(text, edit.set, eol)
    return text
