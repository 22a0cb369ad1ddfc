"""Bringing rules, pinned entries and kept sections back from overflow, as far as the index has room."""

from typing import NamedTuple

from memd import phrases
from memd.markdown import sections
from memd.markdown.budget import Size, size_of_lines
from memd.markdown.outline import Node, Outline
from memd.store.draft import Draft
from memd.store.index import Index, Standing, bring_back, link_overflow, listed_records, page_of, standings
from memd.store.model.document import Doc
from memd.upkeep.snapshot import UpkeepSnapshot

KIND = "unloaded_rule"
"""The audit's finding for one of these. Dismissing it leaves the rule where it is."""

_MOST_RESERVED = 50
"""The percentage of the budget that a repair clears for them, in an index that it has to cut anyway."""


class Waiting(NamedTuple):
    outline: Outline
    item: Node
    docs: list[Doc]
    is_kept: bool
    was_taken_out: bool
    """Whether an agent or a person chose to take it out. A repair leaves such a rule alone."""


def find(snapshot: UpkeepSnapshot) -> list[Waiting]:
    """Return what is in overflow but belongs in the index: what is kept, then the most used rules."""
    draft, found = snapshot.draft, []
    index = Index.of(draft)
    for page_doc in draft.pages()[1:]:
        outline = Outline(page_of(page_doc), draft)
        earlier_start = outline.page.earlier_start
        for item, standing in standings(draft, outline).items():
            if standing == Standing.OTHER:
                continue
            docs, is_earlier = listed_records(draft, outline, item), item.start >= earlier_start
            if is_earlier and any(map(index.mentions, docs)):
                continue  # The index has it in other words.
            if not any(snapshot.is_dismissed(KIND, doc.path) for doc in docs or [page_doc]):
                found.append(
                    Waiting(outline, item, docs, standing.is_kept, is_earlier and not standing.is_kept)
                )
    return sorted(
        found, key=lambda each: (not each.is_kept, -max(map(draft.usage_score, each.docs), default=0))
    )


def room_needed(snapshot: UpkeepSnapshot) -> Size:
    """Return the room that a repair should leave free for them."""
    index = Index.of(snapshot.draft)
    return _choose(index, find(snapshot), index.room(_MOST_RESERVED))[1]


def with_room(draft: Draft, waiting: list[Waiting]) -> list[Waiting]:
    """Return those that a repair brings into the room that is free now."""
    index = Index.of(draft)
    return _choose(index, waiting, index.room(100).minus(index.size))[0]


def _choose(index: Index, waiting: list[Waiting], room: Size) -> tuple[list[Waiting], Size]:
    """Return those that fit in `room`, with the headings that they need, and their size."""
    if not waiting:
        return [], Size(0, 0)
    present = sections.parents_in(index.outline)
    chosen, used = [], Size(0, 0)
    for each in waiting:
        [listing] = sections.listings(each.outline, [each.item])
        parents = listing.parents or sections.default_parents(index.outline, _type_of(each))
        headings = "" if parents in present else "".join(f"\n{parent.text}" for parent in parents)
        grown = used.plus(size_of_lines(headings + listing.text))
        if grown.fits(room) and not each.was_taken_out:
            chosen.append(each)
            present.add(parents)
            used = grown
    return chosen, used


def bring_in(snapshot: UpkeepSnapshot) -> list[str]:
    """Move to the index those that it has room for, and return the steps."""
    draft = snapshot.draft
    chosen = with_room(draft, find(snapshot))
    while chosen:
        trial = draft.child()
        for outline in dict.fromkeys(each.outline for each in chosen):
            bring_back(
                trial, outline, {each.item: _type_of(each) for each in chosen if each.outline is outline}
            )
        link_overflow(trial)
        if Index.of(trial).loads_whole:
            draft.apply_unchecked(trial.changes)
            return [f"bring {phrases.count(len(chosen), 'rule')} in from overflow"]
        chosen.pop()  # An insertion may add a blank line that the estimate did not count.
    return []


def _type_of(waiting: Waiting) -> str | None:
    return waiting.docs[0].type if waiting.docs else None
