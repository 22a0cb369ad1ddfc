"""Checking that the copies of a fact agree: in a record's body, its entry and its description."""

import re
from collections.abc import Iterator

from memd.markdown.patch import changed_span
from memd.markdown.phrase import Phrase
from memd.store.draft import Draft
from memd.store.model import retractions
from memd.store.model.document import Doc

# A word with a digit in it, such as a port, a version or a date.
_VALUE = re.compile(r"(?<![\w.:-])(?=[\w.:-]*\d)\w++(?:[.:-]\w++)*+")
_MAX_CHARS = 20_000
_QUOTED_CHARS = 60


def stale_copies(draft: Draft) -> Iterator[str]:
    """Warn if the write replaced something in one copy, and another copy still has the old text."""
    for id in draft.changed_ids():
        old, new = draft.base.doc(id), draft.doc(id)
        if old and new and new.role == "record":
            yield from _in_record(draft, old, new)


def retracted_claims(draft: Draft) -> Iterator[str]:
    """Warn if the write makes a claim again that was retracted."""
    for retraction in retractions.of(draft.base, draft.now):
        if draft.is_held(retraction.doc) or not draft.doc(retraction.doc.id):
            continue
        for _, *docs in draft.differences():
            texts = (draft.text(doc).text if doc and not doc.is_retraction else "" for doc in docs)
            old, new = ({line for _, line in retraction.lines_in(text)} for text in texts)
            if docs[1] and new - old:
                yield f"{docs[1].path} repeats a false claim. {retraction}"


def _in_record(draft: Draft, old: Doc, doc: Doc) -> Iterator[str]:
    title, hook = draft.title_and_hook(doc) or ("", "")
    _, old_hook = draft.base.title_and_hook(old) or ("", "")
    description = doc.header.get("description") or ""
    replaced = _replaced_values(old_hook, hook)
    if old.body_hash == doc.body_hash and not replaced:
        return
    body = draft.text(doc).text[doc.header.end :]
    if old.body_hash != doc.body_hash:
        from_body = _replaced_in_body(draft.text(old).text[old.header.end :], body)
        summary = f"{title} {hook} {description}"
        replaced = [
            phrase for phrase in from_body if _has(summary, phrase) and not _has(body, phrase)
        ] + replaced
    copies = {
        f"the entry of {doc.id} in the index": (f"{title} {hook}", "its hook or title"),
        f"the description in {doc.path}": (description if description != hook else "", "that header key"),
        f"the body of {doc.path}": (body, "it"),
    }
    for name, (text, part) in copies.items():
        if stale := next((phrase for phrase in replaced if _has(text, phrase)), None):
            yield f"{name} still says {stale[:_QUOTED_CHARS]!r}; edit {part} if that is outdated"


def _replaced_in_body(old: str, new: str) -> list[str]:
    """Return the words from the first that changed to the last, and then the values among them."""
    if new.startswith(old.rstrip()) or max(len(old), len(new)) > _MAX_CHARS:
        return []
    # This runs in every edit, so it reads only the lines that changed.
    old_lines, new_lines = old.split("\n"), new.split("\n")
    lines = changed_span(old_lines, new_lines)
    old = "\n".join(old_lines[lines.start : lines.stop])
    new = "\n".join(new_lines[lines.new_start : lines.new_stop])
    old_words = old.split()
    span = changed_span(old_words, new.split())
    passage = " ".join(old_words[span.start : span.stop]).strip(".,;:!?()[]")
    return [passage, *_replaced_values(old, new)]


def _replaced_values(old: str, new: str) -> list[str]:
    """Return the values that only the old text has, if the new text has others in their place."""
    if old == new or max(len(old), len(new)) > _MAX_CHARS:
        return []
    before, after = set(_VALUE.findall(old)), set(_VALUE.findall(new))
    return sorted(before - after) if after - before else []


def _has(text: str, phrase: str) -> bool:
    return phrase.casefold() in text.casefold() and Phrase(phrase).is_in(text)
