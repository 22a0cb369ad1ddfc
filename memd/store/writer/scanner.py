"""Recording outside writes. A scan compares bytes, and changes nothing in the store."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec import structs

from memd import limits
from memd.errors import TooLarge
from memd.store.files import ages
from memd.store.files.folder import MAX_DEBOUNCE_SECONDS, StatSignature, Unreadable, signature_of
from memd.store.journal import versions as past
from memd.store.model import identity, layout
from memd.store.model.commit import Author, Commit, Version
from memd.store.model.document import Doc, describe, digest, revise
from memd.store.store import Store
from memd.store.writer.changed_paths import EVERYTHING

OUTSIDE = "outside"
_NOBODY = Author(OUTSIDE, "outside")
_NAMED_IN_REASON = 10


@dataclass
class _Found:
    changed: dict[str, Doc | None] = field(default_factory=dict)
    new: list[Doc] = field(default_factory=list)
    missing: set[str] = field(default_factory=set)
    unsettled: set[str] = field(default_factory=set)
    stamps: dict[str, StatSignature | None] = field(default_factory=dict)


def scan(store: Store, marks: dict[str, float], *, patient: bool = True) -> set[str]:
    """Record what changed at the marked paths. Gives the paths left for later, which stay marked.

    `marks` says since when each path has waited. Patience waits for a save that is under way.
    """
    try:
        unsettled = _scan(store, marks, patient)
    except BaseException:
        store.dirty.put_back(EVERYTHING, None)
        raise
    for path in unsettled:
        store.dirty.put_back(path, marks.get(path))
    return unsettled


def scan_all(store: Store, *, patient: bool = True) -> set[str]:
    marks = store.dirty.take(only_due=False)
    return scan(store, {EVERYTHING: store.clock.monotonic(), **marks}, patient=patient)


def _scan(store: Store, marks: dict[str, float], patient: bool) -> set[str]:
    found = _Found()
    whole = EVERYTHING in marks or store.vanished is not None
    if not whole:
        # On a file system that ignores case, a path can be read under a name that is not the file's.
        # A missing one may have been renamed. Only a listing tells.
        for path in marks:
            if layout.belongs(path, store.notebook):
                _examine(store, path, marks, patient, found)
        whole = bool(found.missing or found.new)
    if whole:
        found = _examine_all(store, marks, patient)
    gone = store.dirty.still_missing(found.missing) if whole and patient else found.missing
    if in_doubt := found.missing - gone:
        found.unsettled |= in_doubt
        _hold_pages(store, found, marks)

    if whole and not _check_index(store, found, gone, patient):
        return found.unsettled
    _place_new_files(store, found, gone)
    for author, changes in _by_author(store, found.changed).items():
        if commit := outside_commit(store, changes, author):
            store.record([commit])
    store.stamps.update(found.stamps)
    return found.unsettled


def _examine_all(store: Store, marks: dict[str, float], patient: bool) -> _Found:
    found, listing = _Found(), store.folder.walk()
    if len(listing.files) > limits.STORE_FILES + len(store.catalog.pages()) + 1 and store.seq == 0:
        raise TooLarge(
            f"{store.root} has more than {limits.STORE_FILES:,} Markdown files",
            "Check that this is the memory folder, or split it into several stores.",
        )
    store.unreadable = listing.problems | {
        p: why for p, why in store.unreadable.items() if p in listing.files
    }
    for path, stamp in listing.files.items():
        if stamp is None or path in marks or stamp != store.stamps.get(path):
            _examine(store, path, marks, patient, found)
    unlisted = tuple(path for path in listing.problems if path.endswith("/") or not path)
    for doc in store.catalog.docs():
        if doc.path not in listing.files and not doc.path.startswith(unlisted):
            found.missing.add(doc.path)
    return found


def _examine(store: Store, path: str, marks: dict[str, float], patient: bool, found: _Found) -> None:
    known = store.catalog.at(path)
    store.stamps.pop(path, None)
    try:
        reading = store.folder.read(path)
    except Unreadable as unreadable:
        if store.unreadable.get(path) != unreadable.error.message:
            store.log.warning("unreadable", path=path, kind=unreadable.error.kind)
            store.unreadable = store.unreadable | {path: unreadable.error.message}
        return
    if path in store.unreadable:
        store.unreadable = {other: why for other, why in store.unreadable.items() if other != path}
    if not reading:
        if known:
            found.missing.add(path)
        return
    store.dirty.found(path)
    now = store.clock.monotonic()
    if reading.being_written and patient:
        if now - marks.get(path, now) < MAX_DEBOUNCE_SECONDS:
            found.unsettled.add(path)
            return
        store.dirty.mark(path)
    found.stamps[path] = signature_of(reading.stat)
    if not known:
        found.new.append(describe(layout.id_of(path), path, reading.data, reading.stat.st_mtime))
    elif digest(reading.data) != known.hash:
        # A write from while memd was down is as old as the file says.
        written = min(store.clock.now(), max(reading.stat.st_mtime, known.touched))
        found.changed[known.id] = revise(known, path, reading.data, store.clock.now() if patient else written)


def _hold_pages(store: Store, found: _Found, marks: dict[str, float]) -> None:
    """A rename and its mended entry make one commit. The index alone would read as a dropped entry."""
    now = store.clock.monotonic()
    for id, doc in list(found.changed.items()):
        if doc and doc.page and now - marks.get(doc.path, now) < MAX_DEBOUNCE_SECONDS:
            del found.changed[id], found.stamps[doc.path]
            found.unsettled.add(doc.path)


def _check_index(store: Store, found: _Found, gone: set[str], patient: bool) -> bool:
    """Take the store offline or back online. False if nothing is to be recorded now."""
    known = store.catalog.has(layout.INDEX)
    arrived = any(doc.path == layout.INDEX for doc in found.new)
    if layout.INDEX in found.unsettled and (layout.INDEX in found.missing or not known):
        return False
    vanished = None
    if layout.INDEX in gone or not (known or arrived):
        missing = f"{layout.INDEX} is missing" if os.path.isdir(store.root) else "its folder is missing"
        vanished = store.unreadable.get(layout.INDEX, missing)
    if vanished != store.vanished:
        if vanished:
            store.log.warning("offline")
        else:
            store.log.info("online")
        store.vanished = vanished
    # An unplugged drive or a checkout in progress is no deletion, so patience records nothing meanwhile.
    return not (vanished and patient)


def _place_new_files(store: Store, found: _Found, gone: set[str]) -> None:
    catalog, now = store.catalog, store.clock.now()
    missing = {doc.id: doc for path in found.missing if (doc := catalog.at(path))}
    renames = identity.match_renames(missing.values(), found.new)
    found.changed.update({id: None for id, doc in missing.items() if doc.path in gone})
    for doc in found.new:
        if old := renames.get(doc.path):
            assert doc.data is not None
            if old.path in gone:
                found.changed[old.id] = revise(old, doc.path, doc.data, now)
            else:  # Or it is an editor's backup, and the file is about to return.
                found.unsettled.add(doc.path)
                del found.stamps[doc.path]

    def is_taken(id: str) -> bool:
        return bool(found.changed[id] if id in found.changed else catalog.doc(id))

    new = identity.assign_ids((doc for doc in found.new if doc.path not in renames), is_taken)
    dated = (ages.dated(doc, now) for doc in new) if store.seq else ages.at_adoption(store.root, new, now)
    found.changed.update({doc.id: doc for doc in dated})


def _by_author(store: Store, changes: dict[str, Doc | None]) -> dict[Author, dict[str, Doc | None]]:
    """A change to a file under a tool lease is that agent's. The others come first, freeing their paths."""
    groups: dict[Author, dict[str, Doc | None]] = {_NOBODY: {}}
    for id, new in changes.items():
        doc = new or store.catalog.doc(id)
        author = store.leases.author_of(doc.path) if doc and store.seq else None
        groups.setdefault(author or _NOBODY, {})[id] = new
    return groups


def outside_commit(store: Store, changes: dict[str, Doc | None], author: Author = _NOBODY) -> Commit | None:
    """The next commit, for files that are already so on disk."""
    draft = store.draft()
    draft.apply_unchecked(changes)
    draft.affected_ids = dict.fromkeys(changes)
    versions = [
        Version(id, old, new, past.recorded_bytes(store.journal, id, store.seq) if old and new else None)
        for id, old, new in draft.differences()
    ]
    if not versions:
        return None
    if store.seq == 0:
        author = Author("memd", "outside", "adopted")
        return Commit(1, store.next_time(), author, sorted(changes), versions)
    ids = draft.changed_ids()
    kept = (doc for id in ids if (doc := draft.doc(id)))
    dropped = [
        doc.id
        for doc in kept
        if not draft.entry(doc) and store.catalog.title_and_hook(store.catalog.doc(doc.id))
    ]
    author = structs.replace(author, reason="; ".join(filter(None, (author.reason, _reason(dropped)))))
    return Commit(store.seq + 1, store.next_time(), author, ids, versions)


def _reason(dropped: Collection[str]) -> str:
    if not dropped:
        return ""
    more = len(dropped) - _NAMED_IN_REASON
    names = ", ".join(list(dropped)[:_NAMED_IN_REASON]) + (f" and {more} more" if more > 0 else "")
    return f"dropped the {'entry' if len(dropped) == 1 else 'entries'} of {names}"
