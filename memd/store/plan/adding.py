"""Planning an `add`: creating a record, and marking the record that it supersedes."""

from typing import Any

from memd import times
from memd.errors import Exists, Invalid
from memd.markdown import entries, record
from memd.markdown.header import parse_date
from memd.markdown.text import decode
from memd.phrases import Hint
from memd.protocol import Add, Remove
from memd.store.draft import Draft
from memd.store.index import fresh_entry, put_entry, set_title_and_hook
from memd.store.model import layout, validity
from memd.store.model.document import Doc
from memd.store.plan import lookup, record_checks, text_checks


def add(draft: Draft, change: Add, actor: str) -> str:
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
    text_checks.check_secrets(change, "")
    type = change.type or (old.type if old else None)
    doc = create(draft, change.id, change.hook, type, change.body or "", extra, actor)
    if old:
        entry = entries.entry_line(doc.path, change.title, change.hook)
        _supersede(draft, old, doc, str(extra["valid_from"]), entry)
    record_checks.check_subject(draft, doc, None)
    set_title_and_hook(draft, doc, change.title, change.hook)
    text_checks.check_entry_length(draft, doc, change.title, change.hook, None)
    return doc.id


def create(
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
    text = decode(draft.read(old))
    ended = validity.header_date(old, "valid_until")
    until = {} if ended is not None and ended <= (parse_date(since) or draft.now) else {"valid_until": since}
    superseded = record.set_keys(text.text, {"superseded_by": new.id, **until, **entry_keys}, text.eol)
    draft.write(old.id, old.path, text.encode(superseded))
    draft.affected_ids |= {new.id: None, old.id: None}
