"""Catching a repeat or a contradiction when it is written. Nothing is ever merged unasked."""

from collections.abc import Mapping
from typing import Any

from memd import times
from memd.errors import Exists, Invalid
from memd.markdown.header import parse_date
from memd.markdown.scalars import NULLS
from memd.markdown.text import with_eol
from memd.protocol import Add
from memd.store.model import validity
from memd.store.model.document import Doc, body_digest
from memd.store.plan import lookup
from memd.store.plan.draft import Draft

_DATES = ("valid_from", "valid_until", "expires")


def check_dates(values: Mapping[str, Any]) -> None:
    """A date that cannot be read would leave the fact current for ever, without a word."""
    for key, value in values.items():
        if (
            key.casefold() in _DATES
            and value is not None
            and value not in tuple(NULLS)
            and parse_date(str(value)) is None
        ):
            raise Invalid(f"{key} cannot be {str(value)[:60]!r}", "Give a date such as 2026-03-01.")


def repeated(draft: Draft, add: Add) -> Doc | None:
    """The current record that already says all that `add` says. Under another id, it needs a body to tell."""
    body = with_eol(add.body or "", "\n")
    wanted = body_digest(body)
    others = draft.labelled("description", add.hook) if body.strip() else []
    stated = {**add.set, "type": add.type, "supersedes": add.supersedes}
    for doc in filter(None, (lookup.find(draft, add.id), *others)):
        same = doc.body_hash == wanted and draft.wording(doc) == (add.title.strip(), add.hook.strip())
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
