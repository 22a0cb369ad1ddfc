"""Plans a pull: merges the remote's changes into the store's current files, as one commit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import structs

from memd.store import Trail
from memd.store.draft import Draft
from memd.store.index import keep_budget
from memd.store.merge import Policy, merge
from memd.store.model import document, identity, layout
from memd.store.model.document import Doc, describe
from memd.sync import conflicts
from memd.sync.pairing import Pair, Sides, is_page, pairs
from memd.sync.trees import Files


@dataclass
class Pull:
    draft: Draft
    sides: Sides
    touched: Mapping[tuple[str, str], float]
    """When the remote's records were last touched, by path and blob id."""
    refused: dict[str, str] = field(default_factory=dict)
    """The remote files that could not be written, as {path: reason}."""
    stuck: dict[str, str] = field(default_factory=dict)
    """For those of them that the remote has moved, the path at which the store still has them."""
    versions: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By id, the path and the rev that the remote has for each record that the pull changes."""

    def plan(self, trail: Trail) -> None:
        """Add the merged records and pages to the draft."""
        draft, by_id = self.draft, self._by_id(pairs(self.draft, self.sides, trail))
        base = self._view(self.sides.base, {id: pair.base for id, pair in by_id.items()})
        theirs = self._view(self.sides.theirs, {id: pair.theirs for id, pair in by_id.items()})
        ids = [*by_id, *{doc.id: None for view in (base, theirs) for doc in view.pages()}]
        paths = {id: pair.path for id, pair in by_id.items()}
        result = draft.child()
        outcome = merge(result, base, theirs, ids, Policy.COPY, paths=paths)
        for id, reason in outcome.refused.items():
            self.refused[paths[id]] = reason
            if (ours := by_id[id].ours) and ours.path != paths[id]:
                self.stuck[paths[id]] = ours.path
        for id, clash in outcome.conflicts.items():
            if (doc := result.doc(id)) and id not in outcome.refused:
                data = result.read(doc) if clash.data is None else clash.data
                conflicts.keep_copy(result, doc.path, data, clash.entry)
        for id in by_id.keys() & result.changes.keys():
            _follow_header_id(result, id)
        their_index = theirs.doc(layout.INDEX_ID)
        is_their_index = their_index is not None and result.index().hash == their_index.hash
        draft.apply_unchecked(result.changes)
        their_docs = {doc.path: doc for doc in theirs.records()}
        for id in draft.changed_ids():
            if (doc := draft.doc(id)) and (their_doc := theirs.doc(id) or their_docs.get(doc.path)):
                self.versions[id] = their_doc.path, theirs.rev(their_doc)
        draft.warnings += result.warnings
        # The remote's index is for the machine that wrote it to rearrange, unless this one pushes nothing.
        if draft.settings.read_only or not is_their_index:
            keep_budget(draft, refuse=False)

    def _by_id(self, found: list[Pair]) -> dict[str, Pair]:
        """Return the pairs by the id that each file has here, or gets."""
        by_id = {pair.ours.id: pair for pair in found if pair.ours}
        for pair in found:
            if not pair.ours and pair.theirs:
                incoming = describe("", pair.path, self.sides.blob(self.sides.theirs[pair.theirs]), 0)
                [doc] = identity.assign_ids([incoming], lambda id: id in by_id or bool(self.draft.doc(id)))
                by_id[doc.id] = pair
        return by_id

    def _view(self, files: Files, paths: Mapping[str, str | None]) -> Draft:
        """Return the store with one side's pages, and with its versions of the files at these paths."""
        pages: dict[str, str | None] = {doc.id: None for doc in self.draft.pages()}
        pages |= {layout.id_of(path): path for path in files if is_page(path)}
        view = self.draft.child()
        view.apply_unchecked(
            {
                id: self._doc(id, path, files[path]) if path else None
                for id, path in {**paths, **pages}.items()
            }
        )
        return view

    def _doc(self, id: str, path: str, blob_id: str) -> Doc:
        """Return a version of a file, with the age that it has in the remote if its body is new here."""
        ours, now, data = self.draft.doc(id), self.draft.now, self.sides.blob(blob_id)
        doc = (
            self.draft.revised(ours, path, data)
            if ours
            else document.dated(describe(id, path, data, now), now)
        )
        touched = self.touched.get((path, blob_id))
        if touched is None or (ours and ours.body_hash == doc.body_hash):
            return doc
        return structs.replace(doc, touched=min(max(touched, 0.0), now))


def _follow_header_id(draft: Draft, id: str) -> None:
    """If another record has taken this one's place in the file, give the file that record's id."""
    doc = draft.doc(id)
    claimed = doc and identity.claimed_id(doc)
    if doc and claimed and claimed != id and not draft.doc(claimed):
        draft.apply_unchecked({id: None, claimed: structs.replace(doc, id=claimed)})
