"""What `add`, `edit`, `remove` and `move` do to a draft."""

from collections.abc import Sequence

from memd.errors import Invalid, MemdError
from memd.markdown import record
from memd.markdown.text import decode
from memd.protocol import Add, Change, Edit, Move, Remove
from memd.store.model import layout
from memd.store.plan import adding, budget, indexing, lookup, record_checks, text_checks
from memd.store.plan.draft import Draft

_CHANGES_BETWEEN_ROOM = 200


def apply(draft: Draft, changes: Sequence[Change], actor: str) -> None:
    for number, change in enumerate(changes):
        id = change.id
        try:
            match change:
                case Add():
                    id = adding.add(draft, change, actor)
                case Edit():
                    _edit(draft, change, actor)
                case Remove():
                    indexing.remove_record(draft, record_checks.guarded(draft, change))
                case Move():
                    path = layout.check_record_path(change.path, draft.notebook)
                    indexing.move_record(draft, record_checks.guarded(draft, change), path)
        except MemdError as error:
            error.details = {"id": change.id, "change": number} | error.details
            raise
        draft.affected_ids[id] = None
        # Each change parses the index, so a commit of thousands must not let it grow meanwhile.
        if (
            number % _CHANGES_BETWEEN_ROOM == _CHANGES_BETWEEN_ROOM - 1
            and layout.INDEX_ID not in draft.affected_ids
        ):
            budget.keep_budget(draft)
    budget.keep_budget(draft)
    draft.warnings += budget.notice(draft.overflowed)


def _edit(draft: Draft, edit: Edit, actor: str) -> None:
    created = edit.create and edit.if_rev is None and not lookup.find(draft, edit.id)
    if created:
        adding.create(draft, edit.id, edit.hook or "", None, "", {}, actor)
    doc = record_checks.guarded(draft, edit)
    rewords = created or edit.title is not None or edit.hook is not None
    if rewords and doc.role == "index":
        raise Invalid("the index has no entry of its own", "Name the record whose entry you want to change.")
    if edit.title is not None and not edit.title.strip():
        raise Invalid(f"{edit.id} needs a title", "Give the few words that its entry will show.")
    record_checks.check_schema(doc)

    in_part = edit.body is None and (edit.append or edit.replace or edit.set or edit.unset)
    saved = draft.text(doc) if in_part else decode(draft.read(doc))
    entry = placed.entry if rewords and (placed := draft.entry(doc)) else None
    text_checks.check_secrets(edit, saved.text + entry.text if entry else saved.text)
    text = _edited(saved.text, saved.eol, edit)
    if doc.role == "index":
        text_checks.check_index_lines(draft, edit, saved.text, text)
    before = doc
    if text != saved.text:
        doc = draft.write(doc.id, doc.path, saved.encode(text))
        record_checks.check_subject(draft, doc, before)
    if rewords:
        indexing.set_wording(draft, doc, edit.title, edit.hook)
        text_checks.check_entry(draft, doc, edit.title, edit.hook, entry)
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
