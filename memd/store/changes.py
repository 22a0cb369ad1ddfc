"""What `add`, `edit`, `remove` and `move` do to a draft, and when each is refused."""

from collections.abc import Iterable, Sequence
from typing import Any

from memd import limits, times
from memd.errors import Conflict, Exists, Invalid, MemdError, TooLarge
from memd.markdown import entries, record
from memd.markdown.header import parse_date
from memd.markdown.text import decode, printable
from memd.protocol import Add, Change, Edit, Move, Remove
from memd.store import facts, indexing, layout, lookup, overflow, validity, vetting
from memd.store.doc import Doc
from memd.store.draft import Draft

_CHANGES_BETWEEN_ROOM = 200
_OWN_KEYS = ("id", "schema")


def check(changes: Sequence[Change]) -> None:
    """What is wrong whatever the store holds, so that it is refused without waiting in the queue."""
    if not changes:
        raise Invalid("the commit has no changes", "Give at least one.")
    if len(changes) > limits.REQUEST_CHANGES:
        raise TooLarge(f"a commit takes at most {limits.REQUEST_CHANGES:,} changes", "Send several commits.")
    for change in changes:
        lookup.check_id(change.id)
        if any("\0" in text for text in vetting.supplied(change)):
            raise Invalid(f"the text for {change.id} holds a NUL character", "Send text, not binary data.")
        if isinstance(change, Add):
            _check_keys(change.set)
            facts.check_dates(change.set)
        elif isinstance(change, Edit):
            _check_edit(change)


def _check_keys(keys: Iterable[str]) -> None:
    for key in keys:
        if key.casefold().removeprefix("metadata.") in _OWN_KEYS:
            raise Invalid(
                f"the header key {key} is memd's own", "An id never changes; `move` renames the file."
            )


def _check_edit(edit: Edit) -> None:
    _check_keys([*edit.set, *edit.unset])
    facts.check_dates(edit.set)
    if edit.body is not None and edit.if_rev is None and not edit.force:
        raise Invalid(
            f"a new body for {edit.id} could overwrite someone else's change",
            "Pass the rev that you read as if_rev, or force; or use append or replace, which need neither.",
        )
    fields = (edit.append, edit.replace, edit.body, edit.title, edit.hook)
    if all(field is None for field in fields) and not (edit.set or edit.unset or edit.create):
        raise Invalid(
            f"the edit of {edit.id} changes nothing", "Give append, replace, body, title, hook or set."
        )


def apply(draft: Draft, changes: Sequence[Change], actor: str) -> None:
    for number, change in enumerate(changes):
        id = change.id
        try:
            match change:
                case Add():
                    id = _add(draft, change, actor)
                case Edit():
                    _edit(draft, change, actor)
                case Remove():
                    indexing.remove_record(draft, _guarded(draft, change))
                case Move():
                    path = layout.check_record_path(change.path, draft.notebook)
                    indexing.move_record(draft, _guarded(draft, change), path)
        except MemdError as error:
            error.details = {"id": change.id, "change": number} | error.details
            raise
        draft.subjects[id] = None
        # Each change parses the index, so a commit of thousands must not let it grow meanwhile.
        if (
            number % _CHANGES_BETWEEN_ROOM == _CHANGES_BETWEEN_ROOM - 1
            and layout.INDEX_ID not in draft.subjects
        ):
            overflow.keep_budget(draft)
    overflow.keep_budget(draft)
    draft.warnings += overflow.notice(draft.overflowed)


def _guarded(draft: Draft, change: Edit | Remove | Move) -> Doc:
    doc = lookup.find(draft, change.id)
    if not doc:
        creating = " To make it, use add, or edit with create." if isinstance(change, Edit) else ""
        raise lookup.not_found(draft, change.id, f"`memctl list` shows the ids.{creating}")
    if doc.role not in ("record", {Edit: "index", Remove: "conflict"}.get(type(change))):
        raise Invalid(
            f"{doc.path} is not a record", "Name the record whose file or entry you want to change."
        )
    if change.if_rev is not None and change.if_rev != draft.rev(doc) and not _was_at_start(draft, change):
        raise conflict(draft, doc, f"{doc.id} has changed since rev {change.if_rev[:40]}")
    return doc


def _was_at_start(draft: Draft, change: Edit | Remove | Move) -> bool:
    """A caller cannot know the revs that its own earlier changes in this commit will give."""
    doc = draft.base.doc(change.id)
    return doc is not None and draft.base.rev(doc) == change.if_rev


def conflict(draft: Draft, doc: Doc, message: str) -> Conflict:
    """Tells the record as it is without this request, which is what a retry has to start from."""
    view = draft.base if draft.base.doc(doc.id) else draft
    doc = view.doc(doc.id) or doc
    text = printable(decode(draft.read(doc)).text)
    title, hook = view.wording(doc) or ("", "")
    return Conflict(
        message,
        "Redo your change on the current text, and send it with the current rev.",
        id=doc.id,
        rev=view.rev(doc),
        text=text,
        body=record.body_of(text),
        title=printable(title),
        hook=printable(hook),
    )


def _add(draft: Draft, add: Add, actor: str) -> str:
    """Gives the id of the record, which is another's if this only repeats that."""
    if not add.title.strip():
        raise Invalid(f"{add.id} needs a title", "Give the few words that its entry will show.")
    if twin := facts.repeated(draft, add):
        draft.warnings.append(f"{twin.id} already says exactly this, so nothing was added")
        return twin.id
    old = _guarded(draft, Remove(id=add.supersedes)) if add.supersedes is not None else None
    extra = facts.inherited(draft, old, add.set) if old else dict(add.set)
    vetting.check_secrets(add, "")
    type = add.type or (old.type if old else None)
    doc = create(draft, add.id, add.hook, type, add.body or "", extra, actor)
    if old:
        entry = entries.entry_line(doc.path, add.title, add.hook)
        _supersede(draft, old, doc, str(extra["valid_from"]), entry)
    facts.check_subject(draft, doc, None)
    indexing.set_wording(draft, doc, add.title, add.hook)
    vetting.check_entry(draft, doc, add.title, add.hook, None)
    return doc.id


def create(
    draft: Draft, id: str, hook: str, type: str | None, body: str, extra: dict[str, Any], actor: str
) -> Doc:
    for taken in (id, *draft.ids_like(id)):
        if (other := lookup.find(draft, taken)) and other.role == "record":
            alike = "" if taken == id else f", which differs from {id} only in case or Unicode form"
            raise Exists(
                f"there is already a record {taken}{alike}",
                f"Edit it (`memctl edit {taken}`), or pick another id.",
                id=taken,
                rev=draft.rev(other),
            )
    path = layout.path_for_new(id, draft.notebook)
    if draft.count() >= limits.STORE_FILES + len(draft.pages()):
        raise TooLarge(f"the store has {limits.STORE_FILES:,} files", "Remove some, or start another store.")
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
    if successor := old.header.get("superseded_by"):
        raise Invalid(f"{old.id} is already superseded by {successor}", f"Supersede {successor} instead.")
    check_schema(old)
    said = {}
    if placed := indexing.fresh_entry(draft, old):
        # The entry's words go into the header, where a search of the past finds them.
        words = {"title": placed.entry.title, "hook": placed.entry.hook}
        known = (None, "", old.header.get("name"), old.header.get("description"))
        said = {key: value for key, value in words.items() if value not in known and not old.header.get(key)}
        draft.write_page(placed.holder, entries.replace_entry(placed.page, placed.entry, entry))
        while indexing.fresh_entry(draft, old):
            indexing.put_entry(draft, old, None)
    text = decode(draft.read(old))
    ended = validity.moment(old, "valid_until")
    until = {} if ended is not None and ended <= (parse_date(since) or draft.now) else {"valid_until": since}
    closed = record.set_keys(text.text, {"superseded_by": new.id, **until, **said}, text.eol)
    draft.write(old.id, old.path, text.encode(closed))
    draft.subjects |= {new.id: None, old.id: None}


def check_schema(doc: Doc) -> None:
    if doc.schema > record.SCHEMA:
        raise Invalid(
            f"{doc.path} has schema {doc.schema}, and this memd knows only up to {record.SCHEMA}",
            "Upgrade memd to change it.",
        )


def _edit(draft: Draft, edit: Edit, actor: str) -> None:
    created = edit.create and edit.if_rev is None and not lookup.find(draft, edit.id)
    if created:
        create(draft, edit.id, edit.hook or "", None, "", {}, actor)
    doc = _guarded(draft, edit)
    rewords = created or edit.title is not None or edit.hook is not None
    if rewords and doc.role == "index":
        raise Invalid("the index has no entry of its own", "Name the record whose entry you want to change.")
    if edit.title is not None and not edit.title.strip():
        raise Invalid(f"{edit.id} needs a title", "Give the few words that its entry will show.")
    check_schema(doc)

    in_part = edit.body is None and (edit.append or edit.replace or edit.set or edit.unset)
    saved = draft.text(doc) if in_part else decode(draft.read(doc))
    entry = placed.entry if rewords and (placed := draft.entry(doc)) else None
    vetting.check_secrets(edit, saved.text + entry.text if entry else saved.text)
    text = _edited(saved.text, saved.eol, edit)
    if doc.role == "index":
        vetting.check_index_lines(draft, edit, saved.text, text)
    before = doc
    if text != saved.text:
        doc = draft.write(doc.id, doc.path, saved.encode(text))
        facts.check_subject(draft, doc, before)
    if rewords:
        indexing.set_wording(draft, doc, edit.title, edit.hook)
        vetting.check_entry(draft, doc, edit.title, edit.hook, entry)
    elif doc.header is not before.header and doc.header.flag("pinned") and not before.header.flag("pinned"):
        indexing.bring_back(draft, doc)


def _edited(text: str, eol: str, edit: Edit) -> str:
    if edit.body is not None:
        text = record.set_body(text, edit.body, eol)
    if edit.replace is not None:
        text = record.replace(text, edit.replace.old, edit.replace.new, eol)
    if edit.append is not None:
        text = record.append(text, edit.append, eol)
    if edit.unset:
        text = record.unset_keys(text, edit.unset)
    if edit.set:
        text = record.set_keys(text, edit.set, eol)
    return text
