"""Keeping in step the copies of a fact that a record has in its body, its entry and its description."""

import re

from memd.markdown import record
from memd.markdown.text import decode
from memd.protocol import Edit
from memd.store.draft import Draft
from memd.store.model.document import Doc

# A word with a digit in it, such as a port, a version or a date.
_VALUE = re.compile(r"(?<![\w.:-])(?=[\w.:-]*\d)\w++(?:[.:-]\w++)*+")
_MAX_CHARS = 20_000
_QUOTED_CHARS = 60


def follows_hook(doc: Doc, edit: Edit, old_hook: str) -> bool:
    """Return whether the header's `description` repeats the hook that `edit` changes, and so changes too."""
    stated = {key.casefold() for key in (*edit.set, *edit.unset)}
    repeats = (doc.header.get("description") or "").split() == old_hook.split() != []
    return repeats and edit.hook not in (None, old_hook) and "description" not in stated and not doc.problem


def warn_of_stale_copies(draft: Draft, edit: Edit, old_text: str, old_hook: str | None, doc: Doc) -> None:
    """Add a warning if the edit replaced something in one copy, and another copy still has the old text."""
    if doc.role != "record" or (edit.replace is None and edit.body is None and edit.hook is None):
        return
    title, hook = draft.title_and_hook(doc) or ("", "")
    description = doc.header.get("description") or ""
    # Check the short copies first, so that most edits need not decode and search the body.
    summary = f"{title} {hook} {description}"
    from_body = [old for old in _replaced_in_body(edit, old_text) if _has(summary, old)]
    from_hook = _replaced_values(old_hook or hook, hook)
    if not (from_body or from_hook):
        return
    body = record.body_of(decode(draft.read(doc)).text)
    replaced = [old for old in from_body if not _has(body, old)] + from_hook
    copies = {
        f"the entry of {doc.id} in the index": (f"{title} {hook}", "its hook or title"),
        f"the description in {doc.path}": (description if description != hook else "", "that header key"),
        f"the body of {doc.path}": (body, "it"),
    }
    for name, (text, part) in copies.items():
        if stale := next((old for old in replaced if _has(text, old)), None):
            draft.warnings.append(
                f"{name} still says {stale[:_QUOTED_CHARS]!r}; edit {part} if that is outdated"
            )


def _replaced_in_body(edit: Edit, old_text: str) -> list[str]:
    if edit.replace:
        return [edit.replace.old.strip(), *_replaced_values(edit.replace.old, edit.replace.new)]
    return [] if edit.body is None else _replaced_values(record.body_of(old_text), edit.body)


def _replaced_values(old: str, new: str) -> list[str]:
    """Return the values that only the old text has, if the new text has others in their place."""
    if old == new or max(len(old), len(new)) > _MAX_CHARS:
        return []
    before, after = set(_VALUE.findall(old)), set(_VALUE.findall(new))
    return sorted(before - after) if after - before else []


def _has(text: str, phrase: str) -> bool:
    """Return whether `text` has `phrase`, in any case, other than as part of a longer word or number."""
    phrase, text = phrase.strip().casefold(), text.casefold()
    if not phrase or phrase not in text:
        return False
    return re.search(rf"(?<![a-z0-9]){re.escape(phrase)}(?![a-z0-9]|\.\d)", text) is not None
