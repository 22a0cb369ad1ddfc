"""Applying a request's `add`, `edit`, `remove`, `move` and `put` changes to a draft."""

import os
from collections.abc import Sequence
from typing import Any

from memd import times
from memd.errors import Conflict, Exists, Invalid, MemdError
from memd.markdown import entries, record
from memd.markdown.header import parse_date
from memd.markdown.inline import one_line
from memd.markdown.text import encoding_by_bom, with_eol
from memd.phrases import Hint
from memd.protocol import Add, Change, Edit, Move, Put, Remove, target_of
from memd.store.draft import Draft
from memd.store.files.folder import Folder, Unreadable
from memd.store.index import (
    Index,
    Trim,
    file_trim,
    fresh_entry,
    keep_budget,
    move_entry_to_index,
    overflow_notice,
    put_entry,
    set_title_and_hook,
)
from memd.store.model import identity, layout, validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc, describe
from memd.store.plan import (
    lookup,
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
            if by_agent and isinstance(change, Add | Edit):
                change = text_checks.with_credentials(draft, change)
            if isinstance(change, Add | Edit):
                change = record_checks.with_listed_cues(change)
            match change:
                case Add():
                    id = _add(draft, change, actor)
                case Edit():
                    _edit(draft, change, actor)
                case Put():
                    id = _put(draft, change)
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
        _create_record(draft, edit.id, edit.hook or "", None, "", {}, actor)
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
    current = draft.text(doc)
    if current.binary and (is_partial or encoding_by_bom(draft.read(doc))):
        raise Invalid(f"{doc.path} {current.problem}", Hint(["audit"], " says how to convert it."))
    entry = located.entry if changes_entry and (located := draft.entry(doc)) else None
    text_checks.check_secrets(edit, current.text + entry.text if entry else current.text)
    text = _edited(current.text, current.eol, edit, is_plain=doc.role == "plain")
    if entry and _follows_hook(doc, edit, entry.hook):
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
    elif doc.header.flag("pinned") and not before.header.flag("pinned"):
        move_entry_to_index(draft, doc)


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


def _add(draft: Draft, change: Add, actor: str) -> str:
    """Plan a new record and its entry, and return its id.

    If an existing record already says the same, add nothing and return that record's id.
    """
    if not change.title.strip():
        raise Invalid(f"{change.id} needs a title", "Give a few words to show in the index.")
    if duplicate := record_checks.find_duplicate(draft, change):
        draft.warnings.append(f"{duplicate.id} already says exactly this, so nothing was added")
        return duplicate.id
    old = (
        record_checks.checked_target(draft, Remove(id=change.supersedes))
        if change.supersedes is not None
        else None
    )
    extra = record_checks.successor_keys(draft, old, change.set) if old else dict(change.set)
    text_checks.check_secrets(change, draft.text(old).text if old else "")
    type = change.type or (old.type if old else None)
    doc = _create_record(draft, change.id, change.hook, type, change.body or "", extra, actor)
    if old:
        entry = entries.entry_line(doc.path, change.title, change.hook)
        _supersede(draft, old, doc, str(extra["valid_from"]), entry)
    record_checks.check_subject(draft, doc, None)
    set_title_and_hook(draft, doc, change.title, change.hook)
    text_checks.check_entry_length(draft, doc, change.title, change.hook, None)
    return doc.id


def _create_record(
    draft: Draft, id: str, hook: str, type: str | None, body: str, extra: dict[str, Any], actor: str
) -> Doc:
    """Plan a new record's file, without an entry, and return its doc. `extra` has further header keys.

    Raises Exists if a record has this id, or an id that differs only in case or Unicode form.
    """
    for taken in (id, *draft.ids_like(id)):
        if (other := lookup.find(draft, taken)) and other.role in ("record", "plain"):
            difference = "" if taken == id else f", which differs from {id} only in case or Unicode form"
            raise Exists(
                f"there is already a note {taken}{difference}",
                Hint("Edit it (", ["edit", taken], "), or pick another id.", about=taken),
                id=taken,
                rev=draft.rev(other),
            )
    path = layout.path_for_new(id, draft.notebook)
    draft.check_room()
    text = record.new_record(
        id=id,
        description=hook,
        type=type or "project",
        author=actor,
        confirmed=times.iso(draft.now),
        body=body,
        extra={},
    )
    return draft.write(id, path, (record.set_keys(text, extra, "\n") if extra else text).encode())


def _supersede(draft: Draft, old: Doc, new: Doc, since: str, entry: str) -> None:
    """Mark `old` as superseded by `new` from the date `since`, and replace its entry with `entry`."""
    if successor := validity.successor(draft, old):
        raise Invalid(
            f"{old.id} is already superseded by {successor.id}", f"Supersede {successor.id} instead."
        )
    if old.role == "plain":
        raise Invalid(f"{old.path} is a plain file, with no header", "Add the note, and remove the file.")
    record_checks.check_schema(old)
    entry_keys = {}
    if located := fresh_entry(draft, old):
        # Save the old entry's title and hook in the header, so that a search of past facts finds them.
        title_and_hook = {"title": located.entry.title, "hook": located.entry.hook}
        redundant = (None, "", old.header.get("name"), old.header.get("description"))
        entry_keys = {
            key: value
            for key, value in title_and_hook.items()
            if value not in redundant and not old.header.get(key)
        }
        draft.write_page(located.page_doc, entries.replace_entry(located.page, located.entry, entry))
        while fresh_entry(draft, old):
            put_entry(draft, old, None)
    text = draft.text(old)
    ended = validity.header_date(old, "valid_until")
    until = {} if ended is not None and ended <= (parse_date(since) or draft.now) else {"valid_until": since}
    superseded = record.set_keys(text.text, {"superseded_by": new.id, **until, **entry_keys}, text.eol)
    draft.write(old.id, old.path, text.encode(superseded))
    draft.affected_ids |= {new.id: None, old.id: None}


def real_path(folder: Folder, path: str) -> str:
    """Return the path under which the store knows a file: as its folder spells it, through no inner link."""
    path = folder.spelling_of(layout.check_file_path(path))
    try:
        place = folder.place_for(path)
    except Unreadable as refusal:
        raise refusal.error from None
    return path if os.path.isabs(place) else layout.check_file_path(place)


def _put(draft: Draft, change: Put) -> str:
    """Plan the change, and return the file's id."""
    path = change.path if draft.has(change.path) else real_path(draft.read_cache.folder, change.path)
    old = _checked_file(draft, path, change.if_rev)
    if change.text is None:
        assert old, "a removal has an if_rev"
        _remove_file(draft, old)
        return old.id
    text_checks.check_secrets(change, draft.text(old).text if old else "")
    data = change.text.encode()
    new = draft.write(old.id, path, data) if old else _create_file(draft, path, data)
    return new.id


def _checked_file(draft: Draft, path: str, if_rev: str | None) -> Doc | None:
    """Return the file at `path`, if it is as the caller expects. Raises Exists or Conflict."""
    if not (doc := draft.at(path)):
        draft.check_recorded(path)
        if if_rev is not None:
            raise Conflict(f"{path} does not exist any more", "To create it, give no if_rev.", rev=None)
        return None
    draft.read(doc)
    draft.check_entry_pages(doc)
    if if_rev is None:
        hint = "To replace it, read it, and pass its rev as if_rev."
        raise Exists(f"{path} already exists", hint, id=doc.id, rev=draft.rev(doc))
    # An earlier change of this commit may have changed the entry, and the caller cannot know the new rev.
    if if_rev not in (draft.rev(doc), _rev_at(draft.base, path)):
        raise record_checks.conflict(draft, doc, f"{path} has changed since rev {if_rev[:40]}")
    return doc


def _rev_at(view: View, path: str) -> str | None:
    return view.rev(doc) if (doc := view.at(path)) else None


def _remove_file(draft: Draft, doc: Doc) -> None:
    if doc.role == "index":
        raise Invalid(f"a store needs its {layout.INDEX}", 'To empty it, give "" as the text.')
    draft.remove(doc)


def _create_file(draft: Draft, path: str, data: bytes) -> Doc:
    """Plan a new file. Unlike a new record's, its name may differ from another's only in case."""
    draft.check_room()
    draft.check_size(path, data)
    unnamed = describe(layout.id_of(path), path, data, draft.now)
    [new] = identity.assign_ids([unnamed], lambda id: draft.doc(id) is not None, draft.last_path)
    draft.put(new, allow_twin=True)
    return new


def _follows_hook(doc: Doc, edit: Edit, old_hook: str) -> bool:
    """Return whether the header's `description` repeats the hook that `edit` changes, and so changes too."""
    stated = {key.casefold() for key in (*edit.set, *edit.unset)}
    repeats = (doc.header.get("description") or "").split() == old_hook.split() != []
    return repeats and edit.hook not in (None, old_hook) and "description" not in stated and not doc.problem
