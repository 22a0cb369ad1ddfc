"""Choosing the id of a file that memd sees at a path for the first time."""

import itertools
import posixpath
from collections.abc import Callable, Iterable

from msgspec import structs

from memd.store.model import cloud_copies, layout
from memd.store.model.document import Doc


def claimed_id(doc: Doc) -> str | None:
    """Return the record's `metadata.id`, or None if that is missing or not a usable id."""
    id = doc.header.get("id") if "id" in doc.header.nested else None
    return id if id and can_be_claimed(id) and doc.role == "record" else None


def can_be_claimed(id: str) -> bool:
    """Return whether a `metadata.id` with this value is usable as a record's id."""
    return len(id) <= 200 and id.isprintable() and not layout.is_reserved(id)


def match_renames(gone: Iterable[Doc], new: Iterable[Doc]) -> dict[str, Doc]:
    """Detect renames: return, by the path of each renamed file, the missing record that it used to be.

    Files are matched by `metadata.id` first, and then by identical bytes. A cloud drive that moves a file to
    a conflict copy's name is about to put the winner in its place, so that is no rename.
    """
    unmatched = {doc.id: doc for doc in gone if doc.role == "record"}
    new_records = [doc for doc in new if doc.role == "record"]
    matches = {}
    for doc in new_records:
        if (id := claimed_id(doc)) in unmatched:
            matches[doc.path] = unmatched.pop(id)
    by_hash: dict[str, list[Doc]] = {}
    for old in unmatched.values():
        by_hash.setdefault(old.hash, []).append(old)
    for doc in new_records:
        # Skip empty files: they are all identical, so a match would not show a rename.
        if doc.path not in matches and doc.size and (identical := by_hash.get(doc.hash)):
            name = doc.path.rpartition("/")[2]
            source = next((old for old in identical if old.path.rpartition("/")[2] == name), identical[0])
            identical.remove(source)
            matches[doc.path] = source
    return {path: old for path, old in matches.items() if not cloud_copies.is_copy_of(path, old.path)}


def assign_ids(
    new: Iterable[Doc],
    is_taken: Callable[[str], bool],
    last_path: Callable[[str], str | None] = lambda id: None,
) -> list[Doc]:
    """Return the new docs, each with an unused id: its `metadata.id` if possible, else one from its path.

    If several files claim the same id, the file whose path matches the id gets it, or else the first by path.
    `last_path` returns where history last had the file with an id.
    """
    assigned: dict[str, Doc] = {}

    def rank(doc: Doc) -> tuple[int, str]:
        claim = claimed_id(doc)
        return (0 if claim in (None, layout.id_of(doc.path)) else 1, doc.path)

    for doc in sorted(new, key=rank):
        claim = claimed_id(doc)
        is_copy = claim and cloud_copies.is_copy_of(
            posixpath.basename(doc.path), posixpath.basename(f"{claim}.md")
        )
        preferred = (None if is_copy else claim, layout.id_of(doc.path), doc.path)
        numbered = (f"{doc.path}-{number}" for number in itertools.count(2))
        for id in itertools.chain(preferred, numbered):
            allowed = id and (doc.page is not None or not layout.is_reserved(id))
            if id and allowed and id not in assigned and not is_taken(id) and _may_follow(doc, last_path(id)):
                assigned[id] = structs.replace(doc, id=id)
                break
    return list(assigned.values())


def _may_follow(doc: Doc, earlier: str | None) -> bool:
    """Return whether `doc` may go on with the history of the removed file at `earlier`.

    `todo` and `todo.md` would both have the id `todo`, and to restore one would then remove the other.
    """
    return earlier in (None, doc.path) or "plain" not in (doc.role, layout.role_of(earlier or ""))
