"""When a change to a record that exists is refused: a stale rev, the wrong kind of file, a newer schema."""

from memd.errors import Conflict, Invalid
from memd.markdown import record
from memd.markdown.text import decode, printable
from memd.protocol import Edit, Move, Remove
from memd.store.model.document import Doc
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


def check_schema(doc: Doc) -> None:
    if doc.schema > record.SCHEMA:
        raise Invalid(
            f"{doc.path} has schema {doc.schema}, and this memd knows only up to {record.SCHEMA}",
            "Upgrade memd to change it.",
        )
