"""Choose what leaves the index in a repair, and move it out."""

import itertools
from collections.abc import Collection, Sequence

from memd import phrases
from memd.markdown import sections
from memd.markdown.budget import Size, measure, size_of_lines
from memd.markdown.outline import Node, Outline
from memd.store.plan import budget, overflow, ranking
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import fits, share
from memd.store.plan.ranking import Ranked, Tier
from memd.upkeep.repair import moved_text, shorten
from memd.upkeep.snapshot import UpkeepSnapshot

_STUB = Size(4, 800)
"""So little prose is not worth a record of its own."""
_SLACK = 10
"""The percentage of the budget that may leave beyond what is needed, so that a section stays whole."""


class _Index:
    """The index as it is now, and the size that it would have without some of its items."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.outline = Outline(overflow.page_of(draft.index()), draft)
        self.ranked = ranking.rank(draft, self.outline)
        self.lesser = [each for each in self.ranked if not each.tier.is_protected]
        self.crowded: Collection[Node] = ()
        """The headings that lose the blank line above them."""
        self._by_item = {each.item: each for each in self.ranked}
        self._shorter = shorten.shorter_entries(draft, self.outline, self.ranked)

    def size_without(self, items: Sequence[Node]) -> Size:
        """Count the long entries that stay as shortened, and add the lines that lead to what has left."""
        outline, gone = self.outline, set(items)
        size = measure(outline.without(gone, crowded=self.crowded))
        for each in self._shorter:
            if each.ranked.item not in gone:
                size = size.minus(each.saves)
        if any(item.entries for item in items) and not overflow.is_linked(outline.page):
            size = size.plus(overflow.LINK_SIZE)
        if notes := len(moved_text.into_notes(outline, [self._by_item[item] for item in items])):
            size = size.plus(Size(notes, notes * (self.draft.settings.index.max_line_chars + 1)))
            size = size.plus(
                size_of_lines("".join(f"\n{each.text}" for each in sections.other_notes(outline)))
            )
        return size

    def fewest(self, order: Sequence[Ranked], room: Size) -> list[Ranked]:
        return budget.fewest(order, lambda items: fits(self.size_without(items), room))

    def fits_without(self, leaving: Sequence[Ranked], room: Size) -> bool:
        return fits(self.size_without([each.item for each in leaving]), room)


def evict(snapshot: UpkeepSnapshot, room: Size) -> list[str]:
    """Move out lesser items until the index fits in `room`, and protected ones until it is within its limit.

    It fits only once its long entries are shortened too, which is the caller's next step.
    """
    draft, index = snapshot.draft, _Index(snapshot.draft)
    leaving = index.fewest(index.lesser, room)
    if _needs_blank_lines(index, leaving, room):
        index.crowded = _spaced_headings(index)
        leaving = index.fewest(index.lesser, room)
    limit = share(draft.settings.index, 100)
    if index.fits_without(leaving, limit):
        leaving = _without_stubs(index, leaving + _rest_of_unit(index, leaving), room, limit)
    else:
        leaving = index.fewest([each for each in index.ranked if each.tier != Tier.KEPT], limit)
    if not leaving and not index.crowded:
        return []

    text = index.outline.without([each.item for each in leaving], crowded=index.crowded)
    draft.write_text(draft.index(), text)
    new_entries, steps = moved_text.file_away(snapshot, index.outline, leaving)
    add_at_end(draft, new_entries)
    overflow.link(draft)
    return ["drop the blank lines above headings, which count as lines"] * bool(index.crowded) + steps


def add_at_end(draft: Draft, new_entries: Sequence[str]) -> None:
    """Add entries to the end of the index, where they do not seem to belong to a section of the owner's."""
    if new_entries:
        outline = Outline(overflow.page_of(draft.index()), draft)
        added = [sections.Listing(f"{line}\n", sections.other_notes(outline)) for line in new_entries]
        draft.write_text(draft.index(), sections.insert(outline, added))


def _spaced_headings(index: _Index) -> set[Node]:
    """Return the headings that read the same without the blank line above them."""
    outline, lines = index.outline, index.outline.page.lines
    kept = outline.with_parents(each.item for each in index.ranked if each.tier == Tier.KEPT)
    return {
        node
        for above, node in itertools.pairwise(outline.nodes)
        if node.kind == "heading"
        and 0 < above.stop < node.start
        and lines[node.start].text.startswith("#")
        and above not in kept
        and "<" not in (line.text.lstrip()[:1] for line in lines[above.start : above.stop])
    }


def _needs_blank_lines(index: _Index, leaving: list[Ranked], room: Size) -> bool:
    """Return whether blank lines take so much room that most items besides logs would have to go."""
    logs = [each.item for each in index.lesser if each.tier == Tier.LOG]
    living = len(index.lesser) - len(logs)
    mostly_gone = 2 * (len(leaving) - len(logs)) >= living
    too_many_lines = index.size_without(logs).lines > room.lines
    many = share(index.draft.settings.index, _SLACK).lines
    return mostly_gone and too_many_lines and len(_spaced_headings(index)) >= max(many, 10)


def _rest_of_unit(index: _Index, leaving: list[Ranked]) -> list[Ranked]:
    """Return what is left of the last section to leave, unless that is a lot."""
    after = index.lesser[index.lesser.index(leaving[-1]) + 1 :] if leaving else []
    rest = list(itertools.takewhile(lambda each: each.unit == leaving[-1].unit, after))
    slack = share(index.draft.settings.index, _SLACK)
    return rest if fits(moved_text.size_of(index.outline, rest), slack) else []


def _without_stubs(index: _Index, leaving: list[Ranked], room: Size, limit: Size) -> list[Ranked]:
    """Leave prose in place if it is short and entries can go instead, or if moving it would free nothing."""
    if fits(moved_text.size_of(index.outline, [each for each in leaving if not each.item.entries]), _STUB):
        instead = index.fewest([each for each in index.lesser if each.item.entries], room)
        if index.fits_without(instead, room):
            return instead + [each for each in _rest_of_unit(index, instead) if each.item.entries]
    only_entries = [each for each in leaving if each.item.entries]
    moved, kept = (index.size_without([each.item for each in some]) for some in (leaving, only_entries))
    return only_entries if fits(kept, moved) and fits(kept, limit) else leaving


def bring_back_rules(draft: Draft) -> list[str]:
    """Move rules from overflow to the index, the most used first, while the protected items fit the mark."""
    outlines = [Outline(overflow.page_of(doc), draft) for doc in draft.pages() if doc.role == "overflow"]
    waiting = [
        (ranking.records_of(draft, item)[0], outline, item)
        for outline in outlines
        for item in outline.items
        if ranking.is_wanted_back(draft, outline, item)
    ]
    if not waiting:
        return []

    index, mark = _Index(draft), share(draft.settings.index, budget.MARK)
    # The lesser items can leave to make room, unless the entries that lead to them would take more.
    used = Size(*map(min, index.size_without([]), index.size_without([each.item for each in index.lesser])))
    staying = index.outline.with_parents(each.item for each in index.ranked if each.tier.is_protected)
    present = {index.outline.text(node).strip() for node in staying if node.kind != "item"}
    chosen: dict[Outline, dict[Node, str | None]] = {}
    for doc, outline, item in sorted(waiting, key=lambda each: -draft.usage_score(each[0])):
        [listing] = sections.listings(outline, [item])
        new = [parent.text for parent in listing.parents if parent.text.strip() not in present]
        grown = used.plus(size_of_lines("".join(f"\n{text}" for text in new) + listing.text))
        if fits(grown, mark):
            used = grown
            present.update(text.strip() for text in new)
            chosen.setdefault(outline, {})[item] = doc.type
    for outline, items in chosen.items():
        overflow.bring_back(draft, outline, items)
    overflow.link(draft)
    count = sum(map(len, chosen.values()))
    return [f"bring {phrases.count(count, 'rule')} back from overflow"] if count else []
