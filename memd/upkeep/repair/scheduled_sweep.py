"""The scheduled sweep. Unless the config asks for more, it only adds, and only what was lost by accident."""

from typing import Any

from memd import git
from memd.store.journal import commits, versions
from memd.store.journal.trail import Loss, Trail
from memd.store.model import layout
from memd.store.model.commit import Author
from memd.store.model.document import Doc
from memd.store.store import Store
from memd.store.writer.jobs import CommitJob, Task
from memd.store.writer.loop import Writer
from memd.upkeep import reachability
from memd.upkeep import snapshot as surveys
from memd.upkeep.repair import run as repairs
from memd.upkeep.repair import sweep
from memd.upkeep.snapshot import UpkeepSnapshot


def note_head(writer: Writer) -> None:
    """Remember where git stands, so that the first sweep can tell what came with a move from there."""
    store = writer.store
    if not store.fault and "head" not in store.journal.notes("sweep") and (head := git.head(store.root)):
        _note(writer, {"head": head})


def _note(writer: Writer, values: dict[str, object]) -> None:
    writer.submit(Task(run=lambda store: store.journal.note("sweep", values))).result()


def sweep_job(writer: Writer, managed: bool) -> str:
    store = writer.store
    if git.is_busy(store.root):
        return "waited for git to finish a merge or rebase"
    survey = surveys.take(writer)
    draft, settings = survey.draft, store.settings.sweep
    orphans = reachability.trace(draft, draft.read, store.folder).orphans
    lost, recent = _sort_out(writer, survey, orphans)
    if not managed or settings.mode == "report":
        why = "the store is not managed" if settings.mode != "report" else 'its mode is "report"'
        return f"orphans: {len(orphans)}; changed nothing, since {why}"

    def only_add(live: UpkeepSnapshot) -> list[str]:
        found = reachability.trace(live.draft, live.draft.read, store.folder).orphans
        wanted = [doc for doc in found if doc.id in lost and not live.is_dismissed("orphan", doc.path)]
        return sweep.relink_overflow(live.draft) + sweep.reindex(live, Trail(live.journal, live.seq), wanted)

    # A link to nothing may be the first half of a save, so the rest waits for quiet.
    full = settings.mode == "full" and draft.now - _last_outside_write(store) >= settings.grace
    request = CommitJob(plan=lambda _: None, author=Author("memd", "upkeep", "scheduled sweep"))
    done = repairs.run(writer, (lambda live: sweep.plan(live, recent)) if full else only_add, request)
    repaired = (
        f"repairs: {len(done['steps'])}, in commit {done['seq']}" if done["changed"] else "changed nothing"
    )
    return f"orphans: {len(orphans)}; {repaired}"


def _last_outside_write(store: Store) -> float:
    last = (
        "SELECT time FROM commits WHERE source IN ('outside', 'agent') AND seq > 1 ORDER BY seq DESC LIMIT 1"
    )
    return next((time / 1e6 for (time,) in store.journal.query(last)), 0.0)


def _sort_out(writer: Writer, survey: UpkeepSnapshot, orphans: list[Doc]) -> tuple[set[str], set[str]]:
    """The ids of the orphans to re-index, and of those that are still in their grace period."""
    store, trail = writer.store, Trail(survey.journal, survey.seq)
    notes = store.journal.notes("sweep")
    heads = git.recent_heads(store.root)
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
        since = losses[0].time if losses else _last_outside_write(store)
        if survey.draft.now - since < store.settings.sweep.grace:
            recent.add(doc.id)
        elif doc.type or any(loss.entry for loss in losses):
            lost.add(doc.id)
    if changed := {key: value for key, value in kept.items() if value != notes.get(key)}:
        _note(writer, changed)
    return lost, recent


def _orphans_at_adoption(store: Store, orphans: list[Doc]) -> list[str]:
    if store.seq > 1 and commits.horizon(store) <= 1:
        adopted = versions.Archive(store.journal).at(1)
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
        doc = versions.Archive(store.journal).at(seq).doc(id)
    except versions.Erased:
        return False
    if not doc:
        return False

    def has_it(head: str) -> bool:
        data = git.file_at(store.root, head, doc.path)
        return data is not None and data.replace(b"\r\n", b"\n") == (doc.data or b"").replace(b"\r\n", b"\n")

    newer = heads[: heads.index(last_head)] if last_head in heads else heads
    return any(map(has_it, newer)) and not (last_head and has_it(last_head))
