"""Reading past versions of files, and the whole store as it was at an earlier commit."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from memd.errors import NotFound
from memd.markdown.pointers import stem_of
from memd.phrases import Hint
from memd.store.journal import delta
from memd.store.journal.database import Journal
from memd.store.model import layout
from memd.store.model.catalog import Label, View, in_page_order, labels_of
from memd.store.model.document import Doc, describe, digest

CHAIN = """SELECT depth, head, tail, middle FROM versions WHERE id = ?1 AND seq <= ?2 AND seq >=
           (SELECT seq FROM versions WHERE id = ?1 AND seq <= ?2 AND depth = 0 ORDER BY seq DESC LIMIT 1)
           ORDER BY seq"""
"""The deltas that make up a file's version at a commit."""


class Row(NamedTuple):
    """One version of a file, without its bytes. A `hash` of None means that the file was removed."""

    id: str
    seq: int
    path: str
    hash: str | None
    touched: float


class Erased(NotFound):
    """The version or commit that was asked for has been pruned or purged."""


def row_at(journal: Journal, id: str, seq: int) -> Row | None:
    """Return the version that was current at `seq`, or None before the first. Raises Erased."""
    last = "FROM versions WHERE id = ? AND seq <= ? ORDER BY seq DESC LIMIT 1"
    rows = journal.query(f"SELECT id, seq, path, hash, touched {last}", id, seq)
    if rows:
        return Row(*rows[0])
    for first, cut in journal.query("SELECT seq, cut FROM versions WHERE id = ? ORDER BY seq LIMIT 1", id):
        if cut:
            raise Erased(
                f"the versions of {id} before commit {first} were pruned or purged",
                Hint(["history", id], " shows what is left.", about=id),
            )
    return None


def last_path(journal: Journal, id: str) -> str | None:
    """Return the path of the latest version with this id, or None if history has none."""
    rows = journal.query("SELECT path FROM versions WHERE id = ? ORDER BY seq DESC LIMIT 1", id)
    return rows[0][0] if rows else None


def bytes_of(journal: Journal, row: Row) -> bytes:
    """Rebuild a version from the last whole copy before it, and the deltas since."""
    data = delta.decode(map(delta.Delta._make, journal.query(CHAIN, row.id, row.seq)))
    if digest(data) != row.hash:
        raise journal.damaged(f"version {row.seq} of {row.id} does not match its hash")
    return data


def recorded_bytes(journal: Journal, id: str, seq: int) -> bytes | None:
    """Return a file's bytes at `seq`, or None if it did not exist then."""
    row = row_at(journal, id, seq)
    return bytes_of(journal, row) if row and row.hash else None


def has_hash(journal: Journal, seq: int, hash: str) -> bool:
    """Return whether commit `seq` stored a version with this hash."""
    return bool(journal.query("SELECT 1 FROM versions WHERE seq = ? AND hash = ?", seq, hash))


def latest(journal: Journal) -> tuple[list[Doc], list[str]]:
    """Return the docs of the store as the last commit left it, and the paths of the removed files."""
    sql = "SELECT id, max(seq), path, hash, touched FROM versions GROUP BY id"
    rows = [Row(*row) for row in journal.query(sql)]
    docs = [describe(r.id, r.path, bytes_of(journal, r), r.touched).without_data() for r in rows if r.hash]
    return docs, [row.path for row in rows if not row.hash]


class Archive:
    """Makes `Past` views, and caches the lookups that they share. Use one for a single request."""

    def __init__(self, journal: Journal, folder_name: str = "") -> None:
        self.journal = journal
        self.folder_name = folder_name
        self._last_pages: dict[str, Doc] = {}

    def at(self, seq: int) -> "Past":
        return Past(self, seq)

    def doc_of(self, row: Row) -> Doc:
        """Return a version with its bytes. A walk through history reuses what it has parsed of a page."""
        last = self._last_pages.get(row.id)
        if last and (last.hash, last.touched) == (row.hash, row.touched):
            return last
        doc = describe(row.id, row.path, bytes_of(self.journal, row), row.touched, last)
        if doc.page:
            self._last_pages[row.id] = doc
        return doc

    @cached_property
    def ids_by_path(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path, id in self.journal.query("SELECT DISTINCT path, id FROM versions"):
            found[path].append(id)
        return dict(found)

    @cached_property
    def paths_by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.ids_by_path:
            found[stem_of(path)].append(path)
        return dict(found)

    @cached_property
    def page_ids(self) -> list[str]:
        return [layout.id_of(p) for p in self.ids_by_path if layout.role_of(p) in ("index", "overflow")]


class Past(View):
    """The store at commit `seq`. Its docs carry their bytes.

    For a pruned or purged file, `doc` raises Erased, and the other methods leave the file out.
    """

    def __init__(self, archive: Archive, seq: int) -> None:
        self.seq = seq
        self.folder_name = archive.folder_name
        self.erased: set[str] = set()
        """The ids that have been left out so far."""
        self._archive = archive
        self._docs: dict[str, Doc | None] = {}

    def doc(self, id: str) -> Doc | None:
        if id not in self._docs:
            row = row_at(self._archive.journal, id, self.seq)
            self._docs[id] = self._archive.doc_of(row) if row and row.hash else None
        return self._docs[id]

    def at(self, path: str) -> Doc | None:
        docs = self._kept(self._archive.ids_by_path.get(path, ()))
        return next((doc for doc in docs if doc.path == path), None)

    def named(self, stem: str) -> Collection[str]:
        return [path for path in self._archive.paths_by_stem.get(stem, ()) if self.has(path)]

    def docs(self) -> Iterable[Doc]:
        return self._kept({id for ids in self._archive.ids_by_path.values() for id in ids})

    def labelled(self, key: Label, value: str) -> list[Doc]:
        return self._by_label.get(f"{key} {value}", [])

    @cached_property
    def _by_label(self) -> dict[str, list[Doc]]:
        found = defaultdict(list)
        for doc in self.docs():
            for label in labels_of(doc):
                found[label].append(doc)
        return dict(found)

    def pages(self) -> list[Doc]:
        return self._pages

    def knows_entries(self) -> bool:
        """Return whether the pages are complete. Pruning can keep a record's version and drop its index.

        A merged store's history comes without its pages.
        """
        if self._archive.journal.query("SELECT 1 FROM commits WHERE seq = ? AND source = 'merge'", self.seq):
            return False
        return bool(self.pages()) and self.erased.isdisjoint(self._archive.page_ids)

    @cached_property
    def _pages(self) -> list[Doc]:
        return in_page_order(self._kept(self._archive.page_ids))

    def _kept(self, ids: Iterable[str]) -> list[Doc]:
        docs = []
        for id in ids:
            try:
                if doc := self.doc(id):
                    docs.append(doc)
            except Erased:
                self.erased.add(id)
        return docs
