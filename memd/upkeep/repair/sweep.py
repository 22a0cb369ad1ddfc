"""`sweep`: retire what is superseded or expired, mend links to nothing, and give orphans an entry."""

import re
from collections.abc import Collection, Iterable

from memd.errors import MemdError
from memd.markdown import credentials, entries
from memd.markdown.budget import Size, units
from memd.markdown.page import Page
from memd.markdown.pointers import stem_of
from memd.store import Loss, Trail
from memd.store.model import layout, validity
from memd.store.model.document import Doc
from memd.store.plan import budget, indexing, overflow, titles
from memd.store.plan.draft import Draft
from memd.upkeep import reachability
from memd.upkeep.snapshot import UpkeepSnapshot

_TYPE_PREFIX = re.compile(r"(?:user|feedback|project|reference)-")
_ROUNDS = 20


def plan(snapshot: UpkeepSnapshot, spared: Collection[str] = ()) -> list[str]:
    """`spared` are the ids of orphans to leave alone."""
    draft, trail = snapshot.draft, snapshot.trail
    steps = relink_overflow(draft)
    # A second-tier index that gets an entry brings its own dead links into reach, and so on.
    for _ in range(_ROUNDS):
        found = reachability.trace(draft, draft.read, draft.read_cache.folder)
        orphans = [
            d for d in found.orphans if d.id not in spared and not snapshot.is_dismissed("orphan", d.path)
        ]
        done = _mend_links(snapshot, trail, found) or _retire(snapshot) or reindex(snapshot, trail, orphans)
        if not done:
            break
        steps += done
    return steps


def relink_overflow(draft: Draft) -> list[str]:
    before = dict(draft.changes)
    overflow.link(draft)
    changed = any(before.get(id) is not new for id, _, new in draft.differences())
    return ["mend the links to the overflow pages"] if changed else []


def _retire(snapshot: UpkeepSnapshot) -> list[str]:
    draft, steps = snapshot.draft, []
    for doc in sorted(draft.records(), key=lambda doc: doc.path):
        end = validity.ends(doc)
        over = not validity.is_current(doc, draft.now) and (end is None or end <= draft.now)
        # A record that names itself, or its own predecessor, has nothing that takes its place.
        if over and not _is_circular(draft, doc) and not snapshot.is_dismissed("superseded", doc.path):
            why = "is superseded" if doc.header.get("superseded_by") else "has expired"
            with draft.trying(doc.path) as trial:
                indexing.remove_record(trial, trial.doc(doc.id) or doc)
                steps.append(f"move {doc.path} to history: it {why}")
    return steps


def _is_circular(draft: Draft, doc: Doc) -> bool:
    seen: set[str] = set()
    link: Doc | None = doc
    while link and link.id not in seen:
        seen.add(link.id)
        name = link.header.get("superseded_by") or ""
        link = draft.doc(layout.id_of(name) if layout.is_markdown(name) else name)
    return link is not None and link.id == doc.id


def _mend_links(snapshot: UpkeepSnapshot, trail: Trail, found: reachability.Reach) -> list[str]:
    draft, steps, fates = snapshot.draft, [], dict[str, str | None]()
    aliases = _aliases(found.orphans) if found.dangling else {}
    for missing in snapshot.with_progress("mending links", list(found.dangling)):
        if snapshot.is_dismissed("dangling", missing):
            continue
        was = trail.last_at(missing)
        moved = draft.doc(was.id) if was else _namesake(draft, missing, aliases)
        fates[missing] = moved.path if moved else None
        if moved:
            steps.append(f"aim the link to {missing} at {moved.path}")
        elif was and not layout.is_reserved(was.id):
            offer = snapshot.command("restore", was.id, "--seq", was.seq)
            steps.append(f"unlink {missing}, and keep the line's words; to have the file back: {offer}")
        else:
            steps.append(f"unlink {missing}, and keep the line's words")
    written = False
    for path in dict.fromkeys(path for missing in fates for path in found.dangling[missing]):
        page = entries.fix_links(found.pages[path], fates, draft)
        if page is not found.pages[path] and (page_doc := draft.at(path)):
            with draft.trying(path) as trial:
                trial.write_page(page_doc, page)
                written = True
    return steps if written else []


def _untyped(stem: str) -> str:
    return stem[prefix.end() :] if (prefix := _TYPE_PREFIX.match(stem)) else stem


def _aliases(orphans: Iterable[Doc]) -> dict[str, set[str]]:
    """By each stem that it may once have had, the paths of the orphans."""
    aliases: dict[str, set[str]] = {}
    for doc in orphans:
        for name in filter(None, (doc.path, doc.id, doc.header.get("name"))):
            aliases.setdefault(_untyped(stem_of(name)), set()).add(doc.path)
    return aliases


def _namesake(draft: Draft, missing: str, aliases: dict[str, set[str]]) -> Doc | None:
    """The record that a missing file has become, if only one can be."""
    if doc := draft.doc(layout.id_of(missing)):
        return doc
    stem = stem_of(missing)
    paths = draft.named(stem) or aliases.get(_untyped(stem), ())
    return draft.at(next(iter(paths))) if len(paths) == 1 else None


def reindex(snapshot: UpkeepSnapshot, trail: Trail, orphans: list[Doc]) -> list[str]:
    """Into overflow if the index is fairly full or has dropped it before, so as never to fight a trim."""
    draft, steps, spilled = snapshot.draft, [], []
    room = overflow.share(draft.settings.index, budget.TIDY)
    for doc in snapshot.with_progress(
        "indexing", sorted(orphans, key=lambda doc: (not doc.is_rule, -draft.usage_score(doc)))
    ):
        dropped = [loss for loss in trail.losses(doc) if loss.entry]
        try:
            text = _as_it_was(draft, doc, dropped) or titles.entry_for(draft, doc) + "\n"
            used = budget.size(draft)
            fits = overflow.fits(Size(used.lines + text.count("\n"), used.chars + units(text)), room)
            if fits and len(dropped) < 2:
                indexing.insert(draft, doc, text)
                steps.append(f"index {doc.path}")
            else:
                snapshot.text(draft.index()).encode(text)
                spilled.append(text)
                steps.append(f"index {doc.path} on an overflow page")
        except MemdError as refusal:
            draft.warnings.append(f"{doc.path} is left alone: {refusal.message}")
    overflow.add(draft, spilled)
    overflow.link(draft)
    return steps


def _as_it_was(draft: Draft, doc: Doc, dropped: list[Loss]) -> str | None:
    """Its last entry, unless the file has moved since, or the entry was dropped for what it gave away."""
    text = dropped[0].entry if dropped else None
    usable = (
        text
        and Page.parse(layout.INDEX, text, "\n").entry(doc.path, draft)
        and not any(credentials.find(text))
    )
    return text if usable else None
