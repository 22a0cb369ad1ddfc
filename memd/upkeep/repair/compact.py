"""`compact` and `fix`: the repairs that make the index load whole, with its rules.

No word is lost: text that leaves the index goes to an overflow page, which the index links to.
"""

from collections.abc import Callable

from memd.limits import MARK, TARGET
from memd.store import Trail
from memd.store.index import Index, link_where_loaded
from memd.upkeep.repair import characters, duplicates, shrink, sweep, waiting_rules
from memd.upkeep.snapshot import UpkeepSnapshot

_MAX_ROUNDS = 6


def plan(snapshot: UpkeepSnapshot) -> list[str]:
    """Drop repeated entries, and shrink an index that is past `TARGET`."""
    orphans = {doc.id for doc in snapshot.trace().orphans}

    def one_round() -> list[str]:
        steps = duplicates.drop_repeats(snapshot) + _make_room(snapshot, TARGET)
        return steps + (reindex_lost(snapshot, orphans) if steps else [])

    return _until_settled(snapshot, one_round)


def plan_fix(snapshot: UpkeepSnapshot) -> list[str]:
    """Fix characters and pointers, drop repeated entries, and shrink an index past the mark."""
    steps = characters.convert(snapshot) + characters.take_out_hidden_text(snapshot)
    return steps + _until_settled(
        snapshot,
        lambda: sweep.fix_pointers(snapshot) + duplicates.drop_repeats(snapshot) + _make_room(snapshot, MARK),
    )


def reindex_lost(snapshot: UpkeepSnapshot, orphans_before: set[str]) -> list[str]:
    """Give an entry to each record whose only pointer was in text that has now left the index."""
    orphans = snapshot.trace().orphans
    return sweep.reindex(snapshot, Trail(), [doc for doc in orphans if doc.id not in orphans_before])


def _until_settled(snapshot: UpkeepSnapshot, one_round: Callable[[], list[str]]) -> list[str]:
    """Repeat a round until it changes nothing, so that running the repair again finds nothing to do."""
    draft, steps = snapshot.draft, list[str]()
    for _ in range(_MAX_ROUNDS):
        if not (done := one_round()):
            break
        steps += done
    index = Index.of(draft)
    if not index.loads_whole:
        if steps:
            link_where_loaded(draft)
        why = shrink.obstacle(draft)
        draft.warnings.append("the index stays over its budget" + (f": {why}" if why else ""))
    elif index.is_past_mark:
        draft.warnings.append(
            f"the index loads whole, but is nearly full: past {MARK}% of its budget. Choosing what can go "
            f"takes a reader, and `{snapshot.command('tidy')}` asks your agent"
        )
    return steps


def _make_room(snapshot: UpkeepSnapshot, trigger: int) -> list[str]:
    """Shrink an index that is past `trigger` percent of its budget, then bring in the rules that it lacks."""
    draft, steps = snapshot.draft, []
    if not Index.of(draft).fits(trigger) and not shrink.obstacle(draft):
        with draft.try_step(draft.index().path) as trial:
            steps = shrink.shrink(trial, waiting_rules.room_needed(snapshot))
            draft.overflowed |= trial.overflowed
    return steps + waiting_rules.bring_in(snapshot)
