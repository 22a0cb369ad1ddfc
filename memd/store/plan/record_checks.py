"""Checks of a change against the records in the store.

They refuse a missing record, the wrong kind of file, an outdated rev, a newer schema and a second current
record on one subject. For an `add`, this module also finds a duplicate, and the header keys to inherit from a
superseded record.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from memd import times
from memd.errors import Conflict, Exists, Invalid
from memd.markdown import record
from memd.markdown.scalars import read_value
from memd.markdown.text import printable, with_eol
from memd.phrases import Hint
from memd.protocol import Add, Edit, Move, Remove
from memd.store.draft import Draft
from memd.store.model import cues, validity
from memd.store.model.document import Doc, body_digest
from memd.store.plan import lookup

_OTHER_ROLES = {Edit: ("index", "plain"), Remove: ("conflict", "plain")}


def checked_target(draft: Draft, change: Edit | Remove | Move) -> Doc:
    """Return the doc that a change applies to, after checking its role and the change's `if_rev`.

    Any change may apply to a record. An edit may also apply to the index, a removal to a conflict copy, and
    both to a plain file.
    """
    doc = lookup.find(draft, change.id)
    if not doc:
        create_hint = " To create it, use add, or edit with create." if isinstance(change, Edit) else ""
        raise lookup.not_found(draft, change.id, Hint(["list"], f" shows the ids.{create_hint}"))
    if doc.role not in ("record", *_OTHER_ROLES.get(type(change), ())):
        raise Invalid(f"{doc.path} is not a note", "Name the note whose file or entry you want to change.")
    if change.if_rev is not None and change.if_rev != draft.rev(doc) and not _matches_base_rev(draft, change):
        raise conflict(draft, doc, f"{doc.id} has changed since rev {change.if_rev[:40]}")
    return doc


def _matches_base_rev(draft: Draft, change: Edit | Remove | Move) -> bool:
    """Return whether `if_rev` is the rev that the record had before this request.

    That rev is accepted because a caller cannot know the revs that its earlier changes in the same commit
    produce.
    """
    doc = draft.base.doc(change.id)
    return doc is not None and draft.base.rev(doc) == change.if_rev


def conflict(draft: Draft, doc: Doc, message: str) -> Conflict:
    """Build a Conflict with the record's rev and text from before this request, for a retry to start from."""
    view = draft.base if draft.base.doc(doc.id) else draft
    doc = view.doc(doc.id) or doc
    text = printable(draft.text(doc).text)
    title, hook = view.title_and_hook(doc) or ("", "")
    return Conflict(
        message,
        "Redo your change on the current text, and send it with the current rev.",
        id=doc.id,
        rev=view.rev(doc),
        text=text,
        body=doc.body_in(text),
        title=printable(title),
        hook=printable(hook),
    )


def check_schema(doc: Doc) -> None:
    """Raise Invalid if the record's schema is newer than this memd can edit."""
    if doc.schema > record.SCHEMA:
        raise Invalid(
            f"{doc.path} has schema {doc.schema}, and this memd knows only up to {record.SCHEMA}",
            "Upgrade memd to change it.",
        )


def check_subject(draft: Draft, doc: Doc, before: Doc | None) -> None:
    """Raise Exists if another current record has the same subject as `doc`.

    `before` is the version before the change. A clash that already existed, as after an outside write, does
    not block the change.
    """
    if not doc.subject or not validity.is_current(draft, doc, draft.now):
        return
    if before and before.subject == doc.subject and validity.is_current(draft, before, draft.now):
        return
    for other in draft.labelled("subject", doc.subject):
        if other.id != doc.id and other.role == "record" and validity.is_current(draft, other, draft.now):
            draft.read(other)
            raise Exists(
                f"{other.id} is already the current note on {doc.header.get('subject')!r}",
                f"If the fact has changed, supersede it (--supersedes {other.id}); otherwise edit it.",
                id=other.id,
                rev=draft.rev(other),
            )


def find_duplicate(draft: Draft, add: Add) -> Doc | None:
    """Return a current record that already has the body, entry and header values of `add`, or None.

    A record with another id counts only if the body is not empty, and no record has the requested id.
    """
    body = with_eol(add.body or "", "\n")
    body_hash = body_digest(body)
    others = draft.labelled("description", add.hook) if body.strip() else []
    header_values = {**add.set, "type": add.type, "supersedes": add.supersedes}
    for doc in filter(None, (lookup.find(draft, add.id), *others)):
        same = doc.body_hash == body_hash and draft.title_and_hook(doc) == (
            add.title.strip(),
            add.hook.strip(),
        )
        if same and validity.is_current(draft, doc, draft.now) and _header_has(doc, header_values):
            draft.read(doc)
            return doc
        if doc.id == add.id:
            return None
    return None


def _header_has(doc: Doc, values: Mapping[str, Any]) -> bool:
    """Return whether the header has all these values, ignoring case and any value that is None."""

    def normalized(value: Any) -> Any:
        return [normalized(item) for item in value] if isinstance(value, list) else str(value).casefold()

    return all(
        normalized(doc.header.values.get(k.casefold())) == normalized(v)
        for k, v in values.items()
        if v is not None
    )


def with_listed_cues(change: Add | Edit) -> Add | Edit:
    """Return the change with a `when` that is the text of a list as that list. `--set` can only give text."""
    for key, value in change.set.items():
        if key.casefold() == "when" and isinstance(value, str) and value.lstrip().startswith("["):
            listed, _ = read_value(key, f" {value}")
            if isinstance(listed, list) and all(isinstance(item, str) for item in listed):
                return structs.replace(change, set={**change.set, key: listed})
    return change


def successor_keys(draft: Draft, old: Doc, requested: Mapping[str, Any]) -> dict[str, Any]:
    """Return the header keys for a record that supersedes `old`. `requested` overrides the inherited keys."""
    keys: dict[str, Any] = {"valid_from": times.iso(draft.now)}
    if subject := old.header.get("subject"):
        keys["subject"] = subject
    if old.header.flag("pinned"):
        keys["pinned"] = True
    if when := cues.stated_in(old):
        keys["when"] = when
    return (
        keys
        | {key.casefold() if key.casefold() in keys else key: v for key, v in requested.items()}
        | {"supersedes": old.id}
    )
