"""Which text the owner has not accepted. It is saved and searched, but memd gives it to no session unasked.

1. A change of what a record says holds it, if it arrives from a team, or if an agent makes it in a store that
   reaches other projects. A renewal, or a link that follows another note's move, says nothing new.
2. A record is held until it has the rev that the owner accepted. So undoing the change frees it too.
3. The owner's own edit leaves a record as it was, held or not, unless it makes that a rule or pins it.
   A version that was never accepted is held whenever it comes back.
4. The prose of the personal index is held line by line. So is what a command makes of a held line.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from msgspec import Struct, structs

from memd.markdown.patch import hunks_of
from memd.projects.scopes import Kind
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc, digest, says_the_same

Origin = Literal["owner", "agent", "team"]

_REVS_KEPT, _FORMER_LINES_KEPT = 50, 1000
_LINK_TARGET = re.compile(r"(?<=\]\()[^)\n]*+|(?<=\[\[)[^\]|\n]*+")


class Hold(Struct, frozen=True, omit_defaults=True):
    """What is kept of a file that someone other than the owner wrote. Stored under these field names."""

    by: str
    from_team: bool = False
    """Whether any of its text arrived from a team."""
    accepted: str | None = None
    """The last rev that the owner wrote or accepted."""
    unaccepted: tuple[str, ...] = ()
    """The latest revs that were held. For the index, the `line_key` of each line that is or was held."""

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
    return audience != "project" and (
        doc.is_rule or doc.is_retraction or "when" in doc.header.values or may_be_rule
    )


def line_key(line: str) -> str:
    return digest(line.strip().encode(errors="surrogatepass"))[:16]


def after_commit(
    holds: Mapping[str, Hold],
    before: View,
    after: View,
    ids: Iterable[str],
    by: str,
    origin: Origin,
    relinked: Collection[str] = (),
) -> dict[str, Hold | None]:
    """Apply rules 1 to 3 to the records that a commit changes. Return the changed holds; None ends one.

    `relinked` are the records in which only links followed a move.
    """
    changed: dict[str, Hold | None] = {}
    for id in ids:
        hold, old, new = holds.get(id), before.doc(id), after.doc(id)
        if layout.is_reserved(id) or not new or (origin == "owner" and not hold):
            continue
        rev, was_free = after.rev(new), old is not None and not is_held(before, old, hold)
        says_more = not old or not (id in relinked or _says_the_same(before, old, after, new))
        if origin != "owner" and says_more:
            hold = hold or Hold(by)
            accepted = before.rev(old) if old and was_free else hold.accepted
            hold = structs.replace(
                hold, by=by, accepted=accepted, from_team=hold.from_team or origin == "team"
            )
            changed[id] = with_held(hold, rev)
        elif not hold or rev == hold.accepted or rev in hold.unaccepted:
            continue
        elif not old:
            changed[id] = None  # The owner has written a new note under this id.
        elif was_free or _is_promoted(old, new):
            changed[id] = with_accepted(hold, rev)
        else:
            changed[id] = with_held(hold, rev)
    return changed


def with_held(hold: Hold, rev: str) -> Hold:
    if rev == hold.accepted:
        return hold
    return structs.replace(hold, unaccepted=(*hold.unaccepted, rev)[-_REVS_KEPT:])


def with_accepted(hold: Hold, rev: str) -> Hold:
    others = tuple(other for other in hold.unaccepted if other != rev)
    return structs.replace(hold, accepted=rev, unaccepted=others)


def _says_the_same(before: View, old: Doc, after: View, new: Doc) -> bool:
    return says_the_same(old, new) and before.title_and_hook(old) == after.title_and_hook(new)


def differ_only_in_links(old_text: str, new_text: str) -> bool:
    return old_text != new_text and _LINK_TARGET.sub("", old_text) == _LINK_TARGET.sub("", new_text)


def _is_promoted(old: Doc, new: Doc) -> bool:
    is_pinned = new.header.flag("pinned") and not old.header.flag("pinned")
    return is_pinned or (new.is_rule and not old.is_rule)


def after_index_commit(
    hold: Hold | None, before: View, after: View, by: str, origin: Origin, *, is_typed: bool
) -> Hold | None:
    """Apply rule 4, and return the index's hold. `is_typed` is whether no command of memd wrote the text."""
    old, new = (line_keys(view) for view in (before, after))
    if old == new or (origin == "owner" and (is_typed or not hold)):
        return hold
    held = hold.unaccepted if hold else ()
    added = set(new) - set(old) - {line_key("")}
    if origin == "owner":
        hunks = [hunk for hunk in hunks_of(old, new) if not set(held).isdisjoint(old[hunk.start : hunk.stop])]
        added &= {key for hunk in hunks for key in new[hunk.new_start : hunk.new_stop]}
    if not added:
        return hold
    present = added | set(held).intersection(new)
    former = [key for key in held if key not in present][-_FORMER_LINES_KEPT:]
    hold = hold if hold and origin == "owner" else Hold(by, origin == "team")
    return structs.replace(hold, unaccepted=(*former, *sorted(present)))


def line_keys(view: View) -> list[str]:
    index = view.at(layout.INDEX)
    return [line_key(line.text) for line in index.page.lines] if index and index.page else []
