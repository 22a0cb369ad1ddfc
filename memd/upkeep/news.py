"""`news`: what was learned, changed and removed in a store, in the notes' own words."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from memd import phrases, results, times
from memd.client import environment
from memd.config.settings import DAY
from memd.markdown import titles
from memd.markdown.header import read_header
from memd.markdown.line import parse_line
from memd.markdown.sanitize import sanitize
from memd.markdown.text import lines_of
from memd.store import Erased, Origin, Store, metadata, origins, provenance, waiting
from memd.store.index import is_link_line
from memd.store.model import layout
from memd.store.model.document import BOOKKEEPING_KEYS, Doc

_FIRST_SECONDS = 7 * DAY
"""How far back the news goes if the owner has never looked."""
_CHARS = 200
_LINES, _LINE_CHARS = 100, 1000


@dataclass
class _Change:
    """The lines that one writer has added to a note or its entry, and removed from them."""

    seq: int
    origin: Origin
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


def of_store(store: Store, since: str | None = None, *, mark_read: bool = False) -> results.StoreNews:
    store.refresh()
    history, now = store.history(), store.info.clock.now()
    after = history.last_before(times.parse_when(since, now)) if since else last_read(store)
    found, first = items(store, after), None
    if found:
        first = history.commit(min(item["seq"] for item in found))["time"]
    if mark_read and not since and after < history.seq:
        store.save_metadata(metadata.NEWS, {"read": history.seq}).result()
    return {"store": store.info.name, "items": found, "since": first}


def last_read(store: Store) -> int:
    read = store.metadata(metadata.NEWS).get("read")
    return store.history().last_before(store.info.clock.now() - _FIRST_SECONDS) if read is None else read


def items(store: Store, after: int) -> list[results.NewsItem]:
    """Return the news of the commits since `after`. What the owner did through memd is none."""
    if store.generator or not store.history().files_written(after):
        return []
    found = list(_Reader(store, after).items())
    found.sort(key=lambda item: (not phrases.is_important(item), -item["seq"], item["id"]))
    return found


class _Reader:
    def __init__(self, store: Store, after: int) -> None:
        snapshot = store.snapshot()
        self._view, self._history, self._after = snapshot.catalog, snapshot.history(), max(after, 1)
        self._origins = self._history.origins()
        self._waiting = {each["id"] for each in waiting.in_store(store)}
        self._is_personal = store.info.audience == "user"
        self._owner = environment.user()
        self._changes: dict[tuple[str, str, str], _Change] = {}
        """By id, actor and person."""
        self._born: dict[str, int] = {}
        """By id, the commit that made each note that is new."""
        self._gone: dict[str, tuple[int, Doc]] = {}
        """By id, the commit that removed each note that is gone, and its last version."""

    def items(self) -> Iterator[results.NewsItem]:
        ids = {*map(origins.shared_id, self._history.files_written(self._after))}
        for id in sorted(
            ids, key=layout.is_reserved
        ):  # The pages come last, when the notes' fates are known.
            self._read(id)
        for (id, *_), change in self._changes.items():
            if (id in self._waiting or not self._is_inherited(change)) and (item := self._item(id, change)):
                yield item

    def _is_inherited(self, change: _Change) -> bool:
        """Return whether this is what a new store got by its first pull, which is like an adoption."""
        is_first_pull = change.origin.source == "sync" and change.seq == 2
        return is_first_pull and not self._history.last_before(change.origin.time)

    def _read(self, id: str) -> None:
        """Note the net change of a file: what has come and gone again in this time is no news."""
        if not (steps := list(self._origins.steps(id, self._after))):
            return
        start, end, carried = steps[0].before, steps[-1].after, self._origins.carried(id)
        is_note = not layout.is_reserved(id)
        if is_note and not start and end and not steps[0].is_first:
            self._born[id] = steps[0].seq
        if is_note and not self._view.doc(id):
            with contextlib.suppress(Erased):
                if start and (last := self._history.at(steps[-1].seq - 1).doc(id)):
                    self._gone[id] = steps[-1].seq, last
        unsaid = (
            self._header_lines(id, self._after) | self._header_lines(id, self._history.seq)
            if is_note
            else set()
        )
        for step in steps:
            origin = step.origin
            is_owners = (origin.source, origin.actor) == ("client", self._owner)
            if step.is_first or origin.source in ("upkeep", "merge") or origin.actor == "memd" or is_owners:
                continue
            added = _only_in(step.after, step.before, still=end, never=start)
            removed = _only_in(step.before, step.after, still=start, never=end)
            # The lines that a pull removes go to whoever pushed its first new line.
            pushers = [carried[key] for key in added if key in carried] if origin.source == "sync" else []
            for key, line in {**removed, **added}.items():
                if key not in unsaid and not is_link_line(line):
                    writer = (
                        carried.get(key, pushers[0]) if pushers and key in added else [*pushers, origin][0]
                    )
                    name = (id if is_note else self._listed_in(line), writer.actor, writer.person)
                    change = self._changes.setdefault(name, _Change(step.seq, writer))
                    change.seq = min(change.seq, step.seq)
                    (change.added if key in added else change.removed).append(line)

    def _header_lines(self, id: str, seq: int) -> set[int]:
        """Return the keys of the header's lines that say nothing of their own."""
        text = self._history.kept_text(id, seq)
        lines = lines_of(text[: read_header(text).end])
        unsaid = (*BOOKKEEPING_KEYS, "---", "metadata")
        return {origins.key_of(line) for line in lines if line.partition(":")[0].strip().casefold() in unsaid}

    def _listed_in(self, line: str) -> str:
        """Return the id of the note whose entry a line of a page is, or else the index's."""
        for slot in parse_line(line).slots[:1]:
            if doc := self._view.at(slot.pointer.resolve(layout.INDEX, self._view) or ""):
                return doc.id
            for id, (_, last) in self._gone.items():
                if set(last.stems) & set(slot.pointer.stems):
                    return id
        return layout.INDEX_ID

    def _item(self, id: str, change: _Change) -> results.NewsItem | None:
        doc = self._gone[id][1] if id in self._gone else self._view.doc(id)
        if not doc or doc.role not in ("record", "index"):
            return None
        kind: Literal["learned", "changed", "removed"]
        added, removed = (list(dict.fromkeys(map(_words, lines))) for lines in (change.added, change.removed))
        was, more = "", 0
        if id in self._gone:
            kind, text = "removed", doc.default_title_and_hook[1] or _gist(doc, change.removed)
        elif self._born.get(id) == change.seq:
            hook = (self._view.title_and_hook(doc) or doc.default_title_and_hook)[1]
            kind, text = "learned", hook or _gist(doc, change.added)
        elif added:
            kind, text, was = "changed" if removed else "learned", added[0], "".join(removed[:1])
            more = len(added) - 1 + len(removed[1:])
        else:
            kind, text, more = "removed", removed[0], len(removed) - 1
        return {
            "id": id,
            "kind": kind,
            "text": titles.shorten(sanitize(text), _CHARS),
            "was": titles.shorten(was, _CHARS),
            "more": more,
            "lines": [
                titles.shorten(line, _LINE_CHARS)
                for line in (*(f"+ {line}" for line in added), *(f"- {line}" for line in removed))
            ][:_LINES],
            "is_rule": doc.is_rule or (doc.role == "index" and self._is_personal),
            "is_waiting": id in self._waiting,
            "origin": provenance.described(self._origins, change.origin),
            "seq": change.seq,
        }


def _only_in(
    lines: Mapping[int, str], other: Mapping[int, str], *, still: Mapping[int, str], never: Mapping[int, str]
) -> dict[int, str]:
    """Return the lines that `other` lacks, if they are in `still` too, and not in `never`."""
    return {
        key: line for key, line in lines.items() if key not in other and key in still and key not in never
    }


def _words(line: str) -> str:
    return titles.plain(titles.without_links(sanitize(line))).lstrip("-*+# ") or line.strip()


def _gist(doc: Doc, lines: list[str]) -> str:
    """Return the first of a note's lines that is neither a key of its header nor a heading."""
    said = (line for line in lines if line.partition(":")[0].strip().casefold() not in doc.header.values)
    return _words(min(said, key=lambda line: line.startswith("#"), default=doc.id))
