"""Planning `undo` and `restore`: new commits that bring earlier states back."""

from memd.errors import Conflict, Invalid
from memd.markdown.patch import reapply
from memd.markdown.text import decode
from memd.results import Commit
from memd.store.journal.versions import Archive, Past
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.store.plan import indexing, lookup, record_checks
from memd.store.plan.draft import Draft, state_of

Changes = dict[str, Doc | None]


def undo(draft: Draft, archive: Archive, commit: Commit, files: list[str]) -> None:
    """`files` are the ids of the files that the commit changed, pages included."""
    seq = commit["seq"]
    if seq == 1:
        raise Invalid("commit 1 is the adoption, which changed no file", "There is nothing to undo in it.")
    before, after = archive.at(seq - 1), archive.at(seq)
    pages = [id for id in files if layout.is_reserved(id)]
    records = [id for id in dict.fromkeys(commit["ids"] + files) if not layout.is_reserved(id)]
    for id in records:
        _check_unchanged(draft, after, id)
    reverted = _revert_pages(draft, before, after, pages)
    if reverted is None and layout.INDEX_ID in commit["ids"]:
        raise _refusal(draft, layout.INDEX_ID, seq)

    if reverted is None:
        for id in records:
            restore_record(draft, before, id)
    else:
        _put_all(draft, {id: before.doc(id) for id in records if id in files} | reverted)
        # Lines are matched by their text, which can miss an entry that has since moved to another page.
        for id in records:
            if (doc := draft.doc(id)) and draft.title_and_hook(doc) != before.title_and_hook(before.doc(id)):
                restore_record(draft, before, id)
    draft.affected_ids |= dict.fromkeys(commit["ids"])


def _check_unchanged(draft: Draft, after: Past, id: str) -> None:
    now, then = lookup.find(draft, id), after.doc(id)
    if state_of(now) != state_of(then) or draft.title_and_hook(now) != after.title_and_hook(then):
        raise _refusal(draft, id, after.seq)


def _refusal(draft: Draft, id: str, seq: int) -> Conflict:
    message = f"commit {seq} cannot be undone: {id} has changed since"
    doc = draft.doc(id)
    refusal = (
        record_checks.conflict(draft, doc, message) if doc else Conflict(message, id=id, rev=None, text=None)
    )
    refusal.hint = f"Undo the later commits first, or go back past them: memctl restore {id} --seq {seq - 1}"
    return refusal


def _revert_pages(draft: Draft, before: Past, after: Past, ids: list[str]) -> Changes | None:
    """The pages with this commit's lines taken back; None if later commits have changed those lines."""
    trial = draft.child()
    for id in ids:
        old, new, now = before.doc(id), after.doc(id), draft.doc(id)
        if now:
            draft.read(now)
        if state_of(now) == state_of(new):
            if not old and id == layout.INDEX_ID:
                raise Invalid(
                    "undoing that would leave the store without its index", "Undo single commits after it."
                )
            trial.apply_unchecked({id: old})
        elif old and old.page and new and new.page and now and now.page:
            text = reapply(new.page.text, old.page.text, now.page.text)
            if text is None:
                return None
            trial.write(id, now.path, decode(draft.read(now)).encode(text))
        else:
            return None
    return trial.changes


def _put_all(draft: Draft, docs: Changes) -> None:
    """Removals first, since a file may be going back to a path that another is leaving."""
    for id, doc in docs.items():
        if (now := draft.doc(id)) and (not doc or doc.path != now.path):
            draft.remove(now)
    for doc in docs.values():
        if doc:
            draft.put(doc)


def restore_record(draft: Draft, past: Past, id: str) -> None:
    """Its bytes, path and entry as they were. The rest of the index stays as it is."""
    then, now = past.doc(id), lookup.find(draft, id) if draft.has(layout.INDEX) else draft.doc(id)
    if not draft.has(layout.INDEX):
        _put_all(draft, {id: then})
    elif not then:
        if now:
            indexing.remove_record(draft, now)
    else:
        if now and now.path != then.path:
            indexing.move_record(draft, now, then.path)
        draft.put(then)
        placed = past.entry(then)
        if past.knows_entries() and draft.title_and_hook(then) != past.title_and_hook(then):
            indexing.put_entry(draft, then, placed.entry.text if placed else None)


def restore(draft: Draft, past: Past, id: str) -> None:
    if not past.doc(id):
        hint = f"That is at commit {past.seq}. Pick one at which it existed: memctl history {id}"
        raise lookup.not_found(past, id, hint)
    if layout.is_reserved(id):
        # Entries move between the index and its overflow, so they go back together.
        pages: Changes = {doc.id: None for doc in draft.pages()}
        _put_all(draft, pages | {doc.id: doc for doc in past.pages()})
    else:
        restore_record(draft, past, id)
    draft.affected_ids[id] = None


def differences(now: View, past: Past, prune: bool) -> tuple[Changes, list[str]]:
    """What would make the whole store as it was, and the paths of the newer files that stay."""
    wanted = {doc.id: doc for doc in past.docs()}
    if layout.INDEX_ID not in wanted:
        past.doc(layout.INDEX_ID)
        raise Invalid(f"the store had no index at commit {past.seq}", "Pick an earlier commit.")
    paths = {layout.fold(doc.path) for doc in wanted.values()}
    plan: Changes = {id: doc for id, doc in wanted.items() if state_of(now.doc(id)) != state_of(doc)}
    kept = []
    for doc in now.docs():
        if doc.id not in wanted:
            # A purged record has no earlier state to go back to, which does not make it a newer file.
            if doc.page or layout.fold(doc.path) in paths or (prune and doc.id not in past.erased):
                plan[doc.id] = None
            else:
                kept.append(doc.path)
    return plan, sorted(kept)


def restore_all(draft: Draft, plan: Changes) -> None:
    _put_all(draft, plan)
    draft.affected_ids |= dict.fromkeys(id for id in plan if layout.is_record_or_index(id))
