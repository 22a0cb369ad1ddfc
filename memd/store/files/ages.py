"""When a file that memd has not seen before was last touched."""

import os
import posixpath
import unicodedata
from collections.abc import Iterator
from functools import cache

from msgspec import structs

from memd import git
from memd.markdown.header import parse_date
from memd.store.model.document import Doc, describe

# Not only the store's own folder, since that may have been moved too.
_MARKDOWN = ":(icase)*.md"


def dated(doc: Doc, now: float, changed: float | None = None) -> Doc:
    """`doc` comes with its mtime, which a copy or a checkout resets. So any other date goes first."""
    stated = (parse_date(value) for key in ("confirmed", "modified") if (value := doc.header.get(key)))
    known = filter(None, (*stated, changed))
    return structs.replace(doc, touched=min(now, max(known, default=doc.touched)))


def at_adoption(root: str, docs: list[Doc], now: float) -> list[Doc]:
    """Also asks git when each body last changed."""
    found: dict[str, Doc] = {}
    if docs and (top := git.top(root)):
        with git.objects(top) as objects:
            found = {doc.path: doc for doc in _from_git(top, root, objects, docs, now)}
    return [found.get(doc.path) or dated(doc, now) for doc in docs]


def _from_git(top: str, root: str, objects: git.Objects, docs: list[Doc], now: float) -> Iterator[Doc]:
    """Leaves out those of which git knows nothing."""

    @cache
    def body(blob: str) -> int | None:
        found = objects.read(blob)
        return describe("", "record.md", found.data, 0).body_hash if found else None

    @cache
    def files_in(folder: str) -> dict[str, str]:
        return {_composed(name): blob for name, blob in objects.files_in(f"HEAD:{folder}").items()}

    followed: dict[str, list[Doc]] = {}
    prefix = os.path.relpath(os.path.realpath(root), top)
    for doc in docs:
        path = posixpath.normpath(f"{prefix}/{doc.path}")
        folder, name = posixpath.split(path)
        blob = files_in(folder).get(_composed(name))
        committed = body(blob) if blob else None
        if committed == doc.body_hash:
            followed.setdefault(_composed(path), []).append(doc)
        elif committed is not None:
            yield dated(doc, now, doc.touched)
    if not followed:
        return

    with git.log(top, _MARKDOWN) as commits:
        for commit in commits:
            hits = [(c, met) for c in commit.changes if (met := followed.pop(_composed(c.path), None))]
            # A file that arrives with the body of one that goes was renamed. git's own test, by likeness,
            # misses a short note whose header changed as well, and takes quadratic time.
            gone: dict[int | None, str] = {}
            if any(not change.old for change, _ in hits):
                gone = {body(c.old): c.path for c in commit.changes if c.old and not c.new}
            is_cut = bool(hits) and _ends_shallow_clone(objects, commit)
            for change, met in hits:
                same = met[0].body_hash
                before = body(change.old) if change.old else None
                if earlier := (change.path if before == same else None if change.old else gone.get(same)):
                    followed.setdefault(_composed(earlier), []).extend(met)
                elif is_cut or (change.old and before is None):
                    # The body is at least this old, which is better than an mtime but not than a header.
                    yield from (dated(structs.replace(doc, touched=commit.authored), now) for doc in met)
                else:
                    yield from (dated(doc, now, commit.authored) for doc in met)
            if not followed:
                return


def _ends_shallow_clone(objects: git.Objects, commit: git.Commit) -> bool:
    """There git shows every file as new."""
    stored = None if commit.has_parent else objects.read(commit.id)
    return stored is not None and b"\nparent " in stored.data.partition(b"\n\n")[0]


def _composed(path: str) -> str:
    """On macOS, git records composed names whatever is on disk."""
    return unicodedata.normalize("NFC", path)
