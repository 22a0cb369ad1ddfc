"""Finds the chunk of each hit that matches a query best, for its snippet."""

import contextlib
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from memd.embedding.embedder import Embedder, NoModel
from memd.search import semantic
from memd.search.database import PART_BITS
from memd.search.hits import Candidate
from memd.search.index import Index

HEAD = 0
"""The part number of a record's head."""


class Located(NamedTuple):
    """A candidate, its search index, and its chunk that matches best: by words, or else by meaning."""

    candidate: Candidate
    search_index: Index
    part: int

    def row(self, part: int) -> int:
        return self.candidate.ranked.n << PART_BITS | part

    def text(self, part: int) -> str:
        """Return a part as it was written, on one line. It is empty if the record has no such part."""
        found = self.search_index.db.query("SELECT written FROM texts WHERE rowid = ?", self.row(part))
        return " ".join(unicodedata.normalize("NFKC", found[0][0]).split()) if found else ""


def locate(
    indexes: Sequence[Index], candidates: Sequence[Candidate], query: str, embedder: Embedder | NoModel
) -> list[Located]:
    """Return each candidate with the chunk that matches best. If none does, that is its first."""
    nearest: dict[tuple[int, int], int | None] = {}
    for at, index in enumerate(indexes):
        ranked = (each.ranked for each in candidates)
        numbers = [each.n for each in ranked if each.store_number == at and not each.keyword_part]
        if numbers and isinstance(embedder, Embedder):
            with contextlib.suppress(NoModel):
                found = semantic.in_records(embedder, index, numbers, query)
                for n, cosines in zip(numbers, found, strict=True):
                    nearest[at, n] = max(cosines, key=cosines.__getitem__, default=None)
    located = []
    for each in candidates:
        at, n = each.ranked.store_number, each.ranked.n
        located.append(Located(each, indexes[at], each.ranked.keyword_part or nearest.get((at, n)) or 1))
    return located
