"""Plans a pull: merges the remote's changes into the store's current files, as one commit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import structs

from memd.errors import Invalid, MemdError
from memd.markdown import entries, relink
from memd.markdown.merge import merge_record
from memd.markdown.page import Page
from memd.markdown.pointers import FileSet
from memd.markdown.text import Text, decode, with_eol
from memd.store import Trail
from memd.store.draft import Draft, state_of
from memd.store.index import keep_budget, page_of
from memd.store.model import document, identity, layout
from memd.store.model.document import describe
from memd.store.plan import page_merge
from memd.sync import conflicts
from memd.sync.pairing import Pair, Sides, is_page, pairs
from memd.sync.trees import Files


@dataclass
class _Outcome:
    """The result of merging one file. `data` is None if the file is removed."""

    pair: Pair
    data: bytes | None
    lost: bytes | None = None
    """Our text, if it lost a conflict."""
    lost_entry: str | None = None


@dataclass
class Pull:
    draft: Draft
    sides: Sides
    touched: Mapping[tuple[str, str], float]
    """When the remote's records were last touched, by path and blob id."""
    refused: dict[str, str] = field(default_factory=dict)
    """The remote files that could not be written, as {path: reason}."""

    def plan(self, trail: Trail) -> None:
        """Add the merged records and pages to the draft."""
        draft = self.draft
        found = pairs(draft, self.sides, trail)
        base, ours, theirs = self._pages(found)
        files = FileSet({*self.sides.ours, *self.sides.theirs, *self.sides.base} - _vacated_paths(found))
        listings = {
            path: [page_merge.entries_of(side, path, files) for side in (base, ours, theirs)]
            for path in page_merge.touched_paths(base, (ours, theirs), files)
        }
        merged = [self._merge(pair, listings.get(pair.path)) for pair in found]
        outcomes = {each.pair.path: each for each in merged if each.data is not None}
        removed = [each.pair.ours for each in merged if each.data is None and each.pair.ours]
        wanted = {path: self._entries(path, listing, outcomes) for path, listing in listings.items()}
        for doc in removed:
            draft.remove(doc)
        self._write_records(outcomes)
        self._write_pages(base, ours, theirs, files)
        for path, listing in wanted.items():
            if kept := draft.at(path):
                page_merge.set_entries(draft, kept, listing)
            elif not listing:
                self._drop_entries(path, files)
        keep_budget(draft, refuse=False)

    def _side_pages(self, files: Files) -> dict[str, Page]:
        found = {}
        for path in filter(is_page, files):
            doc = self.draft.at(path)
            if doc and doc.page and self.sides.ours[path] == files[path]:
                found[path] = doc.page
            else:
                text = decode(self.sides.blob(files[path]))
                found[path] = Page.parse(path, text.text, text.eol)
        return found

    def _pages(self, found: list[Pair]) -> list[dict[str, Page]]:
        """Return the pages of the base, ours and theirs, with pointers updated for moved files."""
        sides, aligned = self.sides, []
        old_paths = (
            [p.base for p in found],
            [p.ours.path if p.ours else None for p in found],
            [p.theirs for p in found],
        )
        for files, paths in zip((sides.base, sides.ours, sides.theirs), old_paths, strict=True):
            side = self._side_pages(files)
            moves = [
                (old, pair.path) for old, pair in zip(paths, found, strict=True) if old and old != pair.path
            ]
            names = FileSet(files) if moves else None
            for old, new in moves:
                assert names
                side = {path: relink.move_pointers(page, old, new, names) for path, page in side.items()}
            aligned.append(side)
        return aligned

    def _merge(self, pair: Pair, listing: list[list[page_merge.EntryInfo]] | None) -> _Outcome:
        """Return the three-way merge of one file. `listing` has its entries in the base, ours and theirs."""
        sides = self.sides
        base = sides.blob(sides.base[pair.base]) if pair.base else None
        theirs = sides.blob(sides.theirs[pair.theirs]) if pair.theirs else None
        ours = self.draft.read(pair.ours) if pair.ours else None
        if ours is None or theirs is None:
            # An edit wins over a delete. A move or a changed entry also counts as an edit.
            kept, side = (theirs, 2) if ours is None else (ours, 1)
            reworded = (
                listing is not None
                and listing[side]
                and page_merge.contents(listing[side]) != page_merge.contents(listing[0])
            )
            return _Outcome(pair, kept if kept != base or reworded or pair.path != pair.base else None)
        if ours in (base, theirs):
            return _Outcome(pair, theirs)
        if theirs == base:
            return _Outcome(pair, ours)
        mine, other = decode(ours), decode(theirs)
        text = (
            None
            if mine.binary or other.binary
            else merge_record(None if base is None else decode(base).text, mine.text, other.text)
        )
        try:
            return _Outcome(pair, theirs, ours) if text is None else _Outcome(pair, other.encode(text))
        except Invalid:
            return _Outcome(pair, theirs, ours)

    def _entries(
        self, path: str, listing: list[list[page_merge.EntryInfo]], outcomes: dict[str, _Outcome]
    ) -> list[page_merge.EntryInfo]:
        """Return a record's merged entries. If our entry loses a conflict, add it to `outcomes`."""
        base, ours, theirs = listing
        outcome = outcomes.get(path)
        if outcome and outcome.pair.base and not (outcome.pair.ours and outcome.pair.theirs):
            return ours if outcome.pair.ours else theirs  # An edit won over a delete: keep its entries.
        wanted, lost = page_merge.merge_entries(path, base, ours, theirs)
        if lost and (doc := outcome.pair.ours if outcome else self.draft.at(path)):
            outcome = outcomes.setdefault(path, _Outcome(Pair(path, doc, path), self.draft.read(doc)))
            outcome.lost, outcome.lost_entry = outcome.lost or outcome.data, lost.text
        return wanted

    def _write_records(self, outcomes: dict[str, _Outcome]) -> None:
        draft = self.draft
        # Write existing files first, because a new file may take the old path of one that moves.
        for path, outcome in sorted(outcomes.items(), key=lambda each: not each[1].pair.ours):
            trial = draft.child()
            try:
                _write_record(trial, path, outcome)
                self._keep_age(trial, outcome.pair)
            except MemdError as refusal:
                self.refused[path] = refusal.message
            else:
                draft.apply_unchecked(trial.changes)

    def _keep_age(self, draft: Draft, pair: Pair) -> None:
        """Give a record the age that it has in the remote, if that is where its new body came from."""
        id = self.sides.theirs[pair.theirs] if pair.theirs else ""
        touched, doc = self.touched.get((pair.theirs or "", id)), draft.at(pair.path)
        if touched is None or not doc or doc.id not in draft.changes or doc.data != self.sides.blob(id):
            return
        if not pair.ours or pair.ours.body_hash != doc.body_hash:
            draft.apply_unchecked({doc.id: structs.replace(doc, touched=min(max(touched, 0.0), draft.now))})

    def _write_pages(
        self, base: page_merge.Side, ours: page_merge.Side, theirs: page_merge.Side, files: FileSet
    ) -> None:
        draft, sides = self.draft, self.sides
        for path in sorted(ours.keys() | theirs.keys()):
            old, mine, other = (side[path].text if path in side else None for side in (base, ours, theirs))
            doc = draft.at(path)
            style = decode(
                sides.blob(sides.theirs[path]) if other is not None else draft.read(doc) if doc else b""
            )
            our_version = None
            if mine in (old, other) or (not mine and other):
                text = other
            elif other == old:
                text, style = mine, decode(draft.read(doc)) if doc else style
            else:
                merged, our_version = page_merge.merge_text(old or "", mine or "", other or "", path, files)
                text = with_eol(merged, style.eol)
            if text is None and doc and doc.role == "overflow":
                draft.remove(doc)
            elif text is not None:
                draft.write(layout.id_of(path), path, _encode(style, text))
            if our_version:
                conflicts.keep_copy(draft, path, _encode(style, with_eol(our_version, style.eol)))

    def _drop_entries(self, path: str, files: FileSet) -> None:
        for page_doc in self.draft.pages():
            page = page_of(page_doc)
            if found := list(page.entries_for(path, files)):
                self.draft.write_page(page_doc, entries.take_entries(page, found))


def _encode(style: Text, text: str) -> bytes:
    """Return `text` in the encoding of `style`, or in UTF-8 if that encoding cannot represent it."""
    try:
        return style.encode(text)
    except Invalid:
        return text.encode(errors="replace")


def _vacated_paths(found: list[Pair]) -> set[str]:
    """Return the old paths of the files that move, unless another file takes them."""
    old_paths = {
        old
        for pair in found
        for old in (pair.base, pair.ours.path if pair.ours else None, pair.theirs)
        if old
    }
    return old_paths - {pair.path for pair in found}


def _write_record(draft: Draft, path: str, outcome: _Outcome) -> None:
    assert outcome.data is not None
    ours, incoming = outcome.pair.ours, describe("", path, outcome.data, draft.now)
    header_id = identity.claimed_id(incoming)
    if ours and header_id not in (None, ours.id) and not draft.doc(header_id or ""):
        draft.remove(ours)  # Another record has taken its place.
        ours = None
    if ours:
        draft.write(ours.id, path, outcome.data)
    elif state_of(draft.at(path)) != state_of(incoming):  # Two machines can make the same conflict copy.
        [doc] = identity.assign_ids([incoming], lambda id: draft.doc(id) is not None)
        draft.put(document.dated(doc, draft.now))
    if outcome.lost is not None:
        conflicts.keep_copy(draft, path, outcome.lost, outcome.lost_entry)
