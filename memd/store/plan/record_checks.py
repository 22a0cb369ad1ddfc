"""When a change to a record that exists is refused: a stale rev, the wrong kind of file, a newer schema."""

from collections.abc import Mapping
from typing import Any

from memd import times
from memd.errors import Conflict, Exists, Invalid
from memd.markdown import record
from memd.markdown.text import decode, printable, with_eol
from memd.protocol import Add, Edit, Move, Remove
from memd.store.model import validity
from memd.store.model.document import Doc, body_digest
from memd.store.plan import lookup
from memd.store.plan.draft import Draft


def guarded(draft: Draft, change: Edit | Remove | Move) -> Doc:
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
    title, hook = view.title_and_hook(doc) or ("", "")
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


def check_schema(doc: Doc) -> None:
    if doc.schema > record.SCHEMA:
        raise Invalid(
            f"{doc.path} has schema {doc.schema}, and this memd knows only up to {record.SCHEMA}",
            "Upgrade memd to change it.",
        )


def repeated(draft: Draft, add: Add) -> Doc | None:
    """The current record that already says all that `add` says. Under another id, it needs a body to tell."""
    body = with_eol(add.body or "", "\n")
    wanted = body_digest(body)
    others = draft.labelled("description", add.hook) if body.strip() else []
    stated = {**add.set, "type": add.type, "supersedes": add.supersedes}
    for doc in filter(None, (lookup.find(draft, add.id), *others)):
        same = doc.body_hash == wanted and draft.title_and_hook(doc) == (add.title.strip(), add.hook.strip())
        if same and validity.is_current(doc, draft.now) and _has(doc, stated):
            draft.read(doc)
            return doc
        if doc.id == add.id:
            return None
    return None


def _has(doc: Doc, values: Mapping[str, Any]) -> bool:
    def spelt(value: Any) -> Any:
        return [spelt(item) for item in value] if isinstance(value, list) else str(value).casefold()

    return all(
        spelt(doc.header.values.get(k.casefold())) == spelt(v) for k, v in values.items() if v is not None
    )


def inherited(draft: Draft, old: Doc, given: Mapping[str, Any]) -> dict[str, Any]:
    """The header keys of a record that takes over from `old`."""
    keys: dict[str, Any] = {"valid_from": times.iso(draft.now)}
    if subject := old.header.get("subject"):
        keys["subject"] = subject
    if old.header.flag("pinned"):
        keys["pinned"] = True
    return (
        keys
        | {key.casefold() if key.casefold() in keys else key: v for key, v in given.items()}
        | {"supersedes": old.id}
    )


def check_subject(draft: Draft, doc: Doc, before: Doc | None) -> None:
    """Two current records may not share a subject. A clash that came from outside blocks no other edit."""
    if (before and before.header is doc.header) or not doc.subject or not validity.is_current(doc, draft.now):
        return
    if before and before.subject == doc.subject and validity.is_current(before, draft.now):
        return
    for other in draft.labelled("subject", doc.subject):
        if other.id != doc.id and other.role == "record" and validity.is_current(other, draft.now):
            draft.read(other)
            raise Exists(
                f"{other.id} is already the record on {doc.header.get('subject')!r}",
                f"If the fact has changed, supersede it (--supersedes {other.id}); otherwise edit it.",
                id=other.id,
                rev=draft.rev(other),
            )
