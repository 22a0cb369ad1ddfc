"""Keeping the index within its budget, by moving entries to the overflow pages."""

import itertools
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from memd import phrases, results
from memd.config.settings import IndexSettings
from memd.errors import OverBudget
from memd.markdown import entries, sections
from memd.markdown.budget import Size, first_unloaded_line, measure, size_of_lines
from memd.markdown.outline import Node, Outline
from memd.markdown.page import Page
from memd.markdown.placement import safe_position
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.store.plan import overflow as pages
from memd.store.plan import ranking
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import fits, page_of, share
from memd.store.plan.ranking import Ranked, Tier

MARK = 80
"""The percentage of the line or character limit at which the agent starts to trim the index, losing text."""
COMPACT_TARGET = 70
"""The percentage of the budget to which `compact` shrinks the index."""
_NAMED = 10


def size(view: View) -> Size:
    """Return the size of the index, as the agent counts it."""
    index = view.at(layout.INDEX)
    return measure(page_of(index).text) if index else Size(0, 0)


def usage(view: View, settings: IndexSettings) -> results.Budget:
    """Report how much of its budget the index uses, and which records' entries the agent does not load."""
    index, used = view.at(layout.INDEX), size(view)
    unloaded, loaded_lines = list[str](), used.lines
    if index and (cut := page_cut(page_of(index), settings)) is not None:
        loaded_lines = measure("".join(line.text for line in page_of(index).lines[:cut])).lines
        index_entries = page_of(index).entries(view)
        loaded = {entry.target for entry in index_entries if entry.line < cut}
        docs = (
            view.at(entry.target) for entry in index_entries if entry.target and entry.target not in loaded
        )
        unloaded = list(dict.fromkeys(doc.id for doc in docs if doc))
    lines = (line for doc in view.pages() if doc.role == "overflow" for line in page_of(doc).lines)
    return {
        "lines": used.lines,
        "chars": used.chars,
        "max_lines": settings.max_lines,
        "max_chars": settings.max_chars,
        "past_mark": not fits(used, share(settings, MARK)),
        "loaded": loaded_lines,
        "unloaded": unloaded,
        "overflow": sum(len(line.slots) for line in lines if line.is_item or line.is_row),
    }


def is_over(used: results.Budget) -> bool:
    return used["lines"] > used["max_lines"] or used["chars"] > used["max_chars"]


def cut_line(view: View, settings: IndexSettings) -> int | None:
    """Return the first line of the store's index that the agent does not load, or None if it loads all."""
    index = view.at(layout.INDEX)
    return page_cut(page_of(index), settings) if index else None


def page_cut(index: Page, settings: IndexSettings) -> int | None:
    """Return the first line of this page that the agent does not load, or None if it loads all."""
    return first_unloaded_line(index.text, settings.max_lines, settings.max_chars)


def keep_budget(draft: Draft, *, refuse: bool = True) -> None:
    """Move entries to overflow so that the draft does not take the index past the mark.

    An index that is already past the mark may keep its size, and a new rule may take it up to the limit. If
    too few entries can move, and the index would grow beyond the limit, raise OverBudget unless `refuse` is
    False. Prose never moves here, since that takes a repair's plan.
    """
    if not any(map(layout.is_reserved, draft.changes)):
        _restore_overflow_link(draft)
        return
    settings, before = draft.settings.index, size(draft.base)
    room, limit = _at_least(share(settings, MARK), before), _at_least(share(settings, 100), before)
    if _link_is_past_cut(draft):
        room = room.minus(pages.LINK_SIZE)
    if not fits(size(draft), room):
        limit = _make_room(draft, room, limit)
    after = size(draft)
    if refuse and not fits(after, limit):
        raise OverBudget(
            f"the index would have {after.lines} lines and {after.chars:,} characters, and the agent loads "
            f"only {settings.max_lines} and {settings.max_chars:,}",
            "Put the text in a note of its own, or make room with `memctl compact --apply`.",
            budget=usage(draft, settings),
        )
    pages.link(draft)
    _lift_above_cut(draft)


def fewest(order: Sequence[Ranked], is_enough: Callable[[list[Node]], bool]) -> list[Ranked]:
    """Return the shortest start of `order` whose items are enough, or else all of it."""
    items = [each.item for each in order]
    if is_enough([]):
        return []
    return list(order[: bisect_left(range(len(items)), True, key=lambda count: is_enough(items[:count]))])


def send_to_overflow(draft: Draft, outline: Outline, items: Sequence[Node]) -> None:
    """Add these items of the index to the overflow pages. The caller takes them out of the index."""
    pages.add_listings(draft, sections.listings(outline, items))
    draft.overflowed |= {doc.id: None for item in items for doc in ranking.records_of(draft, item)}


def _link_is_past_cut(draft: Draft) -> bool:
    page = page_of(draft.index())
    link = page.entry(pages.FIRST, draft) if pages.is_linked(page) else None
    return link is not None and link.line >= pages.cut_of(page, draft.settings.index)


def _at_least(room: Size, used: Size) -> Size:
    return Size(max(room.lines, used.lines), max(room.chars, used.chars))


def _restore_overflow_link(draft: Draft) -> None:
    """Restore the index's link to the overflow pages, if an outside edit has dropped it.

    Skipped while the index is leased or being written, so that a commit to a record alone does not wait.
    """
    lost = draft.has(pages.FIRST) and not pages.is_linked(page_of(draft.index()))
    if lost and draft.changes and draft.index_is_free and layout.INDEX not in draft.being_written:
        pages.link(draft)
        _lift_above_cut(draft)


def _make_room(draft: Draft, room: Size, limit: Size) -> Size:
    """Move just enough entries to overflow for the index to fit in `room`. Return the size that it may have.

    Protected entries move only for the sake of this request's own rules, and only at the `limit`.
    """
    outline = Outline(page_of(draft.index()), draft)
    ranked = ranking.rank(draft, outline)
    lesser, own_lesser, protected, own_rules = _candidates(draft, ranked)
    if not fits(size(draft.base), share(draft.settings.index, 100)):
        # Only an entry that the agent loads makes room for a line that it is to load.
        cut = pages.cut_of(outline.page, draft.settings.index)
        if own_lesser or own_rules or _link_is_past_cut(draft):
            lesser = [each for each in lesser if each.item.start < cut]
        if own_rules:
            limit = limit.plus(_unprotected_tail(outline, ranked, cut))
    # A link that an outside edit dropped is restored even past the mark, and pushes no entry out.
    needs_link = not pages.is_linked(outline.page) and not draft.base.has(pages.FIRST)

    def fits_in(target: Size) -> Callable[[list[Node]], bool]:
        with_link = target.minus(pages.LINK_SIZE) if needs_link else target
        return lambda leaving: fits(measure(outline.without(leaving)), with_link if leaving else target)

    order = lesser + own_lesser
    leaving = fewest(order, fits_in(room))
    if own_rules and not fits_in(limit)([each.item for each in leaving]):
        order += protected + own_rules
        leaving = fewest(order, fits_in(limit))
    if leaving:
        leaving += itertools.takewhile(lambda each: each.unit == leaving[-1].unit, order[len(leaving) :])
        items = [each.item for each in leaving]
        draft.write_text(draft.index(), outline.without(items))
        send_to_overflow(draft, outline, items)
    return limit


def _candidates(draft: Draft, ranked: list[Ranked]) -> tuple[list[Ranked], ...]:
    """Sort the entries that a commit may move into four lists, each in the order in which they leave.

    They are: lesser entries, this request's own lesser entries, protected entries, and its own rules.
    """
    turns = {id: turn for turn, id in enumerate(draft.affected_ids)}
    lesser, protected = list[Ranked](), list[Ranked]()
    own: dict[Ranked, int] = {}
    for each in ranked:
        if not (docs := ranking.records_of(draft, each.item)):
            continue
        is_new = all(_is_new_in_index(draft, doc) for doc in docs)
        turn = max(turns.get(doc.id, -1) for doc in docs)
        if is_new or (turn >= 0 and (not each.tier.is_protected or each.tier == Tier.RULE)):
            own[each] = turn
        elif each.tier != Tier.KEPT:
            (protected if each.tier.is_protected else lesser).append(each)
    in_turn = sorted(own, key=lambda each: (each.tier == Tier.KEPT, own[each]))
    own_rules = [each for each in in_turn if each.is_rule or each.tier == Tier.KEPT]
    return (
        lesser,
        [each for each in in_turn if not each.is_rule and each.tier != Tier.KEPT],
        protected,
        own_rules,
    )


def _unprotected_tail(outline: Outline, ranked: list[Ranked], cut: int) -> Size:
    """Return the size of the text just above the cut that a new rule may push past it."""
    start = max(
        (each.item.stop for each in ranked if each.tier.is_protected and each.item.start < cut), default=0
    )
    return size_of_lines("".join(line.text for line in outline.page.lines[start:cut]))


def _is_new_in_index(draft: Draft, doc: Doc) -> bool:
    """Return whether this request is what put the record's entry into the index."""
    old = draft.base.doc(doc.id)
    located = draft.base.entry(old) if old else None
    return doc.id in draft.affected_ids and (not located or located.page_doc.role != "index")


def _lift_above_cut(draft: Draft) -> None:
    """If the index is over budget, move the new entries and the overflow link up to where they are loaded.

    Nothing moves if that would push a protected item past the cut.
    """
    settings, page = draft.settings.index, page_of(draft.index())
    if (cut := page_cut(page, settings)) is None:
        return
    paths = [doc.path for id in draft.affected_ids if (doc := draft.doc(id)) and _is_new_in_index(draft, doc)]
    paths.append(pages.FIRST)
    found = [entry for path in paths if (entry := page.entry(path, draft))]
    if not (lifted := [entry for entry in found if entry.end_line > cut]):
        return
    rest, text = entries.take_entries(page, lifted), "".join(entry.text for entry in lifted)
    # Try positions from the cut upward. All lines of a code fence or comment settle to the same position,
    # and groupby drops those repeats.
    places = (
        safe_position(rest, line, is_row=True) for line in range(max(0, cut - text.count("\n")), -1, -1)
    )
    new, line = page, 0
    for line, _ in itertools.groupby(places):
        new = entries.insert_entry(rest, text, before_line=line)
        new_cut = pages.cut_of(new, settings)
        moved = (new.entry(each.target or "", draft) for each in lifted)
        if all(entry is None or entry.end_line <= new_cut for entry in moved):
            break
    ranked = ranking.rank(draft, Outline(page, draft))
    if not any(each.tier >= Tier.TOP and line < each.item.stop <= cut for each in ranked):
        draft.write_page(draft.index(), new)


def notice(ids: Iterable[str]) -> list[str]:
    """Return the warning that names the records whose entries moved to overflow, if any did."""
    moved = phrases.first_few(list(ids), _NAMED)
    return [f"the index is full, so these went to overflow: {moved}"] if moved else []
