"""Carries holds between the owner's machines, so that a note waits for `accept` on all of them or on none.

Each push says what is held in the files that it leaves in the remote. Only the owner's remote is believed.
"""

from collections.abc import Collection, Mapping

from msgspec import structs

from memd.store.draft import Draft
from memd.store.model import holds, layout
from memd.store.model.catalog import View
from memd.store.model.holds import Hold

Table = Mapping[str, Hold]
"""By path."""
Changes = dict[str, Hold | None]


def to_push(view: View, ours: Mapping[str, Hold], theirs: Table, skipped: Collection[str]) -> Table:
    """Return the table for a push. The remote keeps its own version of the `skipped` paths."""
    table = {
        doc.path: hold if doc.role == "index" else structs.replace(hold, unaccepted=())
        for id, hold in ours.items()
        if (doc := view.doc(id)) and doc.path not in skipped
    }
    return table | {path: hold for path, hold in theirs.items() if path in skipped}


def differ(view: View, one: Table, other: Table) -> bool:
    """Return whether two tables hold different text of the store."""
    docs = filter(None, map(view.at, one.keys() | other.keys()))
    return bool((_held_lines(one) ^ _held_lines(other)).intersection(holds.line_keys(view))) or any(
        holds.is_held(view, doc, one.get(doc.path)) != holds.is_held(view, doc, other.get(doc.path))
        for doc in docs
    )


def _held_lines(table: Table) -> set[str]:
    return set(table[layout.INDEX].unaccepted) if layout.INDEX in table else set()


def before_pull(
    view: View, ours: Mapping[str, Hold], base: Table, theirs: Table, same: Collection[str]
) -> Changes:
    """Return what the remote says of the text that is here already. Both have the `same` files."""
    changed: Changes = {}
    for path, their_hold in theirs.items():
        if (doc := view.at(path)) and doc.role == "record":
            hold, rev = ours.get(doc.id), view.rev(doc)
            if hold and their_hold.accepted == rev != hold.accepted:
                changed[doc.id] = holds.with_accepted(hold, rev)
            elif not hold and path in same:
                changed[doc.id] = holds.with_held(their_hold, rev)
    index = ours.get(layout.INDEX_ID)
    if either := theirs.get(layout.INDEX) or index:
        here, there, before = index.unaccepted if index else (), _held_lines(theirs), _held_lines(base)
        kept = (key for key in here if key in there or key not in before)
        if (keys := (*kept, *sorted(there - before - set(here)))) != here:
            changed[layout.INDEX_ID] = structs.replace(either, unaccepted=keys)
    return changed


def with_pull(
    draft: Draft, ours: Mapping[str, Hold], theirs: Table, versions: Mapping[str, tuple[str, str]]
) -> Changes:
    """Return the holds of the records that a pull changes. `versions` is `Pull.versions`."""
    changed: Changes = {}
    for id in draft.changed_ids():
        if not (new := draft.doc(id)) or new.role != "record":
            continue
        old, rev, (path, their_rev) = draft.base.doc(id), draft.rev(new), versions.get(id, ("", ""))
        our_hold, their_hold = ours.get(id), theirs.get(path)
        if not (hold := their_hold or our_hold):
            continue
        is_held_there = their_hold is not None and their_hold.accepted != their_rev
        is_held_here = old is not None and holds.is_held(draft.base, old, our_hold)
        unaccepted = our_hold.unaccepted if our_hold else ()
        hold = structs.replace(hold, unaccepted=unaccepted)
        has_our_text = rev != their_rev or (rev in unaccepted and not their_hold)
        is_held = is_held_there or (has_our_text and (is_held_here or rev in unaccepted))
        changed[id] = holds.with_held(hold, rev) if is_held else holds.with_accepted(hold, rev)
    return changed
