"""`compact` and `fix`: bring the index within its budget, so that the agent keeps what matters most.

No word is lost: text that leaves the index goes to a record or an overflow page, which the index leads to.
"""

from collections.abc import Callable

from memd.markdown.budget import Size
from memd.markdown.outline import Outline
from memd.store import Trail
from memd.store.plan import budget, overflow, ranking
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import fits, share
from memd.upkeep.repair import duplicates, eviction, shorten, sweep
from memd.upkeep.snapshot import UpkeepSnapshot

_MAX_ROUNDS = 6


def plan(snapshot: UpkeepSnapshot) -> list[str]:
    """Merge duplicates, shorten overlong entries, and shrink an index that is past `COMPACT_TARGET`."""
    draft = snapshot.draft
    orphans = {doc.id for doc in snapshot.trace().orphans}

    def one_round() -> list[str]:
        steps = duplicates.merge(draft) + _shrink(snapshot, budget.COMPACT_TARGET)
        steps += shorten.apply(draft, shorten.overlong_entries(draft))
        return steps + (reindex_lost(snapshot, orphans) if steps else [])

    return _until_settled(draft, one_round)


def plan_fix(snapshot: UpkeepSnapshot) -> list[str]:
    """Fix pointers and duplicates, and shrink an index that is past the mark."""
    draft = snapshot.draft
    return _until_settled(
        draft, lambda: sweep.fix_pointers(snapshot) + duplicates.merge(draft) + _shrink(snapshot, budget.MARK)
    )


def reindex_lost(snapshot: UpkeepSnapshot, orphans_before: set[str]) -> list[str]:
    """Give an entry to each record whose only pointer was in text that has now left the index."""
    orphans = snapshot.trace().orphans
    return sweep.reindex(snapshot, Trail(), [doc for doc in orphans if doc.id not in orphans_before])


def _until_settled(draft: Draft, one_round: Callable[[], list[str]]) -> list[str]:
    """Repeat a round until it changes nothing, so that running the repair again finds nothing to do."""
    steps: list[str] = []
    for _ in range(_MAX_ROUNDS):
        if not (done := one_round()):
            break
        steps += done
    settings, used = draft.settings.index, budget.size(draft)
    if not fits(used, share(settings, 100)):
        draft.warnings.append("the index stays over its budget: the rest is pinned or marked memd:keep")
    elif not fits(used, share(settings, budget.MARK)):
        draft.warnings.append(
            f"the index stays above {budget.MARK}% of its budget, to keep its rules and its first lines; "
            "the agent loads all of it"
        )
    return steps


def _shrink(snapshot: UpkeepSnapshot, trigger: int) -> list[str]:
    """Bring rules back. Then, if the index is past `trigger` percent of its budget, shorten and evict."""
    draft = snapshot.draft
    steps = eviction.bring_back_rules(draft)
    if fits(budget.size(draft), share(draft.settings.index, trigger)):
        return steps
    room = share(draft.settings.index, budget.COMPACT_TARGET)
    steps += shorten.sections_to_entries(draft)
    with draft.try_step(draft.index().path) as trial:
        steps += eviction.evict(snapshot.on(trial), room)
        draft.overflowed |= trial.overflowed
    return steps + _shorten_to_fit(draft, room)


def _shorten_to_fit(draft: Draft, room: Size) -> list[str]:
    """Shorten as few entries as will do, rules last.

    A rule is shortened only to keep something else in the index, or to get the index under the mark.
    """
    outline = Outline(overflow.page_of(draft.index()), draft)
    ranked = ranking.rank(draft, outline)
    all_protected = all(each.tier.is_protected for each in ranked)
    room_for_rules = share(draft.settings.index, budget.MARK) if all_protected else room
    used, chosen = budget.size(draft), []
    for each in sorted(shorten.shorter_entries(draft, outline, ranked), key=lambda each: each.ranked.is_rule):
        aim = room_for_rules if each.ranked.is_rule else room
        if used.chars > aim.chars or (used.lines > aim.lines and each.saves.lines):
            chosen.append(each)
            used = used.minus(each.saves)
    return shorten.apply(draft, chosen)
