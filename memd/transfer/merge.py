"""`merge`: bring a whole store into another. The source's files are only read.

The history comes first, in a transaction that changes no file. One commit then adds the records and their
entries. After a crash at any point, the same merge again does what is left.
"""

import itertools
import os
import posixpath
from collections.abc import Callable
from typing import NamedTuple

from memd import phrases, protocol, results
from memd.config.settings import Settings
from memd.errors import Invalid
from memd.markdown import entries, sections
from memd.markdown.outline import Outline
from memd.store import Snapshot, Store
from memd.store.draft import Draft
from memd.store.index import (
    Index,
    add_earlier,
    add_listings,
    is_link_line,
    keep_budget,
    link_overflow,
    page_of,
    split_earlier,
)
from memd.store.model import layout
from memd.store.model.catalog import Catalog
from memd.store.model.document import Doc, describe, says_the_same
from memd.store.plan import relocation
from memd.transfer import copies
from memd.upkeep.repair import run as repairs
from memd.upkeep.snapshot import Progress, UpkeepSnapshot, take_snapshot

_NAMED = 5


class _Place(NamedTuple):
    """Where a file of the source is in the target."""

    id: str
    path: str
    is_new: bool


def merge(
    source: Store, target: Store, params: protocol.Merge, progress: Progress | None
) -> results.Repaired:
    if target.generator:
        raise Invalid(f"{target.generator} generates {target.info.root}", "Merge into another store.")
    theirs, request, root = _read(source), None, source.info.root
    # The target may have a plain file of the same name that it does not know yet.
    plain = (doc.path for doc in theirs.catalog.docs() if doc.role == "plain")
    target.refresh_paths([path for path in plain if os.path.isfile(target.folder.absolute(path))])
    if params.apply:
        request = repairs.request_for(target, params, ["merge", root], f"merge {root}")
        request.keeps_ages = True
        _copy_history_and_modes(source, theirs, target)

    def planner(snapshot: UpkeepSnapshot) -> list[str]:
        return _plan(theirs, snapshot.draft, target.history().hashes_of)

    merged = repairs.run(target, planner, request, params.store, progress)
    if params.apply:
        target.mark_managed().result()
    return merged


def _copy_history_and_modes(source: Store, theirs: Snapshot, target: Store) -> None:
    places = _places(theirs.draft(), take_snapshot(target).draft, target.history().hashes_of)
    paths = {doc.path: doc.path if doc.page else places[doc.id].path for doc in theirs.catalog.docs()}
    target.keep_private(source, paths).result()
    names = {id: (place.id, place.path) for id, place in places.items()}
    # Removed records come too, unless that would mix their past with another record's.
    past, own_past = theirs.history().ids_by_path(), target.history().ids_by_path()
    taken = {*own_past, *own_past.values(), *itertools.chain(*names.values()), *names}
    names |= {
        id: (id, path)
        for path, id in past.items()
        if taken.isdisjoint((id, path)) and not layout.is_reserved(id)
    }
    target.copy_history(source, theirs.seq, names, f"end of the history of {source.info.root}").result()


def preview(source: Store, settings: Settings) -> results.Repaired:
    """Return the plan of a merge into a store that does not exist yet."""
    theirs = _read(source)
    like = theirs.draft()
    empty = Catalog([describe(layout.INDEX_ID, layout.INDEX, b"", like.now)])
    snapshot = UpkeepSnapshot(Draft(empty, like.read_cache, settings, like.now))
    return repairs.plan_only(lambda _: _plan(theirs, snapshot.draft, lambda _: set()), snapshot)


def _read(source: Store) -> Snapshot:
    """A store whose folder is gone is read from its journal."""
    source.refresh()
    if source.failed or not source.doc(layout.INDEX_ID):
        raise source.offline_error()
    return source.snapshot()


def _places(theirs: Draft, ours: Draft, hashes_of: Callable[[str], set[str]]) -> dict[str, _Place]:
    """Return the place of each of their files, by its id. `hashes_of` gives our past versions."""
    by_body: dict[int, list[Doc]] = {}
    for doc in ours.records():
        by_body.setdefault(doc.body_hash, []).append(doc)
    by_path = {layout.fold(doc.path): doc for doc in ours.docs()}
    their_paths = {layout.fold(doc.path) for doc in theirs.docs()}
    places: dict[str, _Place] = {}

    def place_of(doc: Doc) -> _Place:
        for number in itertools.count(1):
            end = f"-{number}" * (number > 1)
            path = end.join(posixpath.splitext(doc.path))
            id = path if end and doc.role == "plain" else doc.id + end
            if end and (theirs.ids_like(id) or layout.fold(path) in their_paths):
                continue
            holders = [*filter(None, (*map(ours.doc, ours.ids_like(id)), by_path.get(layout.fold(path))))]
            # A version that ours has moved on from was merged before.
            same = (each for each in holders if says_the_same(doc, each) or doc.hash in hashes_of(each.id))
            if known := next(itertools.chain(same, namesakes(doc)), None):
                return _Place(known.id, known.path, False)
            if not holders:
                return _Place(id, path, True)
        raise AssertionError

    def namesakes(doc: Doc) -> list[Doc]:
        """Return our records that are this one under another name."""
        taken = {place.id for place in places.values()} if doc.body_hash in by_body else set()
        return [
            each
            for each in by_body.get(doc.body_hash, ())
            if each.id not in taken
            and layout.fold(each.path) not in their_paths
            and says_the_same(doc, each)
            and (
                doc.header.get("description")
                or (theirs.title_and_hook(doc) or "") == ours.title_and_hook(each)
            )
        ]

    for doc in sorted(theirs.docs(), key=lambda doc: doc.path):
        if not doc.page:
            places[doc.id] = place_of(doc)
    return places


def _plan(source: Snapshot, ours: Draft, hashes_of: Callable[[str], set[str]]) -> list[str]:
    theirs = source.draft()
    places, steps = _places(theirs, ours, hashes_of), []
    for id, place in places.items():
        doc = theirs.doc(id)
        assert doc
        if place.path != doc.path:  # In their draft, so that their links and entries follow.
            relocation.move_record(theirs, doc, place.path)
        if not place.is_new:
            steps.append(f"{doc.path} is here already" + f", as {place.path}" * (place.path != doc.path))
        elif place.path != doc.path:
            steps.append(f"add {doc.path} as {place.path}, since another note has its name")
    added = [doc for id, place in places.items() if place.is_new and (doc := theirs.doc(id))]
    for doc in added:
        ours.put(copies.copy_of(doc, theirs.read(doc), places[doc.id].id))
    if added:
        steps.insert(0, f"add {phrases.count(len(added), 'note')}, keeping ages and history")
    steps += _merge_pages(theirs, ours)
    ours.warnings += _left_behind(source, theirs.read_cache.folder.root)
    return steps


def _merge_pages(theirs: Draft, ours: Draft) -> list[str]:
    """Add their entries and other text to our pages, each under its heading."""
    own = Outline(page_of(ours.index()), ours)
    if len(ours.pages()) == 1 and len(own.page.text.strip().splitlines()) <= bool(own.title):
        ours.put_all({doc.id: copies.copy_of(doc, theirs.read(doc), doc.id) for doc in theirs.pages()})
        return [f"take over its {layout.INDEX}"]
    outlines = [Outline(page_of(doc), ours) for doc in ours.pages()]
    lines = {line for outline in outlines for line in _words_by_line(outline.page.text)}
    listed = {entry.target for outline in outlines for entry in outline.page.entries(ours)} - {None}
    count = 0
    for doc in theirs.pages():
        page, earlier = split_earlier(page_of(doc))
        if not lines.issuperset(_words_by_line(earlier)):
            add_earlier(ours, earlier)
        outline = Outline(
            entries.take_entries(page, [e for e in page.entries(ours) if e.target in listed]), ours
        )
        items = [
            item
            for item in outline.items
            if item.kind == "item"
            and not lines.issuperset(_words_by_line(outline.text(item)))
            and not is_link_line(outline.text(item))
        ]
        count += len(items)
        if items and doc.role == "index":
            ours.write_text(ours.index(), sections.insert(own, sections.listings(outline, items)))
        elif items:
            add_listings(ours, sections.listings(outline, items))
    link_overflow(ours)
    # All that the agent loaded before still loads, if it fits at all.
    if not Index.of(ours).loads_whole:
        keep_budget(ours, refuse=False)
    return [f"add {phrases.count(count, 'item')} to the index"] if count else []


def _words_by_line(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _left_behind(source: Snapshot, root: str) -> list[str]:
    """Return a warning for what the source's folder has besides the files that memd can read."""
    names = os.listdir(root) if os.path.isdir(root) else []
    others = [
        n
        for n in sorted(names)
        if not (
            n.startswith(".")
            or layout.is_markdown(n)
            or source.catalog.has(n)
            or os.path.isdir(f"{root}/{n}")
        )
    ]
    left = [*sorted(source.unreadable), *others]
    return [f"these are not merged, and stay in {root}: {phrases.first_few(left, _NAMED)}"] if left else []
