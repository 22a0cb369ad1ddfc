"""Keeping the index within its budget, by moving its coldest entries to the overflow pages."""

import itertools
from collections.abc import Iterable

from memd import results
from memd.config.settings import IndexSettings
from memd.errors import OverBudget
from memd.markdown import entries
from memd.markdown.budget import Size, first_unloaded_line, measure, units
from memd.markdown.page import Entry, Page
from memd.markdown.placement import settle
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.store.plan import overflow as pages
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import fits, page_of, share

MARK = 80
"""The percentage of either limit at which the agent starts its own lossy trims."""
TIDY = 70
"""The percentage that `compact` goes down to."""
_NAMED = 10


def size(view: View) -> Size:
    index = view.at(layout.INDEX)
    return measure(page_of(index).text) if index else Size(0, 0)


def usage(view: View, settings: IndexSettings) -> results.Budget:
    index, used = view.at(layout.INDEX), size(view)
    unloaded: list[str] = []
    if index and (cut := page_cut(page_of(index), settings)) is not None:
        found = page_of(index).entries(view)
        loaded = {entry.target for entry in found if entry.line < cut}
        docs = (view.at(entry.target) for entry in found if entry.target and entry.target not in loaded)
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
    """The first line of the index that the agent does not load."""
    index = view.at(layout.INDEX)
    return page_cut(page_of(index), settings) if index else None


def page_cut(index: Page, settings: IndexSettings) -> int | None:
    """The first line that the agent does not load."""
    return first_unloaded_line(index.text, settings.max_lines, settings.max_chars)


def keep_budget(draft: Draft, *, refuse: bool = True) -> None:
    """No commit takes the index past the mark, or grows one that is past it."""
    if not any(map(layout.is_reserved, draft.changes)):
        _put_link_back(draft)
        return
    settings, before = draft.settings.index, size(draft.base)
    # The link is put back even past the mark, and takes no one's place.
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
    index = draft.base.at(layout.INDEX)
    return index is not None and pages.is_linked(page_of(index))


def _at_least(room: Size, used: Size) -> Size:
    return Size(max(room.lines, used.lines), max(room.chars, used.chars))


def _put_link_back(draft: Draft) -> None:
    """After a trim has dropped it. A commit to a record alone does not wait for that."""
    lost = draft.has(pages.FIRST) and not pages.is_linked(page_of(draft.index()))
    if lost and draft.changes and draft.index_is_free and layout.INDEX not in draft.being_written:
        pages.link(draft)
        _lift_above_cut(draft)


def make_room(draft: Draft, room: Size, *, link: bool = True) -> None:
    """Move just enough entries, or all that can go."""
    while not fits(used := size(draft), room):
        index = draft.index()
        page = page_of(index)
        if link and not pages.is_linked(page):
            used = Size(used.lines + 1, used.chars + units(pages.LINK) + 1)
        leaving = _choose(page, _movable(draft, page), Size(used.lines - room.lines, used.chars - room.chars))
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


def _movable(draft: Draft, page: Page) -> dict[str, list[Entry]]:
    """By id, first to go first. A record's entries go together, which keeps its rev."""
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

    def may_go(doc: Doc) -> bool:
        # Items indented under an entry would be left to describe the one above it.
        childless = all(page.children_end(entry) == entry.end_line for entry in groups[doc.path])
        return doc.role == "record" and childless and (not doc.header.flag("pinned") or _is_new(draft, doc))

    docs = (doc for path in groups if (doc := draft.at(path)) and may_go(doc))
    return {doc.id: groups[doc.path] for doc in sorted(docs, key=rank)}


def _is_new(draft: Draft, doc: Doc) -> bool:
    """Whether this request has put its entry into the index."""
    old = draft.base.doc(doc.id)
    placed = draft.base.entry(old) if old else None
    return doc.id in draft.affected_ids and (not placed or placed.page_doc.role != "index")


def _choose(page: Page, movable: dict[str, list[Entry]], excess: Size) -> dict[str, list[Entry]]:
    lines, chars = excess
    chosen: dict[str, list[Entry]] = {}
    crowded: dict[str, list[Entry]] = {}
    for id, group in movable.items():
        if lines <= 0 and chars <= 0:
            break
        alone = [entry for entry in group if not page.lines[entry.line].shared]
        if not alone and chars <= 0:  # Its line would stay, for its neighbours.
            crowded[id] = group
            continue
        chosen[id] = group
        lines -= sum(entry.end_line - entry.line for entry in alone)
        chars -= sum(units(entry.text) for entry in group)
    if crowded and not chosen:
        line = next(iter(crowded.values()))[0].line
        return {id: group for id, group in crowded.items() if group[0].line == line}
    return chosen


def _lift_above_cut(draft: Draft) -> None:
    """In an index that is over its limit, what this request added goes where the agent still reads."""
    settings = draft.settings.index
    if page_cut(page_of(draft.index()), settings) is None:
        return
    paths = [doc.path for id in draft.affected_ids if (doc := draft.doc(id)) and _is_new(draft, doc)]
    paths += [] if _was_linked(draft) else [pages.FIRST]
    page = page_of(draft.index())
    lifted = [entry for path in paths if (entry := page.entry(path, draft))]
    cut = page_cut(page, settings) or 0
    if all(entry.end_line <= cut for entry in lifted):
        return
    rest, text = entries.take_entries(page, lifted), "".join(entry.text for entry in lifted)
    # All the lines of a fence or a comment come to the same place, which is tried once.
    places = (settle(rest, line, is_row=True) for line in range(max(0, cut - text.count("\n")), -1, -1))
    for line, _ in itertools.groupby(places):
        page = entries.insert_entry(rest, text, before_line=line)
        cut = page_cut(page, settings) or len(page.lines)
        if all((entry := page.entry(path, draft)) is None or entry.end_line <= cut for path in paths):
            break
    draft.write_page(draft.index(), page)


def notice(ids: Iterable[str]) -> list[str]:
    """The warning that names what was moved."""
    moved = list(ids)
    more = f" and {len(moved) - _NAMED:,} more" if len(moved) > _NAMED else ""
    return (
        [f"the index is full, so these went to overflow: {', '.join(moved[:_NAMED])}{more}"] if moved else []
    )
