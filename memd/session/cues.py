"""Which notes a command or a file calls up in a session's scopes, and listing the cues for `memctl hook`."""

import contextlib
import glob
import os
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from memd import git, paths, protocol, results
from memd.agents import cues as matching
from memd.errors import MemdError
from memd.markdown.text import decode
from memd.session import corrections
from memd.session import scopes as scoping
from memd.session.scopes import Scope
from memd.store import Store
from memd.store.model import cues
from memd.store.model.cues import Cue
from memd.store.model.document import Doc

MAX_DERIVED = 2
_STATED, _DERIVED = "cues-stated", "cues-derived"
_listing = threading.Lock()


class Drawn(NamedTuple):
    scope: Scope
    doc: Doc
    cue: Cue

    def to_json(self, scopes: Sequence[Scope]) -> results.Cue:
        """`scopes` are the session's, whose retractions hold for the sentence."""
        sentence, store = self.cue.sentence, self.scope.store
        if not sentence:
            entry = store.look_up(lambda catalog: catalog.title_and_hook(self.doc))
            sentence = cues.own_sentence(self.doc, entry, _body(store, self.doc))
        return {
            "id": self.doc.id,
            "scope": self.scope.label,
            "stops": self.cue.kind != "derived",
            "sentence": sentence,
            "corrections": corrections.for_text([scope.store for scope in scopes], sentence, self.doc.id),
        }


def _body(store: Store, doc: Doc) -> str:
    return doc.body_in(decode(store.read(doc, store.seq)).text)


def _stated(store: Store) -> list[tuple[Doc, Cue]]:
    docs = store.look_up(lambda catalog: catalog.labelled("kind", "cued"))
    return [(doc, cue) for doc in sorted(docs, key=lambda doc: doc.id) for cue in cues.stated(doc)]


class Derived:
    """A store's derived cues, which `Store.attached` keeps. They are updated when they are needed."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._seq: int | None = None
        self._by_version: dict[object, list[Cue]] = {}
        self._found: list[tuple[Doc, Cue]] = []

    def close(self) -> None:
        self._by_version.clear()

    def current(self) -> list[tuple[Doc, Cue]]:
        store = self._store
        with self._lock:
            if self._seq != store.seq and store.info.settings.recall.cues and not store.generator:
                snapshot, known, self._by_version, self._found = store.snapshot(), self._by_version, {}, []
                for doc in sorted(snapshot.catalog.records(), key=lambda doc: doc.id):
                    key = doc.id, doc.hash, (entry := snapshot.catalog.title_and_hook(doc))
                    if key not in known:
                        known[key] = cues.derived(doc, entry, _body(store, doc) if doc.is_rule else "")
                    self._by_version[key] = known[key]
                    self._found += [(doc, cue) for cue in known[key]]
                self._seq = snapshot.seq
                _list(store, _DERIVED, self._found)
            return self._found


def refresh(scopes: Sequence[Scope]) -> None:
    """List the cues that can now be derived in these scopes."""
    for scope in scopes:
        with contextlib.suppress(MemdError):
            scope.store.attached(Derived).current()


def watch(store: Store) -> None:
    """List a store's stated cues with each commit, so that a new rule holds for the very next command."""
    cued: list[Doc] | None = None

    def update() -> None:
        nonlocal cued
        docs = store.look_up(lambda catalog: catalog.labelled("kind", "cued"))
        if docs != cued:
            cued = docs
            _list(store, _STATED, _stated(store) if store.info.settings.recall.cues else [])

    store.on_commit(update)
    update()


def _list(store: Store, name: str, found: list[tuple[Doc, Cue]]) -> None:
    """Save some of a store's cues, and put all stores' together. If that fails, they only do not apply."""
    file = Path(store.info.derived_dir, name)
    text = "".join(sorted({f"{cue.kind} {cue.text}\n" for _, cue in found})).encode(errors="replace")
    with _listing, contextlib.suppress(OSError):
        is_same = text == (file.read_bytes() if file.exists() else b"")
        if is_same and (not text or os.path.exists(paths.cues_file())):
            return
        file.parent.mkdir(mode=0o700, exist_ok=True)
        paths.write_atomically(str(file), text)
        folder = os.path.relpath(store.info.derived_dir, store.info.state_dir)
        parts = glob.glob(f"{glob.escape(paths.state_dir())}/stores/*/{folder}/cues-*")
        lines = {line for part in parts for line in Path(part).read_bytes().splitlines(keepends=True)}
        paths.write_atomically(paths.cues_file(), b"".join([b"\n", *sorted(lines)]) if lines else b"")


def _applying(scopes: Sequence[Scope], found: Iterable[Drawn]) -> list[Drawn]:
    """Keep one for each note that is current, and neither held nor hidden."""
    kept: dict[tuple[str, str], Drawn] = {}
    for drawn in found:
        scope, doc, _ = drawn
        store, now = scope.store, scope.store.info.clock.now()
        is_free = store.info.settings.recall.cues and not store.offline and not store.is_held(doc)
        if is_free and store.is_current(doc, now) and not scoping.records_hiding(scopes, scope, doc, now):
            kept.setdefault((scope.name, doc.id), drawn)
    return list(kept.values())


def for_command(scopes: Sequence[Scope], command: str, *, derived: bool) -> list[Drawn]:
    """Return the notes whose stated cues match, or else the two whose derived cues match best."""
    commands = matching.commands_in(command)
    found = [
        Drawn(scope, doc, cue)
        for scope in scopes
        for doc, cue in (scope.store.attached(Derived).current() if derived else _stated(scope.store))
        if cue.kind != "path" and any(matching.matches_command(cue.kind, cue.text, each) for each in commands)
    ]
    found.sort(key=lambda drawn: (not drawn.doc.is_rule, -drawn.cue.text.count("\t")))
    return _applying(scopes, found)[: MAX_DERIVED if derived else None]


def for_files(scopes: Sequence[Scope], project: protocol.Project | None, files: Sequence[str]) -> list[Drawn]:
    """Return the notes whose globs match one of these files."""
    spellings = {spelling for file in files for spelling in (os.path.normpath(file), os.path.realpath(file))}
    tops = _top_folders(project, spellings) if project else set()
    inside = [
        os.path.relpath(file, top) for top in tops for file in spellings if Path(file).is_relative_to(top)
    ]
    found = (
        Drawn(scope, doc, cue)
        for scope in scopes
        for doc, cue in _stated(scope.store)
        if cue.kind == "path"
        and any(
            matching.matches_path(cue.text, path) for path in (spellings if cue.text[0] == "/" else inside)
        )
    )
    return _applying(scopes, found)


def _top_folders(project: protocol.Project, files: Iterable[str]) -> set[str]:
    """Return the session's top folder, and each worktree of its repository that has one of the files."""
    around = filter(None, map(git.top, files))
    return {
        project.checkout or project.root,
        *(top for top in around if git.main_checkout(top) == project.root),
    }
