"""Keeping the index within its budget, by moving its coldest entries to the overflow pages."""

import itertools
from collections.abc import Iterable

from memd import phrases, results
from memd.config.settings import IndexSettings
from memd.errors import OverBudget
from memd.markdown import entries
from memd.markdown.budget import Size, first_unloaded_line, measure, units
from memd.markdown.page import Entry, Page
from memd.markdown.placement import safe_position
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.store.plan import overflow as pages
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import fits, page_of, share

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
    unloaded: list[str] = []
    if index and (cut := page_cut(page_of(index), settings)) is not None:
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

    An index that is already past the mark may keep its size. If too few entries can move, and the index would
    grow beyond the full budget, raise OverBudget unless `refuse` is False.
    """
    if not any(map(layout.is_reserved, draft.changes)):
        _restore_overflow_link(draft)
        return
    settings, before = draft.settings.index, size(draft.base)
    # A lost link to the overflow pages is restored even past the mark, and pushes no entry out.
    lost_link = draft.base.has(pages.FIRST) and not pages.is_linked(page_of(draft.index()))
    make_room(draft, _at_least(share(settings, MARK), before), link=not lost_link)
    after = size(draft)
    if pages.is_linked(page_of(draft.index())) and not _was_linked(draft):
        after = Size(after.lines - 1, after.chars - units(pages.LINK) - 2)
    if refuse and not fits(after, _at_least(share(settings, 100), before)):
        raise OverBudget(
            f"the index would have {after.lines} lines and {after.chars:,} characters, and the agent loads "
            f"only {settings.max_lines} and {settings.max_chars:,}",
            "Put the text in a record of its own, or make room with `memctl compact`.",
            budget=usage(draft, settings),
        )
    pages.link(draft)
    _lift_above_cut(draft)


def _was_linked(draft: Draft) -> bool:
    """Return whether the index linked to the overflow pages before this draft."""
    index = draft.base.at(layout.INDEX)
    return index is not None and pages.is_linked(page_of(index))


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


def make_room(draft: Draft, room: Size, *, link: bool = True) -> None:
    """Move just enough entries to overflow for the index to fit in `room`, or else all that can move.

    With `link`, also link the overflow pages, and count that line in the index's size.
    """
    while not fits(used := size(draft), room):
        index = draft.index()
        page = page_of(index)
        if link and not pages.is_linked(page):
            used = Size(used.lines + 1, used.chars + units(pages.LINK) + 1)
        leaving = _choose_entries(
            page, _movable_entries(draft, page), Size(used.lines - room.lines, used.chars - room.chars)
        )
        if not leaving:
            return
        taken = sorted(
            (entry for group in leaving.values() for entry in group), key=lambda e: (e.line, e.slot)
        )
        draft.write_page(index, entries.take_entries(page, taken))
        pages.add(draft, [entry.text for entry in taken])
        draft.overflowed |= dict.fromkeys(leaving)
        if link:
            pages.link(draft)


def _movable_entries(draft: Draft, page: Page) -> dict[str, list[Entry]]:
    """Return the entries that may move to overflow, by record id, with those to move first at the front.

    A record's entries move together, so that its rev stays the same.
    """
    groups: dict[str, list[Entry]] = {}
    for entry in page.entries(draft):
        if entry.target:
            groups.setdefault(entry.target, []).append(entry)
    order = {id: number for number, id in enumerate(draft.affected_ids, 1)}

    def rank(doc: Doc) -> tuple[bool, bool, bool, int, float]:
        pinned = doc.header.flag("pinned")
        return (
            pinned,
            doc.id in order,
            doc.is_rule or doc.may_be_subindex,
            order.get(doc.id, 0),
            draft.usage_score(doc),
        )

    def may_move(doc: Doc) -> bool:
        # If an entry with nested items moved, those items would seem to belong to the entry above.
        childless = all(page.children_end(entry) == entry.end_line for entry in groups[doc.path])
        return (
            doc.role == "record"
            and childless
            and (not doc.header.flag("pinned") or _is_new_in_index(draft, doc))
        )

    docs = (doc for path in groups if (doc := draft.at(path)) and may_move(doc))
    return {doc.id: groups[doc.path] for doc in sorted(docs, key=rank)}


def _is_new_in_index(draft: Draft, doc: Doc) -> bool:
    """Return whether this request is what put the record's entry into the index."""
    old = draft.base.doc(doc.id)
    located = draft.base.entry(old) if old else None
    return doc.id in draft.affected_ids and (not located or located.page_doc.role != "index")


def _choose_entries(page: Page, movable: dict[str, list[Entry]], excess: Size) -> dict[str, list[Entry]]:
    """Return the first of the `movable` entries, enough to free `excess` lines and characters.

    Moving an entry that shares its line frees no line. If only such entries are left, choose those of one
    line.
    """
    lines, chars = excess
    chosen: dict[str, list[Entry]] = {}
    on_shared_lines: dict[str, list[Entry]] = {}
    for id, group in movable.items():
        if lines <= 0 and chars <= 0:
            break
        alone = [entry for entry in group if not page.lines[entry.line].shared]
        if not alone and chars <= 0:  # Other entries share its line, so moving it frees no line.
            on_shared_lines[id] = group
            continue
        chosen[id] = group
        lines -= sum(entry.end_line - entry.line for entry in alone)
        chars -= sum(units(entry.text) for entry in group)
    if on_shared_lines and not chosen:
        line = next(iter(on_shared_lines.values()))[0].line
        return {id: group for id, group in on_shared_lines.items() if group[0].line == line}
    return chosen


def _lift_above_cut(draft: Draft) -> None:
    """If the index is over budget, move this request's new entries up into the part that the agent loads."""
    settings = draft.settings.index
    if page_cut(page_of(draft.index()), settings) is None:
        return
    paths = [doc.path for id in draft.affected_ids if (doc := draft.doc(id)) and _is_new_in_index(draft, doc)]
    paths += [] if _was_linked(draft) else [pages.FIRST]
    page = page_of(draft.index())
    lifted = [entry for path in paths if (entry := page.entry(path, draft))]
    cut = page_cut(page, settings) or 0
    if all(entry.end_line <= cut for entry in lifted):
        return
    rest, text = entries.take_entries(page, lifted), "".join(entry.text for entry in lifted)
    # Try positions from the cut upward. All lines of a code fence or comment settle to the same position,
    # and groupby drops those repeats.
    places = (
        safe_position(rest, line, is_row=True) for line in range(max(0, cut - text.count("\n")), -1, -1)
    )
    for line, _ in itertools.groupby(places):
        page = entries.insert_entry(rest, text, before_line=line)
        cut = page_cut(page, settings) or len(page.lines)
        if all((entry := page.entry(path, draft)) is None or entry.end_line <= cut for path in paths):
            break
    draft.write_page(draft.index(), page)


def notice(ids: Iterable[str]) -> list[str]:
    """Return the warning that names the records whose entries moved to overflow, if any did."""
    moved = phrases.first_few(list(ids), _NAMED)
    return [f"the index is full, so these went to overflow: {moved}"] if moved else []
