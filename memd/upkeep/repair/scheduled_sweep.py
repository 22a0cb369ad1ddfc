"""The scheduled sweep. Unless the config asks for more, it only adds, and only what was lost by accident."""

from typing import Any

from memd import git
from memd.store import CommitJob, Erased, Loss, Store, metadata
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.store.model.document import Doc
from memd.upkeep import reachability
from memd.upkeep.repair import run as repairs
from memd.upkeep.repair import sweep
from memd.upkeep.snapshot import UpkeepSnapshot, take_snapshot


def note_head(store: Store) -> None:
    """Remember where git stands, so that the first sweep can tell what came with a move from there."""
    if (
        not store.failed
        and "head" not in store.metadata(metadata.SWEEP)
        and (head := git.head(store.info.root))
    ):
        _note(store, {"head": head})


def _note(store: Store, values: dict[str, object]) -> None:
    store.save_metadata(metadata.SWEEP, values).result()


def sweep_job(store: Store, managed: bool) -> str:
    if git.is_busy(store.info.root):
        return "waited for git to finish a merge or rebase"
    snapshot = take_snapshot(store)
    draft, settings = snapshot.draft, store.info.settings.sweep
    orphans = reachability.trace(draft, draft.read, store.folder).orphans
    lost, recent = _sort_out(store, snapshot, orphans)
    if not managed or settings.mode == "report":
        why = "the store is not managed" if settings.mode != "report" else 'its mode is "report"'
        return f"orphans: {len(orphans)}; changed nothing, since {why}"

    def only_add(live: UpkeepSnapshot) -> list[str]:
        found = reachability.trace(live.draft, live.draft.read, store.folder).orphans
        wanted = [doc for doc in found if doc.id in lost and not live.is_dismissed("orphan", doc.path)]
        return sweep.relink_overflow(live.draft) + sweep.reindex(live, live.trail, wanted)

    # A link to nothing may be the first half of a save, so the rest waits for quiet.
    full = settings.mode == "full" and draft.now - store.history().last_outside_write() >= settings.grace
    request = CommitJob(plan=lambda _: None, author=Author("memd", "upkeep", "scheduled sweep"))
    done = repairs.run(store, (lambda live: sweep.plan(live, recent)) if full else only_add, request)
    repaired = (
        f"repairs: {len(done['steps'])}, in commit {done['seq']}" if done["changed"] else "changed nothing"
    )
    return f"orphans: {len(orphans)}; {repaired}"


def _sort_out(store: Store, snapshot: UpkeepSnapshot, orphans: list[Doc]) -> tuple[set[str], set[str]]:
    """The ids of the orphans to re-index, and of those that are still in their grace period."""
    trail = snapshot.trail
    notes = store.metadata(metadata.SWEEP)
    heads = git.recent_heads(store.info.root)
    kept: dict[str, Any] = {
        "adopted": notes["adopted"] if "adopted" in notes else _orphans_at_adoption(store, orphans),
        "accepted": {},
        "head": heads[0] if heads else None,
    }
    lost, recent = set(), set()
    came_with_git: dict[tuple[int, str], bool] = {}
    for doc in orphans:
        losses = trail.losses(doc)
        if losses:
            loss = losses[0]
            cause = (loss.seq, layout.INDEX_ID if loss.entry else doc.id)
            if cause not in came_with_git:
                came_with_git[cause] = _came_with_git(store, *cause, heads, notes.get("head"))
            if came_with_git[cause] or notes.get("accepted", {}).get(doc.id) == loss.seq:
                kept["accepted"][doc.id] = loss.seq
                continue
            if _was_asked_for(loss):
                continue
        elif doc.id in kept["adopted"]:
            continue
        # With no loss of its own, it was reached through prose or a second-tier index.
        since = losses[0].time if losses else store.history().last_outside_write()
        if snapshot.draft.now - since < store.info.settings.sweep.grace:
            recent.add(doc.id)
        elif doc.type or any(loss.entry for loss in losses):
            lost.add(doc.id)
    if changed := {key: value for key, value in kept.items() if value != notes.get(key)}:
        _note(store, changed)
    return lost, recent


def _orphans_at_adoption(store: Store, orphans: list[Doc]) -> list[str]:
    if store.seq > 1 and store.history().horizon() <= 1:
        adopted = store.history().at(1)
        if adopted.knows_entries():
            orphans = reachability.trace(adopted, lambda doc: doc.data or b"", store.folder).orphans
    return [doc.id for doc in orphans]


def _was_asked_for(loss: Loss) -> bool:
    """An entry taken out through memd was not lost. One lost elsewhere is for that machine's sweep."""
    return loss.source in ("client", "sync")


def _came_with_git(store: Store, seq: int, id: str, heads: list[str], last_head: str | None) -> bool:
    """Whether the file as this commit recorded it is one that HEAD has moved to since the last sweep."""
    if not heads or heads[0] == last_head:
        return False
    try:
        doc = store.history().at(seq).doc(id)
    except Erased:
        return False
    if not doc:
        return False

    def has_it(head: str) -> bool:
        data = git.file_at(store.info.root, head, doc.path)
        return data is not None and data.replace(b"\r\n", b"\n") == (doc.data or b"").replace(b"\r\n", b"\n")

    newer = heads[: heads.index(last_head)] if last_head in heads else heads
    return any(map(has_it, newer)) and not (last_head and has_it(last_head))
