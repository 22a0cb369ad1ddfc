"""Merging into a store: its files, its pages, and then each record's entries."""

import contextlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from memd.errors import MemdError
from memd.markdown import entries, relink
from memd.markdown.text import decode, split_lines
from memd.store.draft import Draft, state_of
from memd.store.index import is_link_line, link_overflow, page_of
from memd.store.merge import listings
from memd.store.merge.files import merge_file
from memd.store.merge.lines import Lister, Policy
from memd.store.merge.listings import Listed
from memd.store.model import layout, validity
from memd.store.model.catalog import View
from memd.store.model.document import Doc, says_the_same


class Clash(NamedTuple):
    """What is left of ours in one file that is in conflict."""

    data: bytes | None = None
    """Our version of the file, if that is in conflict."""
    entry: str | None = None
    """Our entry, if that is."""


@dataclass
class Outcome:
    conflicts: dict[str, Clash] = field(default_factory=dict)
    """By id. A conflict on an overflow page has that page's id."""
    refused: dict[str, str] = field(default_factory=dict)
    """By id, why a file could not be written. Only COPY goes on after that."""


def merge(
    draft: Draft,
    base: View,
    theirs: View,
    ids: Iterable[str],
    policy: Policy,
    *,
    keep: Collection[str] = (),
    paths: Mapping[str, str] = {},
    lister: Lister | None = None,
) -> Outcome:
    """Apply to `draft` what has changed from `base` to `theirs` in the files `ids`, and in their entries.

    The records in `keep` stay as they are, and for MEMORY so does the prose of the pages. `paths` has the
    path, by id, of each file for which the caller has already settled it. A caller that merges many times
    passes one `lister`, which has a cache.
    """
    merger = _Merger(
        draft, base, theirs, policy, keep, paths, lister or listings.lister_for(base, draft, theirs)
    )
    merger.run(list(ids))
    draft.apply_unchecked(merger.result.changes)
    return merger.outcome


class _Merger:
    def __init__(
        self,
        ours: Draft,
        base: View,
        theirs: View,
        policy: Policy,
        keep: Collection[str],
        paths: Mapping[str, str],
        lister: Lister,
    ) -> None:
        self.base, self.ours, self.theirs = base, ours, theirs
        self.result, self.outcome = ours.child(), Outcome()
        self._views = (base, ours, theirs)
        self._policy, self._keep, self._paths = policy, keep, paths
        self._listed_in = lister

    def run(self, ids: list[str]) -> None:
        page_ids = [id for id in ids if layout.is_reserved(id) and self._is_page(id)]
        relisted = listings.relisted_ids(self.base, self.theirs, page_ids)
        record_ids = [
            id for id in dict.fromkeys([*ids, *relisted]) if id not in page_ids and id not in self._keep
        ]
        listed = {id: [listings.of(view, id) for view in self._views] for id in record_ids}
        self._write_files({id: self._merge_record(id, *listed[id]) for id in record_ids})
        moved = [
            doc
            for id in record_ids
            if (doc := self.ours.doc(id)) and self._path_of(id) not in (None, doc.path)
        ]
        page_ids = list(
            dict.fromkeys([*page_ids, *(page.id for doc in moved for page in self.ours.pages_for(doc))])
        )
        self._write_pages(page_ids, record_ids)
        if layout.INDEX_ID not in self._keep:
            self._drop_moved_prose(page_ids)
        self._write_entries(listed, [*record_ids, *relisted], page_ids)
        is_theirs = all(state_of(self.result.doc(doc.id)) == state_of(doc) for doc in self.theirs.pages())
        if page_ids and not (is_theirs and len(self.result.pages()) == len(self.theirs.pages())):
            link_overflow(self.result)

    def _is_page(self, id: str) -> bool:
        return any(doc and doc.page for doc in self._versions(id))

    def _versions(self, id: str) -> list[Doc | None]:
        return [view.doc(id) for view in self._views]

    def _path_of(self, id: str) -> str | None:
        """Return where the merge puts a file. One that could not go there yet will follow."""
        if id in self.outcome.refused:
            return self._paths.get(id)
        return doc.path if (doc := self.result.doc(id)) else None

    def _conflict(self, id: str, data: bytes | None = None) -> None:
        self.outcome.conflicts[id] = Clash(data)

    # Records and plain files

    def _merge_record(
        self, id: str, old: list[Listed], mine: list[Listed], other: list[Listed]
    ) -> Doc | None:
        """Return the merged file, or None for no file. The lists are its entries in base, ours and theirs."""
        base, ours, theirs = self._versions(id)
        if ours and theirs:
            return self._merge_versions(base, ours, theirs)
        survivor, listed = (ours, mine) if ours else (theirs, other)
        if base and survivor:
            if not listings.is_edited(old, listed) and _is_unedited(base, survivor):
                if ours and listed and not old:
                    self.ours.warnings.append(f"the entry of {id}, which was added later, goes with its note")
                return None
            if self._policy is Policy.REFUSE:
                self._conflict(id)
                return ours
        return survivor and self._placed(survivor, self._paths.get(id, survivor.path))

    def _merge_versions(self, base: Doc | None, ours: Doc, theirs: Doc) -> Doc:
        their_move = not base or theirs.path != base.path
        our_move = bool(base) and ours.path not in (theirs.path, base and base.path)
        path = self._paths.get(ours.id, theirs.path if their_move else ours.path)
        if their_move and our_move and self._policy is Policy.REFUSE:
            self._conflict(ours.id)
        if base and theirs.hash == base.hash:
            return self._placed(ours, path)
        read = self.ours.read
        data, lost = merge_file(
            read(base) if base else None, read(ours), read(theirs), ours.role, self._policy
        )
        if lost is not None:
            self._conflict(ours.id, lost)
        if data == read(theirs):
            return self._placed(theirs, path)
        return self.ours.revised(ours, path, data)

    def _placed(self, doc: Doc, path: str) -> Doc:
        return doc if path == doc.path else self.ours.revised(doc, path, self.ours.read(doc))

    def _write_files(self, merged: dict[str, Doc | None]) -> None:
        changes = {id: doc for id, doc in merged.items() if state_of(doc) != state_of(self.ours.doc(id))}
        if self._policy is Policy.REFUSE:
            changes = {id: doc for id, doc in changes.items() if id not in self.outcome.conflicts}
        while self._policy is Policy.COPY and (refused := self._refusals(changes)):
            self.outcome.refused |= refused
            changes = {id: doc for id, doc in changes.items() if id not in refused}
        self.result.put_all(changes)

    def _refusals(self, changes: dict[str, Doc | None]) -> dict[str, str]:
        """Return why each of these changes cannot be made, if it cannot."""
        trial, refused = self.ours.child(), {}
        for id, doc in changes.items():
            if (now := trial.doc(id)) and not (doc and doc.path == now.path):
                trial.remove(now)
        for doc in filter(None, changes.values()):
            try:
                trial.put(doc)
            except MemdError as refusal:
                refused[doc.id] = refusal.message
        return refused

    # Pages

    def _write_pages(self, page_ids: list[str], record_ids: list[str]) -> None:
        for id in page_ids:
            docs = self._versions(id)
            base, ours, theirs = (
                self._page_bytes(view, doc, record_ids) for view, doc in zip(self._views, docs, strict=True)
            )
            page_doc, data = next(filter(None, docs)), theirs
            if theirs == base or layout.INDEX_ID in self._keep:
                data = ours
            elif ours not in (base, theirs):
                # A missing page has lost its text, but the other side's text still needs the title.
                title = b"".join((base or b"").splitlines(keepends=True)[:2])
                data, lost = merge_file(
                    base,
                    title if ours is None else ours,
                    title if theirs is None else theirs,
                    page_doc.role,
                    self._policy,
                    self._listed_in,
                )
                if lost is not None:
                    self._conflict(id, lost)
                    data = ours if self._policy is Policy.REFUSE else data
            if data is not None:
                self.result.write(id, page_doc.path, data)
            elif docs[1] and page_doc.role == "overflow":
                self.result.remove(docs[1])

    def _page_bytes(self, view: View, page_doc: Doc | None, record_ids: list[str]) -> bytes | None:
        """Return one side's page, with its pointers leading to where the merge has put the files."""
        if not page_doc:
            return None
        data, page = self.ours.read(page_doc), page_of(page_doc)
        for id in record_ids:
            then, path = view.doc(id), self._path_of(id)
            if then and path and then.path != path:
                page = relink.move_pointers(page, then.path, path, view)
        with contextlib.suppress(MemdError):  # In another encoding, it may be unable to hold a new path.
            return data if page is page_doc.page else decode(data).encode(page.text)
        return data

    def _drop_moved_prose(self, page_ids: list[str]) -> None:
        """Drop the list items that theirs has deleted, and that ours has since moved to another page."""
        deleted: set[str] = set()
        for id in page_ids:
            old, mine, other = map(_list_items, self._versions(id))
            deleted |= {
                line for line in old - mine - other if not (self._listed_in(line) or is_link_line(line))
            }
        for page_doc in self.theirs.pages() if deleted else ():
            deleted -= _list_items(page_doc)
        for page_doc in self.result.pages() if deleted else ():
            lines = split_lines(page_of(page_doc).text)
            kept = [line for line in lines if line.rstrip() not in deleted]
            if len(kept) < len(lines):
                self.result.write_text(page_doc, "".join(kept))

    # Entries

    def _write_entries(
        self, listed: dict[str, list[list[Listed]]], ids: list[str], page_ids: list[str]
    ) -> None:
        """Correct the entries, which the merge of the pages' lines has only put in about the right places."""
        for id in dict.fromkeys([*ids, *listings.relisted_ids(self.ours, self.result, page_ids)]):
            doc = self.result.doc(id)
            if id in self.outcome.refused:
                continue
            if doc and doc.role == "record":
                listings.set_entries(self.result, doc, self._wanted_entries(doc, listed.get(id)))
            elif not doc:
                self._drop_entries(id)

    def _wanted_entries(self, doc: Doc, listed: list[list[Listed]] | None) -> list[Listed]:
        if not listed:
            return listings.leading_to(listings.of(self.ours, doc.id), doc.path)
        old, mine, other = (listings.leading_to(side, doc.path) for side in listed)
        base, ours, theirs = self._versions(doc.id)
        if old and not (mine and other) and validity.is_superseded(self.result, doc):
            return []
        if base and not (ours and theirs):  # An edit has outlasted a deletion.
            return mine if ours else other
        wanted, is_conflict = listings.merge_entries(doc.path, old, mine, other, self._policy)
        if is_conflict:
            clash = self.outcome.conflicts.get(doc.id, Clash())
            self.outcome.conflicts[doc.id] = clash._replace(entry=mine[0].text if mine else None)
        return wanted

    def _drop_entries(self, id: str) -> None:
        """Drop the entries of a record that has no file, unless the side that removed it left them."""
        sides = list(zip(self._views, self._versions(id), strict=True))
        removers = [view for view, doc in sides[1:] if not doc]
        for view, doc in sides:
            if not doc or self.result.has(doc.path) or not self.result.pages_for(doc):
                continue
            if any(
                doc.path in page_of(page).missing(side) for side in removers for page in side.pages_for(doc)
            ):
                continue
            for page_doc in self.result.pages_for(doc):
                page = page_of(page_doc)
                if any(page.entries_for(doc.path, view)):
                    self.result.write_page(page_doc, entries.remove_entries(page, [doc.path], view))


def _is_unedited(base: Doc, doc: Doc) -> bool:
    """Return whether a file is in its place and says the same. A tool's bookkeeping is no edit."""
    return base.path == doc.path and says_the_same(base, doc)


def _list_items(page_doc: Doc | None) -> set[str]:
    return {line.text.rstrip() for line in page_of(page_doc).lines if line.is_item} if page_doc else set()
