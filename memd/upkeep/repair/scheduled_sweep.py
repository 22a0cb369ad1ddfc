"""The scheduled sweep. By default it only adds entries, and only those lost by accident."""

from typing import Any

from memd import git
from memd.store import CommitJob, Erased, Loss, Store, metadata
from memd.store.index import trace
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.store.model.document import Doc
from memd.upkeep.checkouts import Checkouts
from memd.upkeep.repair import run as repairs
from memd.upkeep.repair import sweep
from memd.upkeep.snapshot import UpkeepSnapshot, take_snapshot


def _save_state(store: Store, values: dict[str, object]) -> None:
    store.save_metadata(metadata.SWEEP, values).result()


def sweep_job(store: Store, managed: bool) -> str:
    """Run the scheduled sweep, and return a one-line summary."""
    if generator := store.generator:
        return f"changed nothing, since {generator} generates this folder"
    if unfinished := git.unfinished(store.info.root, stashes=True):
        return f"waited for git: {unfinished}"
    snapshot = take_snapshot(store)
    settings = store.info.settings.sweep
    orphans = snapshot.trace().orphans
    with Checkouts(store.info.root) as checkouts:
        lost, recent = _classify_orphans(store, snapshot, orphans, checkouts)
    if not managed or settings.mode == "report":
        why = "the store is not managed" if settings.mode != "report" else 'its mode is "report"'
        return f"orphans: {len(orphans)}; changed nothing, since {why}"

    def only_add(live: UpkeepSnapshot) -> list[str]:
        found = live.trace().orphans
        wanted = [doc for doc in found if doc.id in lost and not live.is_dismissed("orphan", doc.path)]
        return sweep.relink_overflow(live.draft) + sweep.reindex(live, live.trail, wanted)

    # A dead link may be the first half of a save, so a full sweep waits until outside writes have stopped for
    # the grace period.
    full = settings.mode == "full" and not _in_grace(store, *store.history().last_outside_write())
    request = CommitJob(plan=lambda _: None, author=Author("memd", "upkeep", "scheduled sweep"))
    planner = (lambda live: sweep.plan(live, recent)) if full else only_add
    done = repairs.run(store, repairs.within_budget(planner), request)
    repaired = (
        f"repairs: {len(done['steps'])}, in commit {done['seq']}" if done["changed"] else "changed nothing"
    )
    return f"orphans: {len(orphans)}; {repaired}"


def _classify_orphans(
    store: Store, snapshot: UpkeepSnapshot, orphans: list[Doc], checkouts: Checkouts
) -> tuple[set[str], set[str]]:
    """Return the ids of the orphans to re-index, and of those still in their grace period."""
    losses_by_id = snapshot.trail.losses(orphans)
    saved = store.metadata(metadata.SWEEP)
    state: dict[str, Any] = {
        "adopted": saved["adopted"] if "adopted" in saved else _orphans_at_adoption(store, orphans),
        "accepted": {},
    }
    lost, recent = set(), set()
    came_with_git: dict[tuple[int, str], bool] = {}
    for doc in orphans:
        losses = losses_by_id[doc.id]
        if losses:
            loss = losses[0]
            cause = (loss.seq, layout.INDEX_ID if loss.entry else doc.id)
            if cause not in came_with_git:
                came_with_git[cause] = _came_with_git(store, checkouts, loss, cause[1])
            if came_with_git[cause] or saved.get("accepted", {}).get(doc.id) == loss.seq:
                state["accepted"][doc.id] = loss.seq
                continue
            if _was_deliberate(loss):
                continue
        elif doc.id in state["adopted"]:
            continue
        # An orphan with no recorded loss was linked from prose or from a sub-index.
        seq, time = (losses[0].seq, losses[0].time) if losses else store.history().last_outside_write()
        if _in_grace(store, seq, time):
            recent.add(doc.id)
        elif doc.type or any(loss.entry for loss in losses):
            lost.add(doc.id)
    if changed := {key: value for key, value in state.items() if value != saved.get(key)}:
        _save_state(store, changed)
    return lost, recent


def _in_grace(store: Store, seq: int, time: float) -> bool:
    return seq > 0 and store.age_of_outside_write(seq, time) < store.info.settings.sweep.grace


def _orphans_at_adoption(store: Store, orphans: list[Doc]) -> list[str]:
    if store.seq > 1 and store.history().horizon() <= 1:
        adopted = store.history().at(1)
        if adopted.knows_entries():
            orphans = trace(adopted, lambda doc: doc.data or b"", store.folder).orphans
    return [doc.id for doc in orphans]


def _was_deliberate(loss: Loss) -> bool:
    """Return whether this machine's sweep should leave an entry removed.

    A removal through memd was deliberate. An entry lost on another machine is left to that machine's sweep.
    """
    return loss.source in ("client", "sync")


def _came_with_git(store: Store, checkouts: Checkouts, loss: Loss, id: str) -> bool:
    """Return whether git gave this file the version that the commit `loss` recorded."""
    try:
        doc = store.history().at(loss.seq).doc(id)
    except Erased:
        return False
    return doc is not None and checkouts.brought(doc.path, doc.data, loss.time)
