"""Decides which of a note's citations are broken. What cannot be checked is unknown, never broken."""

import contextlib
import os
import posixpath
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memd import git, paths, phrases
from memd.markdown.sanitize import sanitize
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.upkeep.citations.history import Fate, History, Unknown

KIND = "stale_citation"
SECONDS = 10.0
"""The deadline for checking a store."""
_SHOWN = 3


class Broken(NamedTuple):
    """A cited path that is gone."""

    cited: str
    """As the note spells it."""
    fate: Fate

    def __str__(self) -> str:
        commit, new_path = self.fate.commit[:7], self.fate.new_path
        went = "deleted" if self.fate.is_certain else "deleted or renamed"
        return f"`{self.cited}`, {f'renamed to `{new_path}`' if new_path else went} in {commit}"


def describe(broken: Sequence[Broken]) -> str:
    """Return one line, such as "cites `a/b.py`, renamed to `c/b.py` in 1a2b3c4"."""
    listed = "; ".join(map(str, broken[:_SHOWN]))
    more = f"; and {phrases.count(len(broken) - _SHOWN, 'more path')}" if len(broken) > _SHOWN else ""
    return " ".join(sanitize(f"cites {listed}{more}").split())


def find_broken(
    checkout: str, head: str, root: str, notes: Sequence[tuple[Doc, Mapping[str, float]]], deadline: float
) -> dict[str, list[Broken]]:
    """Return the broken citations by id. Each note comes with the paths that it cites, and since when."""
    history = History(
        checkout, head, min((since for _, cited in notes for since in cited.values()), default=0), deadline
    )
    found: dict[str, dict[str, Broken]] = {}
    with contextlib.suppress(Unknown):
        for doc, citations in notes:
            for cited, since in citations.items():
                name = _name_of(cited, os.path.dirname(os.path.join(root, doc.path)), checkout)
                if not name or history.has(name) or _is_a_note(name, root):
                    continue
                deleted = history.deleted_since(name, since)
                if deleted and all(_is_gone_code(history, name, path, root) for path in deleted):
                    broken = Broken(cited, _fate(history, name, deleted[0]))
                    found.setdefault(doc.id, {}).setdefault(deleted[0], broken)
    return _without_ignored(checkout, found)


def _name_of(cited: str, note_folder: str, checkout: str) -> str | None:
    """Return the name by which `History` knows a cited path, or None if the path is outside the project."""
    path = cited.replace("\\", "/").removeprefix("@")
    if path.startswith("~/"):
        path = os.path.join(os.path.realpath(paths.home()), path[2:])
    elif path.startswith("../"):
        path = os.path.join(note_folder, path)
    slash = "/" * path.endswith("/")
    if not path.startswith("/"):
        return posixpath.normpath(path) + slash
    # Symlinks are not resolved: a note may name a dead mount, or a folder that macOS asks the user about.
    inside = os.path.relpath(path, checkout)
    return None if inside.partition("/")[0] in (".", "..") else f"/{inside}{slash}"


def _is_a_note(name: str, root: str) -> bool:
    return layout.is_markdown(name) and os.path.exists(os.path.join(root, name.lstrip("/")))


def _below(name: str, path: str) -> str:
    """Return the part of `path` that is inside the folder `name`, or "" if `name` is the file itself."""
    return f"/{path}".partition(f"/{name.strip('/')}/")[2]


def _is_gone_code(history: History, name: str, path: str, root: str) -> bool:
    """Return False for a deleted note, and for what is on disk or has become a folder or a submodule."""
    on_disk = os.path.join(history.checkout, path)
    return not (
        (layout.is_markdown(path) and on_disk.startswith(f"{root}/"))
        or os.path.lexists(on_disk.removesuffix(_below(name, path)))
        or history.has(f"/{posixpath.splitext(path)[0]}/")
        or history.is_in_submodule(path)
    )


def _fate(history: History, name: str, path: str) -> Fate:
    """Return what became of `name`. If that is a folder, `path` is the last of its files to go."""
    fate, below = history.fate(path), _below(name, path)
    if not below or not fate.new_path:
        return fate
    if fate.new_path.endswith(f"/{below}"):
        return fate._replace(new_path=fate.new_path.removesuffix(below))
    return fate._replace(new_path=None, is_certain=False)


def _without_ignored(checkout: str, found: Mapping[str, Mapping[str, Broken]]) -> dict[str, list[Broken]]:
    """Leave out the paths that git now ignores. Such a file is made anew in each checkout."""
    gone = {path for broken in found.values() for path in broken}
    ignored = git.ignored(checkout, gone) if gone else None
    if ignored is None:
        return {}
    kept = {id: [broken[path] for path in broken if path not in ignored] for id, broken in found.items()}
    return {id: broken for id, broken in kept.items() if broken}
