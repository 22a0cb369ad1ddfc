"""`merge`: bring a whole store into another. The source's files are only read.

The history comes first, in a transaction that changes no file. One commit then adds the records and their
entries. After a crash at any point, the same merge again does what is left.
"""

import contextlib
import itertools
import os
import posixpath
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from memd import phrases, protocol, results
from memd.config.settings import Settings
from memd.errors import Invalid, MemdError
from memd.markdown import entries, record, sections
from memd.markdown.outline import Node, Outline
from memd.markdown.page import Page
from memd.markdown.text import decode, lines_of
from memd.store import Snapshot, Store, waiting
from memd.store.draft import Draft
from memd.store.index import (
    Index,
    add_earlier,
    add_listings,
    is_link_line,
    keep_budget,
    link_overflow,
    page_of,
    records_of,
    split_earlier,
)
from memd.store.model import layout, validity
from memd.store.model.catalog import Catalog
from memd.store.model.document import Doc, describe, says_the_same
from memd.store.plan import relocation
from memd.transfer import copies
from memd.upkeep.repair import run as repairs
from memd.upkeep.snapshot import Progress, UpkeepSnapshot, take_snapshot

_NAMED = 5
_NUMBERS_SEARCHED = 10
_Fate = Callable[[str, str], str | None]
"""`History.fate_of`, of the target."""


class _Place(NamedTuple):
    """Where a file of the source is in the target."""

    id: str
    path: str
    state: Literal["new", "here", "removed"]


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
        request.keeps_ages, request.details["source"] = True, root  # An undo goes by this.
        _copy_history_and_modes(source, theirs, target)

    def planner(snapshot: UpkeepSnapshot) -> list[str]:
        if held := [item["id"] for item in waiting.in_store(source) if item["kind"] != "move"]:
            names = phrases.first_few(held, _NAMED)
            snapshot.draft.warnings.append(
                f"you have not accepted these, and the merge takes them too: {names}"
            )
        history = target.history()
        merged_pages = [doc for seq in history.merges_of(root) for doc in history.at(seq).pages()]
        return _plan(theirs, snapshot.draft, history.fate_of, merged_pages)

    merged = repairs.run(target, planner, request, params.store, progress)
    if params.apply:
        with contextlib.suppress(MemdError):  # The commit has succeeded even if this fails.
            target.mark_managed().result()
    return merged


def _copy_history_and_modes(source: Store, theirs: Snapshot, target: Store) -> None:
    places = _places(theirs.draft(), take_snapshot(target).draft, target.history().fate_of)
    paths = {doc.path: doc.path if doc.page else places[doc.id].path for doc in theirs.catalog.docs()}
    target.keep_private(source, paths).result()
    names = {id: (place.id, place.path) for id, place in places.items() if place.state != "removed"}
    # Removed records come too, unless that would mix their past with another record's.
    past, own_past = theirs.history().ids_by_path(), target.history().ids_by_path()
    taken = {*own_past, *own_past.values(), *itertools.chain(*names.values()), *names}
    names |= {
        id: (id, path)
        for path, id in past.items()
        if taken.isdisjoint((id, path)) and not layout.is_reserved(id)
    }
    known = theirs.history().origins()
    new = {id: place.id for id, place in places.items() if place.state == "new"} | {
        layout.INDEX_ID: layout.INDEX_ID
    }
    target.carry_origins({here: known.to_carry(id) for id, here in new.items()}, source).result()
    target.copy_history(source, theirs.seq, names, f"end of the history of {source.info.root}").result()


def preview(source: Store, settings: Settings) -> results.Repaired:
    """Return the plan of a merge into a store that does not exist yet."""
    theirs = _read(source)
    like = theirs.draft()
    empty = Catalog([describe(layout.INDEX_ID, layout.INDEX, b"", like.now)])
    snapshot = UpkeepSnapshot(Draft(empty, like.read_cache, settings, like.now))
    return repairs.plan_only(lambda _: _plan(theirs, snapshot.draft, lambda id, hash: None, []), snapshot)


def _read(source: Store) -> Snapshot:
    """A store whose folder is gone is read from its journal."""
    source.refresh()
    if source.failed or not source.doc(layout.INDEX_ID):
        raise source.offline_error()
    snapshot = source.snapshot()
    for doc in snapshot.catalog.pages():
        if problem := decode(snapshot.read(doc)).problem:
            audit = phrases.command("audit", store=source.info.root)
            raise Invalid(
                f"{source.folder.absolute(doc.path)} {problem}", f"`{audit}` says how to convert it."
            )
    return snapshot


def _places(theirs: Draft, ours: Draft, fate_of: _Fate) -> dict[str, _Place]:
    """Return the place of each of their files, by its id."""
    by_body: dict[int, list[Doc]] = {}
    for doc in ours.records():
        by_body.setdefault(doc.body_hash, []).append(doc)
    by_path = {layout.fold(doc.path): doc for doc in ours.docs()}
    their_paths = {layout.fold(doc.path) for doc in theirs.docs()}
    places: dict[str, _Place] = {}

    def names_for(doc: Doc) -> Iterator[tuple[str, str]]:
        """Yield the ids and paths that the file may have here: its own, and then numbered ones."""
        yield doc.id, doc.path
        for number in itertools.count(2):
            path = f"-{number}".join(posixpath.splitext(doc.path))
            id = path if doc.role == "plain" else f"{doc.id}-{number}"
            if not (theirs.ids_like(id) or layout.fold(path) in their_paths):
                yield id, path

    def place_of(doc: Doc) -> _Place:
        # An earlier merge may have numbered it, for a note that has since gone.
        for id, path in itertools.islice(names_for(doc), _NUMBERS_SEARCHED):
            fate = fate_of(id, doc.hash)
            if fate == "here" and (own := ours.doc(id)):
                return _Place(own.id, own.path, "here")
            if fate == "removed":
                return _Place(id, path, "removed")
        for id, path in names_for(doc):
            holders = [*filter(None, (*map(ours.doc, ours.ids_like(id)), by_path.get(layout.fold(path))))]
            same = (own for own in holders if says_the_same(doc, own) or fate_of(own.id, doc.hash) == "here")
            if known := next(itertools.chain(same, namesakes(doc)), None):
                return _Place(known.id, known.path, "here")
            if not holders:
                return _Place(id, path, "new")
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


def _plan(source: Snapshot, ours: Draft, fate_of: _Fate, merged_pages: list[Doc]) -> list[str]:
    """`merged_pages` are our pages as each earlier merge of this source left them."""
    theirs = source.draft()
    places, steps = _places(theirs, ours, fate_of), []
    _follow_new_ids(theirs, places)
    for id, place in places.items():
        doc = theirs.doc(id)
        assert doc
        # These change their draft, so that their links and entries follow.
        if place.state == "removed":
            relocation.remove_records(theirs, [doc])
            steps.append(f"leave out {doc.path}, which was removed here")
            continue
        if place.path != doc.path:
            relocation.move_record(theirs, doc, place.path)
        if place.state == "here":
            steps.append(
                f"{doc.path} is here already" + (f", as {place.path}" if place.path != doc.path else "")
            )
        elif place.path != doc.path:
            steps.append(f"add {doc.path} as {place.path}, since another note has its name")
    added = [doc for id, place in places.items() if place.state == "new" and (doc := theirs.doc(id))]
    for doc in added:
        ours.put(copies.copy_of(doc, theirs.read(doc), places[doc.id].id))
    if added:
        steps.insert(0, f"add {phrases.count(len(added), 'note')}, keeping ages and history")
    steps += _merge_pages(theirs, ours, merged_pages)
    ours.warnings += _left_behind(source, theirs.read_cache.folder.root)
    return steps


def _follow_new_ids(theirs: Draft, places: dict[str, _Place]) -> None:
    """Make each header of theirs that names another of their records use the id that it gets here."""
    for doc in theirs.records():
        successor = validity.successor(theirs, doc)
        named = {"superseded_by": successor and successor.id, "supersedes": doc.header.get("supersedes")}
        keys = {
            key: places[id].id for key, id in named.items() if id in places and id and places[id].id != id
        }
        if keys and not doc.problem:
            saved = theirs.text(doc)
            data = saved.encode(record.set_keys(saved.text, keys, saved.eol))
            theirs.write(doc.id, doc.path, data, touched=doc.touched)


def _merge_sub_items(ours: Draft, page: Page, merged_pages: list[Doc]) -> Page:
    """Put what is under their entry for a record under ours. Return their page without those entries."""
    taken = []
    for entry in page.entries(ours):
        doc = ours.at(entry.target or "")
        if not (located := doc and ours.entry(doc)):
            continue
        theirs, own = (
            lines_of(entries.with_children(*side).removeprefix(side[1].text))
            for side in ((page, entry), (located.page, located.entry))
        )
        known = (
            [*own, *(line for doc in merged_pages for line in lines_of(page_of(doc).text))] if theirs else []
        )
        if new := [line for line in theirs if line.split() not in map(str.split, known)]:
            end = located.page.children_end(located.entry)
            ours.write_page(located.page_doc, entries.replace_lines(located.page, (end, end, new)))
        if theirs:
            taken.append((entry.end_line, page.children_end(entry), list[str]()))
    page = entries.replace_lines(page, *taken) if taken else page
    listed = [
        entry for entry in page.entries(ours) if (doc := ours.at(entry.target or "")) and ours.entry(doc)
    ]
    return entries.take_entries(page, listed)


def _merge_pages(theirs: Draft, ours: Draft, merged_pages: list[Doc]) -> list[str]:
    """Add their entries and other text to our pages, each under its heading."""
    own = Outline(page_of(ours.index()), ours)
    title_lines = 1 if own.title else 0
    is_empty = len(ours.pages()) == 1 and len(own.page.text.strip().splitlines()) <= title_lines
    if is_empty and not merged_pages:
        ours.put_all({doc.id: copies.copy_of(doc, theirs.read(doc), doc.id) for doc in theirs.pages()})
        return [f"take over its {layout.INDEX}"]
    # A line that an earlier merge brought, and that is gone, was taken out on purpose.
    lines = {line for doc in (*ours.pages(), *merged_pages) for line in _words_by_line(page_of(doc).text)}
    outlines = [Outline(page_of(doc), ours) for doc in (*ours.pages(), *merged_pages)]
    known = {
        placed for outline in outlines for item in outline.items for placed in _placed_lines(outline, item)
    }
    known |= {("", line) for line in lines}  # What had no heading was put under one of ours.
    count = 0
    for doc in theirs.pages():
        page, earlier = split_earlier(page_of(doc))
        if not lines.issuperset(_words_by_line(earlier)):
            add_earlier(ours, earlier)
        outline = Outline(_merge_sub_items(ours, page, merged_pages), ours)
        items = [
            item
            for item in outline.items
            if item.kind == "item"
            and not known.issuperset(_placed_lines(outline, item))
            and not any(validity.is_superseded(ours, doc) for doc in records_of(ours, item))
            and not is_link_line(outline.text(item))
        ]
        count += len(items)
        if items and doc.role == "index":
            ours.write_text(
                ours.index(), sections.insert(Index.of(ours).outline, sections.listings(outline, items))
            )
        elif items:
            add_listings(ours, sections.listings(outline, items))
    link_overflow(ours)
    # All that the agent loaded before still loads, if it fits at all.
    if not Index.of(ours).loads_whole:
        keep_budget(ours, refuse=False)
    return [f"add {phrases.count(count, 'item')} to the index"] if count else []


def _placed_lines(outline: Outline, item: Node) -> list[tuple[str, str]]:
    """Return an item's lines, each with its heading. Under another heading they say something else."""
    heading = "" if item.entries or item.section in outline.fixed else item.section.title.casefold()
    return [(heading, line) for line in _words_by_line(outline.text(item))]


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
