"""Making room at a commit, by moving entries to the overflow pages. Prose never moves here.

When a commit makes the index too long, entries leave in this order:

1. Other entries that are not protected, until the index is under the mark, or as long as it was. Dated logs
   go first, oldest first, and then the least used. If what cannot move is past `TARGET` by itself, so that
   entries would keep pushing each other out beside free room, they leave only at the limit.
2. The commit's own entries that are not rules, only at the limit.
3. Protected entries, only for a new rule, and only at the limit. They are the entries at the top of the
   index and those of sub-indexes, and then the rules.
4. The commit's own rules.

A pinned entry that the index has already, and an entry in a marked section, never leave.
"""

import itertools
import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from memd import phrases
from memd.errors import OverBudget
from memd.limits import MARK, TARGET
from memd.markdown import entries, sections
from memd.markdown.budget import Size, measure, size_of_lines
from memd.markdown.outline import Node
from memd.markdown.placement import safe_position
from memd.phrases import Hint
from memd.store.draft import Draft
from memd.store.index import overflow
from memd.store.index.loading import Index, page_of
from memd.store.index.overflow import FIRST_OVERFLOW, LINK_SIZE
from memd.store.index.standing import Standing, records_of, standings
from memd.store.model import layout, logs, validity
from memd.store.model.document import Doc

_TOP_PERCENT = 12
_HALF_LIFE_DAYS = 14
_NAMED = 10

_Unit = list[Node]
"""The items that have one record's entries. They move together, so that its rev stays the same."""


class _Candidates(NamedTuple):
    """What may leave in each of the module's four steps, in order."""

    others: list[_Unit]
    own: list[_Unit]
    protected: list[_Unit]
    own_rules: list[_Unit]


def keep_budget(draft: Draft, *, refuse: bool = True) -> None:
    """Move entries to overflow, by the module's rules.

    If too few can move, and the index would grow beyond the limit, raise OverBudget unless `refuse` is False.
    """
    if not any(map(layout.is_reserved, draft.changes)):
        _restore_link(draft)
        return
    index = Index.of(draft)
    before = Index(draft.base, index.settings).size
    room, limit = _at_least(index.room(MARK), before), _at_least(index.room(100), before)
    if _link_is_past_cut(index):
        room = room.minus(LINK_SIZE)
    if not index.size.fits(room):
        limit = _make_room(draft, index, room, limit)
        index = Index.of(draft)
    if refuse and not index.size.fits(limit):
        raise OverBudget(
            f"the index would have {index.size.lines} lines and {index.size.chars:,} characters, and the "
            f"agent loads only {index.settings.max_lines} and {index.settings.max_chars:,}",
            Hint("Put the text in a note of its own, or make room with ", ["tidy"], "."),
            budget=index.usage(),
        )
    link_where_loaded(draft)


def overflow_notice(ids: Iterable[str]) -> list[str]:
    """Return the warning that names the records whose entries moved to overflow, if any did."""
    moved = phrases.first_few(list(ids), _NAMED)
    return [f"the index is nearly full, so these went to overflow: {moved}"] if moved else []


def _link_is_past_cut(index: Index) -> bool:
    link = index.page.entry(FIRST_OVERFLOW, index.view) if overflow.is_linked(index.page) else None
    return link is not None and link.line >= index.cut


def _at_least(room: Size, used: Size) -> Size:
    return Size(max(room.lines, used.lines), max(room.chars, used.chars))


def _restore_link(draft: Draft) -> None:
    """Restore the index's link to the overflow pages, if an outside edit has dropped it.

    Skipped while the index is leased or being written, so that a commit to a record alone does not wait.
    """
    lost = draft.has(FIRST_OVERFLOW) and not overflow.is_linked(page_of(draft.index()))
    if lost and draft.changes and draft.index_is_free and layout.INDEX not in draft.being_written:
        link_where_loaded(draft)


def _make_room(draft: Draft, index: Index, room: Size, limit: Size) -> Size:
    """Move just enough entries to overflow. Return the size that the index may have."""
    outline, standing = index.outline, standings(draft, index.outline)
    others, own, protected, own_rules = _candidates(draft, index, standing)
    if not Index(draft.base, index.settings).loads_whole:
        # Only an entry that the agent loads makes room for a line that it is to load.
        if own or own_rules or _link_is_past_cut(index):
            others = [unit for unit in others if unit[0].start < index.cut]
        if own_rules:
            limit = limit.plus(_unprotected_tail(index, standing))
    # A link that an outside edit dropped is restored even past the mark, and pushes no entry out.
    needs_link = not overflow.is_linked(index.page) and not draft.base.has(FIRST_OVERFLOW)

    def fits_without(units: list[_Unit], target: Size) -> bool:
        size = measure(outline.without([item for unit in units for item in unit]))
        return (size.plus(LINK_SIZE) if units and needs_link else size).fits(target)

    def fewest(order: list[_Unit], target: Size) -> list[_Unit]:
        """Return the shortest start of `order` that is enough, or else all of it."""
        if fits_without([], target):
            return []
        return order[: bisect_left(range(len(order)), True, key=lambda n: fits_without(order[:n], target))]

    leaving = fewest(others, room)
    has_room_for_entries = measure(outline.only(_immovable(draft, standing))).fits(index.room(TARGET))
    if not (has_room_for_entries and fits_without(leaving, room)):
        leaving = fewest(others + own + (protected + own_rules if own_rules else []), limit)
    if items := [item for unit in leaving for item in unit]:
        draft.write_text(draft.index(), outline.without(items))
        overflow.add_listings(draft, sections.listings(outline, items))
        draft.overflowed |= {doc.id: None for item in items for doc in records_of(draft, item)}
    return limit


def _immovable(draft: Draft, standing: dict[Node, Standing]) -> list[Node]:
    """Return the prose, the rules and what is kept."""
    return [item for item in standing if standing[item] != Standing.OTHER or not records_of(draft, item)]


def _candidates(draft: Draft, index: Index, standing: dict[Node, Standing]) -> _Candidates:
    units: dict[str, _Unit] = {}
    for item in standing:
        if docs := records_of(draft, item):
            units.setdefault(docs[0].id, []).append(item)
    records = {id: [doc for item in unit for doc in records_of(draft, item)] for id, unit in units.items()}
    days = logs.days_of(docs[0] for docs in records.values())
    turns = {id: turn for turn, id in enumerate(draft.affected_ids)}

    def is_protected(id: str) -> bool:
        is_at_top = units[id][0].start - index.outline.root.stop < index.room(_TOP_PERCENT).lines
        return is_at_top or any(doc.is_mostly_links or doc.is_moved_index_text for doc in records[id])

    def worth(id: str) -> tuple[float, ...]:
        """Sorts the first to leave first. Of two that are equal, the lower one leaves."""
        docs, kinds = records[id], {standing[item] for item in units[id]}
        turn = max(turns.get(doc.id, -1) for doc in docs)
        is_current = any(validity.is_current(draft, doc, draft.now) for doc in docs)
        is_pinned, is_rule = Standing.PINNED in kinds, Standing.RULE in kinds
        return (
            is_pinned,
            turn,
            is_rule,
            is_current,
            days.get(id, math.inf),
            _usage(draft, docs),
            -units[id][0].start,
        )

    found = _Candidates([], [], [], [])
    for id in sorted(units, key=worth):
        kinds = {standing[item] for item in units[id]}
        is_new = all(_is_new_in_index(draft, doc) for doc in records[id])
        if any(kind.is_kept for kind in kinds) and not is_new:
            continue
        if any(doc.id in turns for doc in records[id]):
            (found.own if kinds == {Standing.OTHER} else found.own_rules).append(units[id])
        elif Standing.RULE in kinds or is_protected(id):
            found.protected.append(units[id])
        else:
            found.others.append(units[id])
    return found


def _usage(draft: Draft, docs: list[Doc]) -> int:
    """Return the usage in steps of one day's decay, so that files that were copied together tie."""
    return round(_HALF_LIFE_DAYS * math.log2(max(*map(draft.usage_score, docs), 1e-300)))


def _unprotected_tail(index: Index, standing: dict[Node, Standing]) -> Size:
    """Return the size of the text just above the cut that a new rule may push past it."""
    protected = (item for item in standing if standing[item] != Standing.OTHER and item.start < index.cut)
    start = max([index.room(_TOP_PERCENT).lines, *(item.stop for item in protected)])
    return size_of_lines("".join(line.text for line in index.page.lines[start : index.cut]))


def _is_new_in_index(draft: Draft, doc: Doc) -> bool:
    """Return whether this request is what put the record's entry into the index."""
    old = draft.base.doc(doc.id)
    located = draft.base.entry(old) if old else None
    return doc.id in draft.affected_ids and (not located or located.page_doc.role != "index")


def link_where_loaded(draft: Draft) -> None:
    """Link the overflow pages. In an index that is cut, move that link and the new entries above the cut.

    Nothing moves if that would push a rule or something kept past the cut.
    """
    overflow.link_overflow(draft)
    index = Index.of(draft)
    if index.loads_whole:
        return
    page, cut = index.page, index.cut
    paths = [doc.path for id in draft.affected_ids if (doc := draft.doc(id)) and _is_new_in_index(draft, doc)]
    found = [entry for path in (*paths, FIRST_OVERFLOW) if (entry := page.entry(path, draft))]
    if not (lifted := [entry for entry in found if entry.end_line > cut]):
        return
    rest, text = entries.take_entries(page, lifted), "".join(entry.text for entry in lifted)
    # Try positions from the cut upward. All lines of a code fence or comment settle to the same position,
    # and groupby drops those repeats.
    places = (
        safe_position(rest, line, is_row=True) for line in range(max(0, cut - text.count("\n")), -1, -1)
    )
    new, line = index, 0
    for line, _ in itertools.groupby(places):
        new = Index(draft, index.settings, entries.insert_entry(rest, text, before_line=line))
        moved = (new.page.entry(each.target or "", draft) for each in lifted)
        if all(entry is None or entry.end_line <= new.cut for entry in moved):
            break
    standing = standings(draft, index.outline)
    if not any(standing[item] != Standing.OTHER and line < item.stop <= cut for item in standing):
        draft.write_page(draft.index(), new.page)
