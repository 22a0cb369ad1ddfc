"""`sweep`: retire superseded and expired records, fix dead links, and give orphans an entry."""

import contextlib
import re
from collections.abc import Collection, Iterable

from memd.errors import MemdError
from memd.limits import MARK, TARGET
from memd.markdown import credentials, relink
from memd.markdown.budget import size_of_lines
from memd.markdown.header import ANY_TYPE
from memd.markdown.page import Page
from memd.markdown.pointers import Pointer, stem_of
from memd.store import Loss, Trail
from memd.store.checks import dead_links
from memd.store.draft import Draft, Stale
from memd.store.index import (
    LINK_SIZE,
    Index,
    Reach,
    add_to_overflow,
    entry_for,
    insert_unasked,
    is_linked,
    link_overflow,
    share,
)
from memd.store.model import layout, validity
from memd.store.model.document import Doc
from memd.store.plan import relocation
from memd.upkeep.snapshot import UpkeepSnapshot

_TYPE_PREFIX = re.compile(f"{ANY_TYPE}-")
_MAX_ROUNDS = 20


def plan(snapshot: UpkeepSnapshot, skip_ids: Collection[str] = ()) -> list[str]:
    """Plan a sweep, and return its steps. `skip_ids` are the orphans to leave alone."""
    return _repair(snapshot, skip_ids, retire=True)


def fix_pointers(snapshot: UpkeepSnapshot) -> list[str]:
    """Plan a sweep that retires nothing, and return its steps. It deletes no note and changes no header."""
    return _repair(snapshot, (), retire=False)


def _repair(snapshot: UpkeepSnapshot, skip_ids: Collection[str], *, retire: bool) -> list[str]:
    draft, trail = snapshot.draft, snapshot.trail
    steps = relink_overflow(draft)
    # Repeat, because indexing a sub-index exposes its own dead links and orphans.
    for _ in range(_MAX_ROUNDS):
        found = snapshot.trace()
        orphans = [
            d for d in found.orphans if d.id not in skip_ids and not snapshot.is_dismissed("orphan", d.path)
        ]
        done = (
            _fix_links(snapshot, trail, found)
            or (retire and _retire(snapshot))
            or reindex(snapshot, trail, orphans)
        )
        if not done:
            break
        steps += done
    with contextlib.suppress(Stale):  # A warning is no reason to wait for another file's writer.
        draft.warnings += dead_links(draft)
    return steps


def relink_overflow(draft: Draft) -> list[str]:
    before = dict(draft.changes)
    link_overflow(draft)
    changed = any(before.get(id) is not new for id, _, new in draft.differences())
    return ["fix the links to the overflow pages"] if changed else []


def _retire(snapshot: UpkeepSnapshot) -> list[str]:
    draft = snapshot.draft
    successors = {doc.id: new.id for doc in draft.records() if (new := validity.successor(draft, doc))}
    # A record in a `superseded_by` cycle has no real replacement, so it stays.
    circular = _in_cycles(successors)

    def is_over(doc: Doc) -> bool:
        end = validity.ends(doc)
        ended = doc.id in successors if end is None else end <= draft.now
        return ended and doc.id not in circular and not snapshot.is_dismissed("superseded", doc.path)

    over = sorted(filter(is_over, draft.records()), key=lambda doc: doc.path)
    try:
        trial = draft.child()
        relocation.remove_records(trial, over)
        draft.apply_unchecked(trial.changes)
    except MemdError:  # One at a time is far slower, but finds the records that are in the way.
        for doc in over:
            with draft.try_step(doc.path) as trial:
                relocation.remove_records(trial, [trial.doc(doc.id) or doc])
    return [
        f"move {doc.path} to history: it {'is superseded' if doc.id in successors else 'has expired'}"
        for doc in over
        if not draft.doc(doc.id)
    ]


def _in_cycles(successors: dict[str, str]) -> set[str]:
    """Return the ids that are their own successor, at any remove."""
    seen, circular = set[str](), set[str]()
    for id in successors:
        chain = []
        while id in successors and id not in seen:
            seen.add(id)
            chain.append(id)
            id = successors[id]
        if id in chain:
            circular.update(chain[chain.index(id) :])
    return circular


def _fix_links(snapshot: UpkeepSnapshot, trail: Trail, found: Reach) -> list[str]:
    draft, steps = snapshot.draft, []
    aliases = _aliases(found.orphans) if found.dangling else {}
    by_page: dict[str, list[tuple[int, Pointer, str, str | None]]] = {}
    for missing in snapshot.with_progress("fixing links", sorted(found.dangling)):
        if snapshot.is_dismissed("dangling", missing):
            continue
        was = trail.last_at(missing)
        moved = draft.doc(was.id) if was else _find_renamed(draft, missing, aliases)
        for path, line, pointer in found.dangling[missing]:
            by_page.setdefault(path, []).append((line, pointer, missing, moved.path if moved else None))
        if moved:
            steps.append(f"change the link from {missing} to {moved.path}")
        elif was and not layout.is_reserved(was.id):
            offer = snapshot.command("restore", was.id, "--seq", was.seq)
            steps.append(f"unlink {missing}, and keep the line's words; to have the file back: {offer}")
        else:
            steps.append(f"unlink {missing}, and keep the line's words")
    written, former = False, snapshot.former_files()
    for path, dead in by_page.items():
        page = relink.fix_dead(found.pages[path], dead, draft, former)
        if page.text != found.pages[path].text and (page_doc := draft.at(path)):
            with draft.try_step(path) as trial:
                trial.write_page(page_doc, page)
                written = True
    return steps if written else []


def _strip_type_prefix(stem: str) -> str:
    return stem[prefix.end() :] if (prefix := _TYPE_PREFIX.match(stem)) else stem


def _aliases(orphans: Iterable[Doc]) -> dict[str, set[str]]:
    """Map each file stem that an orphan may once have had to the paths of those orphans."""
    aliases: dict[str, set[str]] = {}
    for doc in orphans:
        for name in filter(None, (doc.path, doc.id, doc.header.get("name"))):
            aliases.setdefault(_strip_type_prefix(stem_of(name)), set()).add(doc.path)
    return aliases


def _find_renamed(draft: Draft, missing: str, aliases: dict[str, set[str]]) -> Doc | None:
    """Return the record that a missing file was renamed to, if there is exactly one candidate."""
    if doc := draft.doc(layout.id_of(missing)):
        return doc
    stem = stem_of(missing)
    paths = draft.named(stem) or aliases.get(_strip_type_prefix(stem), ())
    return draft.at(next(iter(paths))) if len(paths) == 1 else None


def reindex(snapshot: UpkeepSnapshot, trail: Trail, orphans: list[Doc]) -> list[str]:
    """Give each orphan an entry, and return the steps.

    The entry goes to an overflow page if the index is fairly full or has dropped it twice, so that the sweep
    never fights the agent's own trimming. A rule may fill the index up to the mark.
    """
    draft, steps, overflow_entries = snapshot.draft, [], []
    index = Index.of(draft)
    used = index.size
    # The line that links an overflow page must not push text out of an index that loads whole.
    can_link = is_linked(index.page) or not index.loads_whole or used.plus(LINK_SIZE).fits(index.room(100))
    ordered = sorted(orphans, key=lambda doc: (not doc.is_rule, -draft.usage_score(doc)))
    losses = trail.losses(ordered)
    for doc in snapshot.with_progress("indexing", ordered):
        dropped = [loss for loss in losses[doc.id] if loss.entry]
        percent = MARK if doc.is_rule else TARGET
        room = share(draft.settings.index, percent)
        try:
            text = _previous_entry(draft, doc, dropped) or entry_for(draft, doc) + "\n"
            if used.plus(size_of_lines(text)).fits(room) and len(dropped) < 2:
                insert_unasked(draft, doc, text)
                used = Index.of(draft).size
                steps.append(f"index {doc.path}")
            elif not can_link:
                full = f"the index has no room for one more line, which `{snapshot.command('tidy')}` makes"
                draft.warnings.append(f"{doc.path} is left alone: {full}")
            else:
                snapshot.draft.text(draft.index()).encode(text)
                overflow_entries.append(text)
                steps.append(f"index {doc.path} on an overflow page")
        except MemdError as error:
            draft.warnings.append(f"{doc.path} is left alone: {error.message}")
    add_to_overflow(draft, overflow_entries)
    link_overflow(draft)
    return steps


def _previous_entry(draft: Draft, doc: Doc, dropped: list[Loss]) -> str | None:
    """Return a record's last entry, unless the file has moved or the entry holds a credential."""
    text = dropped[0].entry if dropped else None
    usable = (
        text
        and Page.parse(layout.INDEX, text, "\n").entry(doc.path, draft)
        and not any(credentials.find(text))
    )
    return text if usable else None
