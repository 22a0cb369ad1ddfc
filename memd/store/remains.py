"""Finding the copies of a record that `purge` does not erase, so that it can name them."""

import glob
import os
import shlex
from collections.abc import Collection, Iterator, Sequence

from memd import paths, phrases
from memd.errors import NotFound
from memd.projects import known_stores
from memd.projects.known_stores import HANDOFFS, Known
from memd.store.journal import metadata
from memd.store.journal.database import FILE_NAME
from memd.store.journal.peek import hashes as hashes_in
from memd.store.model import layout
from memd.store.model.document import digest
from memd.store.state import State


def warnings(state: State, id: str, hashes: Collection[str], flags: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each copy. `hashes` are those of the versions that the record has had.

    `flags` go with each `purge` that a warning suggests.
    """
    history = state.history()
    own_paths = history.paths_of(id)
    for path, copy_id in history.ids_by_path().items():
        if path not in own_paths and layout.original_of(path) in own_paths:
            first = "resolve the conflict, then " if state.catalog.has(path) else ""
            if history.last_seen(copy_id):
                command = phrases.command("purge", copy_id, *flags, about=copy_id, store=state.info.name)
                yield f"the conflict copy {path} has a version too: {first}run `{command}`"
    yield from other_journals(state, id, hashes, flags)
    if files := sorted(glob.glob(f"{glob.escape(paths.draft_prefix(id))}????????.md")):
        yield f"an editor's draft may hold the text: delete it with `{shlex.join(['rm', *files])}`"
    yield from of_store(state)


def of_store(state: State) -> Iterator[str]:
    """Yield a warning for each copy of the store's whole history."""
    for file in sorted(glob.glob(f"{glob.escape(state.journal.path)}.corrupt-*[0-9]")):
        yield f"a corrupt journal, set aside, may hold the text: delete it with `rm {shlex.quote(file)}*`"
    if "name" in state.journal.metadata(metadata.SYNC):
        yield "what was pushed stays in the remote's history, and the next sync fetches that again"


def handoffs(state: State) -> Iterator[str]:
    """Yield a warning that a project's handoffs are kept apart from its store, if there are any."""
    has_any = os.path.isdir(os.path.join(paths.data_dir(), HANDOFFS))
    if has_any and state.info.audience == "project" and state.info.name != HANDOFFS:
        yield (
            "handoffs are in a store of their own: `memctl handoff --done` ends this branch's, "
            "and `memctl purge --all --store handoffs` erases all past ones"
        )


def count_versions(root: str) -> int:
    """Return how many versions the history of the store at `root` has. Raises NotFound if it has none."""
    if not os.path.isdir(folder := known_stores.state_dir_of(root)):
        raise NotFound(f"memd has no history of {root}", "`memctl stores` lists the stores.")
    return len(hashes_in(folder))


def other_journals(state: State, id: str, hashes: Collection[str], flags: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each other journal that has the record, as the one from before a rename does."""
    saved = known_stores.load_known_stores()
    others = (
        Known(known_stores.label_of(path), path, "config")
        for path in (*saved.configured, os.path.realpath(paths.user_store()))
    )
    stores = {known_stores.state_dir_of(known.path): known for known in (*others, *saved.stores)}
    for journal in glob.glob(f"{glob.escape(os.path.dirname(state.info.state_dir))}/*/{FILE_NAME}"):
        folder = os.path.dirname(journal)
        versions = [] if folder == state.info.state_dir else hashes_in(folder)
        # A merge may have given the record another id.
        same = sorted({other for other, hash in versions if hash in hashes and hash != digest(b"")})
        known = stores.get(folder)
        if known and known_stores.has_index(known.path):
            for other in same:
                command = phrases.command("purge", other, *flags, about=other, store=known.path)
                yield f"the store {known.name} has this note too: run `{command}`"
        elif same or (known and any(other == id for other, _ in versions)):
            erase = (
                phrases.command("purge", "--all", *flags, store=known.path)
                if known
                else f"rm -r {shlex.quote(folder)}"
            )
            yield (
                f"another journal, perhaps this store's from before a move, has a note {id}: "
                f"delete all of that history with `{erase}`"
            )
