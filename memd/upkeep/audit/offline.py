"""An audit with no daemon, for CI and pre-commit. It writes nothing, and needs no state directory."""

import os
import time
from collections import Counter

from msgspec import structs

from memd import limits, phrases, protocol, results
from memd.config import loader
from memd.config.settings import Settings
from memd.errors import Invalid, NotFound, TooLarge
from memd.projects import known_stores, listing, notices, resolve, scopes
from memd.projects.known_stores import Known
from memd.store import Drop, Folder, PastSecrets, Trail, Unreadable, metadata, waiting
from memd.store.draft import Draft, ReadCache
from memd.store.files import ages
from memd.store.journal.peek import Peek, peek, with_drops, with_query
from memd.store.model import identity, layout
from memd.store.model.catalog import Catalog
from memd.store.model.document import Doc, describe
from memd.upkeep import losses, overwrites
from memd.upkeep.audit.everywhere import Audited, audit_each
from memd.upkeep.audit.everywhere import advice as advice
from memd.upkeep.audit.run import examine, explaining_missing, with_notices
from memd.upkeep.citations.checker import check_once
from memd.upkeep.snapshot import Progress, UpkeepSnapshot


def audit(params: protocol.Audit, progress: Progress | None = None) -> results.Audit:
    configured = loader.load(None)
    choice, found = scopes.choose(params, configured), notices.for_request(params, configured)
    with explaining_missing(found):
        if not known_stores.has_index(choice.path):
            raise resolve.missing(choice, params.cwd)
    is_alone = params.store is not None or params.scope is not None
    known = listing.list_stores(configured)
    for _, each in [("", choice)] if is_alone else scopes.scopes(params, configured, known):
        found += _waiting(each.store, configured)
    store_argument = params.store or (choice.store.name if choice.store in known else choice.path)
    return with_notices(_audit(choice.store, configured, store_argument, params, progress), found)


def _waiting(store: Known, configured: loader.Config) -> list[results.Notice]:
    journal = peek(known_stores.state_dir_of(store.path))
    holds, moves = journal.metadata(metadata.HOLDS), journal.metadata(metadata.MOVES)
    if not (holds or moves) or not known_stores.has_index(store.path):
        return []
    pending = waiting.Pending(store.name, scopes.audience_of(store, configured), holds, moves)
    return waiting.notice(pending.waiting(read(store.path, configured.settings_for(store.name)).draft))


def everywhere(params: protocol.Audit, progress: Progress | None = None) -> list[Audited]:
    """Audit every store, and return the worst first."""
    configured = loader.load(None)
    stores = listing.everywhere(configured, params, resolve.project_of(params))

    def audit_of(store: Known) -> results.Audit:
        if not known_stores.has_index(store.path):
            hint = f"To get it back, see `{phrases.command('list', store=store.path)}`."
            raise NotFound(f"its {layout.INDEX} is missing", hint)
        return with_notices(_audit(store, configured, store.path, params), _waiting(store, configured))

    return audit_each(stores, audit_of, params, progress)


def _audit(
    store: Known,
    configured: loader.Config,
    store_argument: str | None,
    params: protocol.Audit,
    progress: Progress | None = None,
) -> results.Audit:
    settings = configured.settings_for(store.name) if store.origin == "config" else configured.settings
    snapshot = read(store.path, settings, progress)
    snapshot.store_argument, snapshot.is_for_agent = store_argument, params.is_from_agent
    projects = configured.projects_of(store.name) if store.origin == "config" else ()
    snapshot.find_broken_citations = lambda draft: check_once(
        draft.read_cache.folder.root, projects, draft, draft.read, draft.now
    )
    return examine(snapshot, params.now)


def read(root: str, settings: Settings, progress: Progress | None = None) -> UpkeepSnapshot:
    """Build a snapshot from the files under `root`, and from the journal if there is one."""
    journal = peek(known_stores.state_dir_of(root))
    notebook = journal.metadata(metadata.STORE).get("notebook", layout.is_notebook(root))
    folder = Folder(os.path.realpath(root), notebook=notebook, follow_symlinks=settings.follow_symlinks)
    settings = settings if folder.has_budget else settings.without_budget()
    listing, catalog, now = folder.walk(journal.files), Catalog((), folder.name), time.time()
    if len(listing.files) > limits.STORE_FILES * 1.01:
        raise TooLarge(
            f"{root} has more than {limits.STORE_FILES:,} Markdown files", "Name the memory folder."
        )
    snapshot = UpkeepSnapshot(
        Draft(catalog, ReadCache(folder), settings, now),
        Trail.of_paths(journal.last_seen),
        unreadable=listing.problems,
        progress=progress,
    )
    snapshot.clobbered, snapshot.dismissed = (
        journal.metadata(metadata.CLOBBERED),
        journal.metadata(metadata.DISMISSED),
    )
    snapshot.find_overwrites = lambda draft: with_drops(
        known_stores.state_dir_of(root),
        lambda drops: overwrites.find(draft, drops, journal.metadata(metadata.OVERWRITES)),
    )

    new: list[Doc] = []
    for path in snapshot.with_progress("listing", list(listing.files)):
        try:
            reading = folder.read(path)
        except Unreadable as unreadable:
            if path == layout.INDEX:
                raise Invalid(unreadable.error.message, unreadable.error.hint) from None
            listing.problems[path] = unreadable.error.message
            continue
        if reading:
            doc = describe(layout.id_of(path), path, reading.data, reading.stat.st_mtime)
            if path in journal.files:
                id, hash, touched = journal.files[path]
                catalog.update(
                    {id: structs.replace(doc, id=id, touched=touched if hash == doc.hash else doc.touched)}
                )
            else:
                new.append(doc)
    named = identity.assign_ids(new, lambda id: catalog.doc(id) is not None)
    catalog.update({doc.id: doc for doc in ages.at_adoption(folder.root, named, now)})
    if not catalog.has(layout.INDEX):
        raise Invalid(f"{layout.INDEX} is missing", "Put it back, then try again.")
    snapshot.find_losses = lambda draft, dismissed: with_drops(
        known_stores.state_dir_of(root),
        lambda drops: losses.find(
            draft, drops, dismissed, unrecorded=_unrecorded(journal, snapshot, drops.seq + 1)
        ),
    )
    snapshot.find_past_secrets = lambda: with_query(known_stores.state_dir_of(root), PastSecrets().find)
    return snapshot


def _unrecorded(journal: Peek, snapshot: UpkeepSnapshot, seq: int) -> list[Drop]:
    """Return the files that have changed or gone since the journal's last commit, other than by a rename."""
    draft = snapshot.draft
    arrived = Counter(doc.hash for doc in draft.docs() if doc.path not in journal.files)
    drops = []
    for path, (id, hash, _) in sorted(journal.files.items()):
        doc = draft.doc(id)
        if not doc and arrived[hash]:
            arrived[hash] -= 1
        elif doc.hash != hash if doc else not path.startswith(tuple(snapshot.unreadable)):
            drops.append(Drop(id, path, seq, draft.now, "outside", doc is None))
    return drops
