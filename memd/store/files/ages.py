"""Estimating `touched` for a file that memd has not seen before, from its header, git history or mtime."""

import os
import posixpath
import unicodedata
from collections.abc import Iterator
from functools import cache

from msgspec import structs

from memd import git
from memd.store.model.document import Doc, dated, describe

# A pathspec for the whole repository, since the store's folder may itself have been moved.
_MARKDOWN = ":(icase)*.md"


def at_adoption(root: str, docs: list[Doc], now: float) -> list[Doc]:
    """Return the docs dated as by `dated`, also using the time at which each body last changed in git."""
    found: dict[str, Doc] = {}
    if docs and (top := git.top(root)):
        with git.objects(top) as objects:
            found = {doc.path: doc for doc in _from_git(top, root, objects, docs, now)}
    return [found.get(doc.path) or dated(doc, now) for doc in docs]


def _from_git(top: str, root: str, objects: git.Objects, docs: list[Doc], now: float) -> Iterator[Doc]:
    """Yield the docs that git has a history for, each dated by the last change to its body.

    Walks the log from newest to oldest, following renames, until each doc's body differs.
    """

    @cache
    def body_hash_of(blob: str) -> int | None:
        found = objects.read(blob)
        return describe("", "record.md", found.data, 0).body_hash if found else None

    @cache
    def files_in(folder: str) -> dict[str, str]:
        return {_nfc(name): blob for name, blob in objects.files_in(f"HEAD:{folder}").items()}

    # The docs that are not dated yet, by their path at the commit that the walk has reached.
    followed: dict[str, list[Doc]] = {}
    prefix = os.path.relpath(os.path.realpath(root), top)
    for doc in docs:
        path = posixpath.normpath(f"{prefix}/{doc.path}")
        folder, name = posixpath.split(path)
        blob = files_in(folder).get(_nfc(name))
        committed = body_hash_of(blob) if blob else None
        if committed == doc.body_hash:
            followed.setdefault(_nfc(path), []).append(doc)
        elif committed is not None:  # The body has an uncommitted edit, so the mtime counts.
            yield dated(doc, now, doc.touched)
    if not followed:
        return

    with git.log(top, _MARKDOWN) as commits:
        for commit in commits:
            hits = [
                (c, followed_docs)
                for c in commit.changes
                if (followed_docs := followed.pop(_nfc(c.path), None))
            ]
            # A file added with the body of a deleted file was renamed. git's rename detection, which goes by
            # similarity, misses a short note whose header also changed, and takes quadratic time.
            deleted: dict[int | None, str] = {}
            if any(not change.old for change, _ in hits):
                deleted = {body_hash_of(c.old): c.path for c in commit.changes if c.old and not c.new}
            history_ends = bool(hits) and _ends_shallow_clone(objects, commit)
            for change, followed_docs in hits:
                body_hash = followed_docs[0].body_hash
                before = body_hash_of(change.old) if change.old else None
                renamed_from = None if change.old else deleted.get(body_hash)
                if earlier_path := (change.path if before == body_hash else renamed_from):
                    followed.setdefault(_nfc(earlier_path), []).extend(followed_docs)
                elif history_ends or (change.old and before is None):
                    # The body may be older than this commit, so prefer a header date, but not the mtime.
                    yield from (
                        dated(structs.replace(doc, touched=commit.authored), now) for doc in followed_docs
                    )
                else:
                    yield from (dated(doc, now, commit.authored) for doc in followed_docs)
            if not followed:
                return


def _ends_shallow_clone(objects: git.Objects, commit: git.Commit) -> bool:
    """Return whether a shallow clone's history is cut off at this commit. git shows all its files as new."""
    stored = None if commit.has_parent else objects.read(commit.id)
    return stored is not None and b"\nparent " in stored.data.partition(b"\n\n")[0]


def _nfc(path: str) -> str:
    """Normalize a path to NFC, the form in which git records names on macOS whatever is on disk."""
    return unicodedata.normalize("NFC", path)
