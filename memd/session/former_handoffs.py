"""Bringing the handoffs of a renamed project to its new folder, once its store has been moved or merged."""

import os
from collections.abc import Iterator
from pathlib import Path

from memd import protocol
from memd.markdown import record
from memd.projects import claude_code, known_stores
from memd.session import handoff
from memd.session.handoff import Place
from memd.store import CommitJob, Store
from memd.store.draft import Draft
from memd.store.model import validity
from memd.store.model.commit import Author
from memd.store.model.document import Doc
from memd.store.plan import lookup


def follow(store: Store, project: protocol.Project) -> None:
    """Move the handoffs in `store` that the project has left behind. It blocks until they are moved."""
    if not (moves := dict(_moves(store, project))):
        return

    def plan(draft: Draft) -> None:
        for id, place in moves.items():
            if old := lookup.find(draft, id):
                _move(draft, old, place)

    store.commit(CommitJob(plan=plan, author=Author("memd", "upkeep", "the project has moved"))).result()


def _moves(store: Store, project: protocol.Project) -> Iterator[tuple[str, Place]]:
    """Yield the id and the new place of each such handoff."""
    formers = {
        old: new.path
        for old, new in known_stores.load_known_stores().successors.items()
        if new.path == project.memory or new.path.startswith(f"{project.root}/")
    }
    now = store.info.clock.now()
    for doc in store.snapshot().catalog.records() if formers else ():
        place = handoff.place_in(doc)
        if not place or not store.is_current(doc, now):
            continue
        for root in map(str, (place.worktree, *Path(place.worktree).parents)):
            if (old := _store_of(root, project, formers)) and root != project.root:
                # A project that is still there, with its store, has only lent its notes.
                if not (os.path.exists(place.worktree) and known_stores.has_index(old)):
                    yield doc.id, Place(project.root + place.worktree.removeprefix(root), place.branch)
                break


def _store_of(root: str, project: protocol.Project, formers: dict[str, str]) -> str | None:
    """Return the former store that belonged to a project in `root`, as Claude Code's or as one inside it."""
    for old, new in formers.items():
        was_inside = old.startswith(f"{root}/") and new == project.root + old.removeprefix(root)
        if was_inside or claude_code.slug_of_memory(old) == claude_code.slug(root):
            return old
    return None


def _move(draft: Draft, old: Doc, place: Place) -> None:
    text = draft.text(old).text
    draft.remove(old)
    if (newer := lookup.find(draft, place.id)) and validity.is_current(draft, newer, draft.now):
        earlier = f"\nFrom before the project moved:\n\n{record.body_of(text)}"
        both = record.append(draft.text(newer).text, earlier, "\n")
        draft.write(newer.id, newer.path, both.encode(), touched=newer.touched)
    else:
        keys = {"name": place.id, "id": place.id, "description": place.description}
        draft.write(place.id, place.path, record.set_keys(text, keys, "\n").encode(), touched=old.touched)
