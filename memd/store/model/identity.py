"""Which id a file gets when memd first sees it at a path."""

import itertools
from collections.abc import Callable, Iterable

from msgspec import structs

from memd.store.model import layout
from memd.store.model.document import Doc


def claimed_id(doc: Doc) -> str | None:
    """Its `metadata.id`, if that can be the id of a record."""
    id = doc.header.get("id") if "id" in doc.header.nested else None
    return id if id and can_be_claimed(id) and doc.role == "record" else None


def can_be_claimed(id: str) -> bool:
    return len(id) <= 200 and id.isprintable() and not layout.is_reserved(id)


def match_renames(gone: Iterable[Doc], new: Iterable[Doc]) -> dict[str, Doc]:
    """By the path of each new file, the missing record that it is, going by its header's id or its bytes."""
    unmatched = {doc.id: doc for doc in gone if doc.role == "record"}
    arrivals = [doc for doc in new if doc.role == "record"]
    matches = {}
    for doc in arrivals:
        if (id := claimed_id(doc)) in unmatched:
            matches[doc.path] = unmatched.pop(id)
    by_hash: dict[str, list[Doc]] = {}
    for old in unmatched.values():
        by_hash.setdefault(old.hash, []).append(old)
    for doc in arrivals:
        # All empty files are alike, which says nothing about where one came from.
        if doc.path not in matches and doc.size and (twins := by_hash.get(doc.hash)):
            name = doc.path.rpartition("/")[2]
            twin = next((old for old in twins if old.path.rpartition("/")[2] == name), twins[0])
            twins.remove(twin)
            matches[doc.path] = twin
    return matches


def assign_ids(new: Iterable[Doc], is_taken: Callable[[str], bool]) -> list[Doc]:
    """Of files that claim one id, the one whose path says so gets it, else the first."""
    named: dict[str, Doc] = {}

    def rank(doc: Doc) -> tuple[int, str]:
        claim = claimed_id(doc)
        return (0 if claim in (None, layout.id_of(doc.path)) else 1, doc.path)

    for doc in sorted(new, key=rank):
        wishes = (claimed_id(doc), layout.id_of(doc.path), doc.path)
        spares = (f"{doc.path}-{number}" for number in itertools.count(2))
        for id in itertools.chain(wishes, spares):
            fits = id and (doc.page is not None or not layout.is_reserved(id))
            if id and fits and id not in named and not is_taken(id):
                named[id] = structs.replace(doc, id=id)
                break
    return list(named.values())
