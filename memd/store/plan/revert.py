"""Planning `undo` and `restore`, which are new commits that bring back earlier versions."""

import shlex
from collections.abc import Collection, Sequence

from memd import phrases
from memd.errors import Conflict, Invalid
from memd.markdown import entries
from memd.phrases import Hint
from memd.results import Commit
from memd.store.draft import Draft, state_of
from memd.store.index import put_entry
from memd.store.journal.history import History
from memd.store.journal.versions import Past
from memd.store.merge import Revert
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.store.plan import lookup, record_checks, relocation

_NAMED = 10

Changes = dict[str, Doc | None]
"""The planned version of each file, by id. None removes the file."""


def undo(draft: Draft, history: History, commit: Commit) -> None:
    """Plan the reverse of one commit. Raises Conflict if one of its records has changed since."""
    seq = commit["seq"]
    reverting = Revert(history, [commit])
    if seq == 1:
        raise Invalid("commit 1 is the adoption, which changed no file", "There is nothing to undo in it.")
    if layout.INDEX_ID in reverting.ids and not history.at(seq - 1).doc(layout.INDEX_ID):
        raise Invalid(
            "undoing this commit would leave the store without its index", "Undo later commits instead."
        )
    after = history.at(seq)
    changed = [id for id in reverting.ids if not (layout.is_reserved(id) or _is_as_in(draft, after, id))]
    if changed := changed or _planned(draft, reverting, ()):
        advice = "Undo the later commits first, or restore the earlier version"
        error = _conflict(draft, history, f"commit {seq}", dict.fromkeys(changed, seq - 1), advice)
        if commit["source"] == "agent" and layout.INDEX_ID in reverting.ids:
            # If that write was a trim, memd has filed it in later commits under the same actor.
            command = phrases.command(
                "undo", "--by", commit["actor"], "--since", commit["time"], store=draft.store_name
            )
            error.hint = f"To undo it with that session's later commits: {command}"
        raise error
    draft.affected_ids = dict.fromkeys(commit["ids"])


def undo_all(draft: Draft, history: History, commits: Sequence[Commit], keep: Collection[str]) -> None:
    """Plan the reverse of one actor's commits, given newest first, and keep what others have changed.

    The records in `keep` stay as they are. Raises Conflict if others changed the same lines of another.
    """
    reverting = Revert(history, commits)
    if conflicts := _planned(draft, reverting, keep):
        flags = shlex.join(word for id in conflicts for word in ("--keep", id))
        raise _conflict(
            draft,
            history,
            f"the commits by {commits[0]['actor']}",
            {id: reverting.start_of(id) for id in conflicts},
            f"To undo all the rest, add {flags}. Or drop the later changes too, and then undo again",
        )


def _planned(draft: Draft, reverting: Revert, keep: Collection[str]) -> list[str]:
    """Plan the undo, unless it has conflicts. Return their ids."""
    for id in reverting.ids:
        lookup.find(draft, id)  # The conflicts have to be with the files as they are on disk.
    trial = draft.child()
    if conflicts := reverting.plan(trial, keep):
        return conflicts
    draft.apply_unchecked(trial.changes)
    draft.affected_ids |= trial.affected_ids
    draft.warnings += trial.warnings
    return []


def _is_as_in(draft: Draft, past: Past, id: str) -> bool:
    """Return whether a record's bytes, path and entry are what they were in `past`."""
    now, then = lookup.find(draft, id), past.doc(id)
    return state_of(now) == state_of(then) and draft.title_and_hook(now) == past.title_and_hook(then)


def _conflict(draft: Draft, history: History, what: str, starts: dict[str, int], advice: str) -> Conflict:
    """Return the error for an undo. `starts` has, by each id in conflict, the commit to go back to."""
    ids = list(starts)
    names = phrases.first_few(ids, _NAMED)
    message = f"{what} cannot be undone: {names} {'has' if len(ids) == 1 else 'have'} changed since"
    doc = draft.doc(ids[0])
    error = (
        record_checks.conflict(draft, doc, message)
        if doc
        else Conflict(message, id=ids[0], rev=None, text=None)
    )
    commands = (
        phrases.command("restore", id, "--seq", seq, about=id, store=draft.store_name)
        if history.at(seq).doc(id)
        else phrases.command("remove", id, about=id, store=draft.store_name)
        for id, seq in starts.items()
    )
    error.hint = f"{advice}: {' && '.join(commands)}"
    error.details["ids"] = ids
    return error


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
        draft.put(then, allow_twin=True)
        located = past.entry(then)
        if past.knows_entries() and draft.title_and_hook(then) != past.title_and_hook(then):
            text = located.entry.text if located else None
            if located and not draft.entry(then):
                text = entries.with_children(located.page, located.entry)
            put_entry(draft, then, text)


def restore(draft: Draft, past: Past, id: str) -> None:
    """Restore one record from `past`, or all pages if `id` names a page. Raises NotFound."""
    if not past.doc(id):
        hint = Hint(
            f"It did not exist at commit {past.seq}. Pick a commit at which it did: ",
            ["history", id],
            about=id,
        )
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
