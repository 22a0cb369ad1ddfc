"""Finding lost memory: much of a store, or of one file, that went other than through a memd command.

It is worked out from the journal each time. So a loss ends when the text is back, however it came back.
"""

import posixpath
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from memd import phrases
from memd.markdown import record
from memd.markdown.line import parse_line
from memd.markdown.pointers import stem_of
from memd.markdown.text import decode
from memd.store import Drop, Drops, Store, metadata
from memd.store.draft import Draft
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.upkeep.checkouts import Checkouts

KIND = "lost"

_BURST_SECONDS = 3600.0
"""Writes that follow each other within this time count as one event."""
_FEW_NOTES, _MANY_NOTES = 3, 20
"""A store's loss is at least a few notes that are a third of it, or else many notes."""
_FEW_LINES, _FEW_CHARS = 10, 1000
"""A file's loss is two thirds of its text, and at least this many lines or characters."""
_NAMED = 3


class Lost(NamedTuple):
    """A loss. That of a whole store goes by the path of its index."""

    id: str
    path: str
    drops: list[Drop]
    """Oldest first."""
    message: str

    @property
    def seq(self) -> int:
        return self.drops[-1].seq

    def fix(self, store: str | None) -> str:
        return phrases.command("restore", self.id, "--lost", about=self.id, store=store)

    def dismissal(self, store: str | None) -> str:
        return phrases.command("dismiss", KIND, self.path, about=self.path, store=store)


def find(
    draft: Draft,
    journal: Drops,
    dismissed: Mapping[str, str],
    *,
    unrecorded: Sequence[Drop] = (),
    is_wanted: Callable[[Drop], bool] = lambda _: True,
) -> list[Lost]:
    """Return the losses that history can still make good, and that have a drop that `is_wanted`.

    `dismissed` is the journal's `metadata.DISMISSED`, which has the last commit that each dismissal covers.
    """
    folder = draft.read_cache.folder
    if folder.generator:
        return []  # Its program rewrites it as a matter of course.
    groups: dict[str, list[Drop]] = {}
    for drop in (*journal.since(draft.now - draft.settings.history.keep), *unrecorded):
        role, now = layout.role_of(drop.path), draft.doc(drop.id)
        # A plain file may be a log or a cache, which is cut as a matter of course.
        counts = role in ("record", "index") or (role == "plain" and drop.is_removal)
        is_still_so = (
            not (draft.has(drop.path) or _has_moved(draft, journal, drop)) if drop.is_removal else now
        )
        path = now.path if now else layout.INDEX
        if counts and is_still_so and drop.seq > int(dismissed.get(f"{KIND} {path}", 0)):
            groups.setdefault(path, []).append(drop)
    found = []
    with Checkouts(folder.root) as checkouts:

        def is_by_git(drop: Drop) -> bool:
            data = None if drop.is_removal else _bytes_after(draft, journal, drop)
            return checkouts.brought(drop.path, data, drop.time)

        for path, drops in sorted(groups.items()):
            if (doc := draft.at(path)) and any(map(is_wanted, drops)):
                removals = _removals(journal, [drop for drop in drops if drop.is_removal], is_by_git)
                cuts = (_cut(draft, journal, doc, drop) for drop in drops if not drop.is_removal)
                cut = next((each for each in cuts if each and not is_by_git(each.drops[0])), None)
                found += _joined(doc, [*removals, *filter(None, [cut])])
    return [lost for lost in found if any(map(is_wanted, lost.drops))]


def of_store(store: Store, is_wanted: Callable[[Drop], bool]) -> list[Lost]:
    """Like `find`, for an open store."""
    snapshot = store.snapshot()
    journal, dismissed = snapshot.history().drops(), store.metadata(metadata.DISMISSED)
    return find(snapshot.draft(), journal, dismissed, is_wanted=is_wanted)


def _has_moved(draft: Draft, journal: Drops, drop: Drop) -> bool:
    """Return whether a file of the removed one's name appeared in another folder at about that time."""
    name = posixpath.basename(drop.path)
    namesakes = (draft.at(path) for path in draft.named(stem_of(name)) if posixpath.basename(path) == name)
    created = (journal.created_at(doc.id) or draft.now for doc in namesakes if doc)
    return any(abs(time - drop.time) <= _BURST_SECONDS for time in created)


def _joined(doc: Doc, parts: list[Lost]) -> list[Lost]:
    drops = sorted((drop for part in parts for drop in part.drops), key=lambda drop: drop.seq)
    return [Lost(doc.id, doc.path, drops, "; ".join(part.message for part in parts))] if parts else []


def _removals(journal: Drops, drops: list[Drop], is_by_git: Callable[[Drop], bool]) -> Iterator[Lost]:
    bursts: list[list[Drop]] = []
    for drop in drops:
        if not bursts or abs(drop.time - bursts[-1][-1].time) > _BURST_SECONDS:
            bursts.append([])
        bursts[-1].append(drop)
    for burst in bursts:
        if len(burst) < _FEW_NOTES:
            continue  # So git need not be asked.
        removed = [drop for drop in burst if not is_by_git(drop)]
        if len(removed) < _FEW_NOTES:
            continue
        total = max(journal.records_before(removed[0]), len(removed))
        if 3 * len(removed) >= total or len(removed) >= _MANY_NOTES:
            names = phrases.first_few([drop.path for drop in removed], _NAMED)
            message = (
                f"{len(removed):,} of the store's {total:,} notes were removed {_by(removed[-1])} ({names})"
            )
            yield Lost(layout.INDEX_ID, layout.INDEX, removed, message)


def _cut(draft: Draft, journal: Drops, doc: Doc, drop: Drop) -> Lost | None:
    """Return the loss if this write left little of a file's text, and the text is still gone."""
    old, new = _lines(journal.bytes_at(drop.id, drop.seq - 1)), _lines(_bytes_after(draft, journal, drop))
    if not _is_much(old, new):
        return None
    # Text that moved to another file is not lost. Nor is an entry that was shortened, or went with its note.
    nearby = filter(None, map(draft.doc, journal.written_near(drop, _BURST_SECONDS)))
    moved = {line for other in nearby for line in _lines(draft.read(other))}
    written, listed = (
        set(new),
        {path for line in new for path in _listed_in(draft, line)} if doc.page else set(),
    )

    def is_kept(line: str, listed: Container[str | None]) -> bool:
        paths = _listed_in(draft, line) if doc.page else []
        return line in moved or (bool(paths) and all(path is None or path in listed for path in paths))

    if not _is_much(old, new + [line for line in old if line not in written and is_kept(line, listed)]):
        return None
    # A repair may have put the entries back since, but not the rest.
    now = _lines(draft.read(doc))
    present, listed = (
        set(now),
        {path for line in now for path in _listed_in(draft, line)} if doc.page else set(),
    )
    missing = [line for line in old if line not in present and not is_kept(line, listed)]
    if not (_is_large(missing) if doc.page else _is_much(old, now)):
        return None
    before, after = phrases.count(len(old), "line"), len(new)
    if len(old) - after < _FEW_LINES:
        before, after = phrases.count(_chars(old), "character"), _chars(new)
    return Lost(doc.id, doc.path, [drop], f"{doc.path} was cut from {before} to {after:,} {_by(drop)}")


def _listed_in(draft: Draft, line: str) -> list[str | None]:
    """Return the file of each entry in a line of the index. One that is gone is None."""
    return [slot.pointer.resolve(layout.INDEX, draft) for slot in parse_line(line).slots]


def _bytes_after(draft: Draft, journal: Drops, drop: Drop) -> bytes:
    doc = draft.doc(drop.id)
    return draft.read(doc) if doc and drop.seq > journal.seq else journal.bytes_at(drop.id, drop.seq)


def _lines(data: bytes) -> list[str]:
    return [line for line in map(str.strip, record.body_of(decode(data).text).split("\n")) if line]


def _chars(lines: list[str]) -> int:
    return sum(map(len, lines))


def _is_large(lines: list[str]) -> bool:
    return len(lines) >= _FEW_LINES or _chars(lines) >= _FEW_CHARS


def _is_much(old: list[str], new: list[str]) -> bool:
    is_large = len(old) - len(new) >= _FEW_LINES or _chars(old) - _chars(new) >= _FEW_CHARS
    return is_large and 3 * _chars(new) < _chars(old)


def _by(drop: Drop) -> str:
    return "from outside memd" if drop.actor == "outside" else f"by the session {drop.actor}"
