"""Which text the owner has not accepted. It is saved and searched, but memd gives it to no session unasked.

1. A change of what a record says holds it, if it arrives from a team, or if an agent makes it in a store that
   reaches other projects. A renewal, or a repair of a link, says nothing new.
2. A record is held until it has the rev that the owner accepted. So undoing the change frees it too.
3. The owner's own edit leaves a record as it was, held or not, unless it makes that a rule or pins it.
4. The prose of the personal index is held line by line.
"""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct, structs

from memd.projects.scopes import Kind
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc, digest, says_the_same

Origin = Literal["owner", "agent", "team"]


class Hold(Struct, frozen=True, omit_defaults=True):
    """What is kept of a file that someone other than the owner wrote. Stored under these field names."""

    by: str
    from_team: bool = False
    """Whether any of its text arrived from a team."""
    accepted: str | None = None
    """The last rev that the owner wrote or accepted."""
    removed: str | None = None
    """The rev that it had when it was removed, which an undo would bring back."""
    lines: tuple[str, ...] = ()
    """For the index, the `line_key` of each held line."""

    @property
    def source(self) -> str:
        return (
            "it came from others who share this store" if self.from_team else f"the agent {self.by} wrote it"
        )


def is_held(view: View, doc: Doc, hold: Hold | None) -> bool:
    return hold is not None and doc.role == "record" and hold.accepted != view.rev(doc)


def is_given(view: View, doc: Doc, audience: Kind) -> bool:
    """Return whether memd gives this record to sessions at their start, if it is current and not held."""
    if doc.role != "record" or doc.header.flag("pinned"):
        return doc.role == "record"
    # A personal note with no type may be a rule, and only a reader could tell.
    may_be_rule = audience == "user" and not doc.implied_type and view.title_and_hook(doc) is not None
    return audience != "project" and (doc.is_rule or may_be_rule)


def line_key(line: str) -> str:
    return digest(line.strip().encode(errors="surrogatepass"))[:16]


def after_commit(
    holds: Mapping[str, Hold], before: View, after: View, ids: Iterable[str], by: str, origin: Origin
) -> dict[str, Hold | None]:
    """Apply rules 1 to 3 to the records that a commit changes. Return the changed holds; None ends one."""
    changed: dict[str, Hold | None] = {}
    for id in ids:
        hold, old, new = holds.get(id), before.doc(id), after.doc(id)
        if layout.is_reserved(id) or (origin == "owner" and not hold):
            continue
        was_free = old is not None and not is_held(before, old, hold)
        if new and origin != "owner" and not (old and _says_the_same(before, old, after, new)):
            accepted = before.rev(old) if old and was_free else hold and hold.accepted
            changed[id] = Hold(by, origin == "team" or bool(hold and hold.from_team), accepted or None)
        elif hold and old and not new:
            changed[id] = structs.replace(hold, removed=before.rev(old))
        elif hold and new and not old:
            changed[id] = hold if after.rev(new) in (hold.removed, hold.accepted) else None
        elif hold and old and new and (was_free or _is_promoted(old, new)):
            changed[id] = structs.replace(hold, accepted=after.rev(new))
    return changed


def _says_the_same(before: View, old: Doc, after: View, new: Doc) -> bool:
    return says_the_same(old, new) and before.title_and_hook(old) == after.title_and_hook(new)


def _is_promoted(old: Doc, new: Doc) -> bool:
    is_pinned = new.header.flag("pinned") and not old.header.flag("pinned")
    return is_pinned or (new.is_rule and not old.is_rule)


def after_index_commit(hold: Hold | None, before: View, after: View, by: str, origin: Origin) -> Hold | None:
    """Apply rule 4, and return the index's hold."""
    old, new = (view.at(layout.INDEX) for view in (before, after))
    if not (new and new.page) or old is new or (origin == "owner" and not hold):
        return hold
    had = {line.text.strip() for line in old.page.lines} if old and old.page else set()
    held, lines = set(hold.lines if hold else ()), {line.text.strip() for line in new.page.lines} - {""}
    added = set(map(line_key, lines - had)) if origin != "owner" else set()
    kept = tuple(sorted(held.intersection(map(line_key, lines)) | added))
    if added:
        return Hold(by, origin == "team", lines=kept)
    return structs.replace(hold, lines=kept) if hold and kept else None
