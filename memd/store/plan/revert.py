"""Planning `undo` and `restore`, which are new commits that bring back earlier versions."""

import itertools

from memd.errors import Conflict, Invalid, MemdError
from memd.markdown import entries
from memd.markdown.patch import reapply
from memd.markdown.text import decode
from memd.results import Commit
from memd.store.journal.history import History
from memd.store.journal.versions import Past
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.store.plan import indexing, lookup, record_checks, relocation
from memd.store.plan.draft import Draft, state_of

Changes = dict[str, Doc | None]
"""The planned version of each file, by id. None removes the file."""


def undo(draft: Draft, history: History, commits: list[Commit]) -> None:
    """Plan the reverse of commits, given newest first. Raises Conflict if a record has changed since."""
    history.check_complete(commits[-1]["seq"] - 1)
    if commits[-1]["seq"] == 1:
        raise Invalid("commit 1 is the adoption, which changed no file", "There is nothing to undo in it.")
    # Consecutive commits are undone in one step, which spares the states between them.
    for _, numbered in itertools.groupby(enumerate(commits), lambda each: each[0] + each[1]["seq"]):
        run, trial = [commit for _, commit in numbered], draft.child()
        try:
            _undo_run(trial, history, run)
        except MemdError:
            for commit in run:  # Smaller steps may get through, and otherwise name the commit that cannot.
                _undo_run(draft, history, [commit])
        else:
            draft.apply_unchecked(trial.changes)
            draft.warnings += trial.warnings
            draft.overflowed |= trial.overflowed
        draft.affected_ids |= dict.fromkeys(id for commit in run for id in commit["ids"])


def _undo_run(draft: Draft, history: History, run: list[Commit]) -> None:
    seq, first = run[0]["seq"], run[-1]["seq"]
    before, after = history.at(first - 1), history.at(seq)
    ids = dict.fromkeys(id for commit in run for id in commit["ids"])
    files = dict.fromkeys(history.files_changed(first, seq))
    pages = [id for id in files if layout.is_reserved(id)]
    records = [id for id in ids | files if not layout.is_reserved(id)]
    for id in records:
        _check_unchanged(draft, after, id)
    reverted = _revert_pages(draft, before, after, pages)
    if reverted is None and layout.INDEX_ID in ids:
        raise _undo_conflict(draft, layout.INDEX_ID, seq)

    if reverted is None:
        for id in records:
            restore_record(draft, before, id)
    else:
        draft.put_all({id: before.doc(id) for id in records if id in files} | reverted)
        # Lines are matched by their text, which can miss an entry that has since moved to another page.
        for id in records:
            if (doc := draft.doc(id)) and draft.title_and_hook(doc) != before.title_and_hook(before.doc(id)):
                restore_record(draft, before, id)


def _check_unchanged(draft: Draft, after: Past, id: str) -> None:
    """Raise Conflict if a record's bytes, path or entry differ from what they were in `after`."""
    now, then = lookup.find(draft, id), after.doc(id)
    if state_of(now) != state_of(then) or draft.title_and_hook(now) != after.title_and_hook(then):
        raise _undo_conflict(draft, id, after.seq)


def _undo_conflict(draft: Draft, id: str, seq: int) -> Conflict:
    message = f"commit {seq} cannot be undone: {id} has changed since"
    doc = draft.doc(id)
    error = (
        record_checks.conflict(draft, doc, message) if doc else Conflict(message, id=id, rev=None, text=None)
    )
    error.hint = (
        f"Undo the later commits first, or restore the earlier version: memctl restore {id} --seq {seq - 1}"
    )
    return error


def _revert_pages(draft: Draft, before: Past, after: Past, ids: list[str]) -> Changes | None:
    """Return the changes that revert a commit's edits to these pages, keeping later edits to other lines.

    Return None if later commits have changed the same lines.
    """
    trial = draft.child()
    for id in ids:
        old, new, now = before.doc(id), after.doc(id), draft.doc(id)
        if now:
            draft.read(now)
        if state_of(now) == state_of(new):
            if not old and id == layout.INDEX_ID:
                raise Invalid(
                    "undoing this commit would leave the store without its index",
                    "Undo later commits instead.",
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


def restore_record(draft: Draft, past: Past, id: str) -> None:
    """Restore a record's bytes, path and entry from `past`. The rest of the index stays as it is."""
    then, now = past.doc(id), lookup.find(draft, id) if draft.has(layout.INDEX) else draft.doc(id)
    if not draft.has(layout.INDEX):
        draft.put_all({id: then})
    elif not then:
        if now:
            relocation.remove_records(draft, [now])
    else:
        if now and now.path != then.path:
            relocation.move_record(draft, now, then.path)
        draft.put(then)
        located = past.entry(then)
        if past.knows_entries() and draft.title_and_hook(then) != past.title_and_hook(then):
            text = located.entry.text if located else None
            if located and not draft.entry(then):
                text = entries.with_children(located.page, located.entry)
            indexing.put_entry(draft, then, text)


def restore(draft: Draft, past: Past, id: str) -> None:
    """Restore one record from `past`, or all pages if `id` names a page. Raises NotFound."""
    if not past.doc(id):
        hint = f"It did not exist at commit {past.seq}. Pick a commit at which it did: memctl history {id}"
        raise lookup.not_found(past, id, hint)
    if layout.is_reserved(id):
        # Entries move between the index and the overflow pages, so all pages are restored together.
        pages: Changes = {doc.id: None for doc in draft.pages()}
        draft.put_all(pages | {doc.id: doc for doc in past.pages()})
    else:
        restore_record(draft, past, id)
    draft.affected_ids[id] = None


def differences(now: View, past: Past, prune: bool) -> tuple[Changes, list[str]]:
    """Return the changes that restore the whole store to `past`, and the paths of the newer files that stay.

    With `prune`, files that were created since are removed too.
    """
    wanted = {doc.id: doc for doc in past.docs()}
    if layout.INDEX_ID not in wanted:
        past.doc(layout.INDEX_ID)  # Raises Erased if that version of the index was pruned or purged.
        raise Invalid(f"the store had no index at commit {past.seq}", "Pick an earlier commit.")
    paths = {layout.fold(doc.path) for doc in wanted.values()}
    plan: Changes = {id: doc for id, doc in wanted.items() if state_of(now.doc(id)) != state_of(doc)}
    kept = []
    for doc in now.docs():
        if doc.id not in wanted:
            # A record whose history was purged is missing from `past`, but is not new, so `prune` keeps it.
            if doc.page or layout.fold(doc.path) in paths or (prune and doc.id not in past.erased):
                plan[doc.id] = None
            else:
                kept.append(doc.path)
    return plan, sorted(kept)


def restore_all(draft: Draft, plan: Changes) -> None:
    """Apply the changes that `differences` returned."""
    draft.put_all(plan)
    draft.affected_ids |= dict.fromkeys(id for id in plan if layout.is_record_or_index(id))
