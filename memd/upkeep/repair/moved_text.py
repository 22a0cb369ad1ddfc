"""Keep text that leaves the index: in the record that it is about, a new record, or an overflow page."""

import itertools
import re
from collections.abc import Sequence

from memd import phrases, times
from memd.markdown import entries, record, relink
from memd.markdown.budget import Size, size_of_lines
from memd.markdown.inline import unescape
from memd.markdown.outline import Node, Outline
from memd.markdown.page import Page
from memd.markdown.pointers import stem_of
from memd.markdown.text import printable, with_eol
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.store.plan import adding, budget, record_checks, titles
from memd.store.plan.draft import Draft
from memd.store.plan.ranking import Ranked
from memd.upkeep.snapshot import UpkeepSnapshot

_HEADING = "## From the index"
_MIN_NOTE_LINES = 12
_MAX_NOTE_CHARS = 50_000
"""About what an agent's Read tool returns in one call."""
_NOTES_PER_KIND = 5
"""However much text moves, the two sizes above grow so that it makes about this many records."""
# Where a heading's subject ends: "Deploys (updated in May)", "Deploys — read this first".
_SUBJECT_END = re.compile(r" [—–·-] | \(|（")


def takes_text(doc: Doc) -> bool:
    """Return whether `keep_in_record` can append to this file."""
    is_readable = not doc.problem or doc.problem == doc.header.problem
    return doc.role == "record" and doc.schema <= record.SCHEMA and is_readable


def keep_in_record(draft: Draft, path: str, text: str) -> None:
    """Append index text to its record. The touch time is kept, since the record is no fresher for it."""
    doc = draft.at(path)
    assert doc
    record_checks.check_schema(doc)
    saved = draft.text(doc)
    moved = Page.parse(layout.INDEX, text, "\n")
    own = [found for found in moved.pointers_to(path, draft) if found[1].is_link]
    words = with_eol(relink.unlink_pointers(moved, own).text, "\n").strip()
    if words in record.body_of(saved.text):
        return
    last_heading = saved.text.rpartition("\n#")[2].partition("\n")[0].strip()
    addition = words if last_heading == _HEADING[1:] else f"\n{_HEADING}\n\n{words}"
    draft.write(
        doc.id, path, saved.encode(record.append(saved.text, addition, saved.eol)), touched=doc.touched
    )


def heading_text(heading: Node) -> str:
    """Return a heading as plain text, for a title."""
    return titles.without_links(unescape(heading.title))


def into_notes(outline: Outline, leaving: Sequence[Ranked]) -> list[list[Ranked]]:
    """Divide the prose among `leaving` into the contents of new records, each in page order.

    Neighbours stay together, and rules stay apart from the rest. A section that leaves whole keeps its
    entries.
    """
    by_item = {each.item: each for each in leaving}
    with_prose = {each.item.section for each in leaving if not each.item.entries}
    whole = with_prose - {item.section for item in outline.items if item not in by_item}
    runs: dict[bool, list[list[Ranked]]] = {False: [], True: []}
    previous = None
    for item in outline.items:
        each = by_item.get(item)
        if not each:
            previous = None
        elif not item.entries or (item.section in whole and not each.is_rule):
            if previous != each.is_rule:
                runs[each.is_rule].append([])
            runs[each.is_rule][-1].append(each)
            previous = each.is_rule
    notes = [note for same_kind in runs.values() for note in _packed(outline, same_kind)]
    return sorted(notes, key=lambda note: note[0].item.start)


def size_of(outline: Outline, items: Sequence[Ranked]) -> Size:
    return size_of_lines("".join(outline.text(each.item) for each in items))


def _packed(outline: Outline, runs: list[list[Ranked]]) -> list[list[Ranked]]:
    """Join runs that are too short for a record of their own, and divide those that are too long."""
    total = size_of(outline, [each for run in runs for each in run])
    fewest_lines = max(_MIN_NOTE_LINES, total.lines // _NOTES_PER_KIND)
    most_chars = max(_MAX_NOTE_CHARS, total.chars // _NOTES_PER_KIND)
    notes: list[list[Ranked]] = []
    used, left = Size(0, 0), total.lines
    for run in runs:
        for each in run:
            is_new_run = each is run[0] and min(used.lines, left) >= fewest_lines
            starts_section = not notes or each.item.section is not notes[-1][-1].item.section
            if not notes or is_new_run or used.chars > most_chars * (1 if starts_section else 2):
                notes.append([])
                used = Size(0, 0)
            notes[-1].append(each)
            size = size_of(outline, [each])
            used, left = used.plus(size), left - size.lines
    return notes


def file_away(
    snapshot: UpkeepSnapshot, outline: Outline, leaving: Sequence[Ranked]
) -> tuple[list[str], list[str]]:
    """Put the entries among `leaving` on overflow pages, and the prose in new records.

    Return an entry for each new record, and the steps. The caller takes the items out of the index.
    """
    new_entries, steps = [], []
    for note in into_notes(outline, leaving):
        path, entry = _create_record(snapshot, outline, note)
        new_entries.append(entry)
        steps.append(f"move {phrases.count(size_of(outline, note).lines, 'line')} to {path}")
    if listed := [each.item for each in leaving if each.item.entries]:
        budget.send_to_overflow(snapshot.draft, outline, listed)
        count = sum(len(item.entries) for item in listed)
        steps.append(f"move {phrases.count(count, 'entry')} to overflow")
    return new_entries, steps


def _create_record(snapshot: UpkeepSnapshot, outline: Outline, note: list[Ranked]) -> tuple[str, str]:
    """Create a record that is as old as its newest line. Return its path and its entry."""
    draft, items = snapshot.draft, [each.item for each in note]
    body = with_eol(printable(outline.excerpt(items)), "\n")
    name, title, hook = _describe(outline, items)
    stem = "-".join(re.findall(r"[^\W_]+", name.casefold())[:5])[:40].strip("-") or "notes"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    id = next(name for name in names if _is_free(draft, name))
    path = layout.path_for_new(id, draft.notebook)
    title, hook = titles.fit(path, title, hook, draft.settings.index.max_line_chars)

    index = draft.base.at(layout.INDEX) or draft.index()
    written = snapshot.trail.written_at(body.splitlines()) or index.touched
    keys = {"source": layout.INDEX, "confirmed": times.iso(written)}
    doc = adding.create(draft, id, hook, "feedback" if note[0].is_rule else "project", body, keys, "memd")
    draft.write(id, path, draft.read(doc), touched=written)
    return path, entries.entry_line(path, title, hook)


def _describe(outline: Outline, items: list[Node]) -> tuple[str, str, str]:
    """Return words for a file name, a title and a hook. The hook names the sections, if there are several."""
    paths = [outline.headings(item) for item in items]
    shared = len(list(itertools.takewhile(lambda same: len(set(same)) == 1, zip(*paths, strict=False))))
    sections = dict.fromkeys(path[shared] for path in paths if len(path) > shared)
    subjects = list(dict.fromkeys(filter(None, map(_subject, sections))))
    openings = (outline.text(item).strip(" \t\r\n>*+-|#`") for item in items[:8])
    hook = "; ".join(subjects[:50]) or titles.without_links(unescape("; ".join(filter(None, openings))))
    if shared and (title := heading_text(paths[0][shared - 1])):
        return _subject(paths[0][shared - 1]), titles.shorten(title, 60), hook
    if len(subjects) > 1:
        title = f"{subjects[0]}, and {phrases.count(len(sections) - 1, 'more section')}"
        return f"{subjects[0]} and more", title, "; ".join(subjects[1:50])
    return "more from the index", "More from the index", hook


def _subject(heading: Node) -> str:
    text = re.sub(r"\A[^\w`/.(\[]+", "", heading_text(heading))
    return titles.shorten(_SUBJECT_END.split(text, maxsplit=1)[0], 40)


def _is_free(draft: Draft, id: str) -> bool:
    path = f"{id}.md"
    special = layout.is_reserved(id) or layout.role_of(path) != "record"
    return not (
        special or draft.ids_like(id) or draft.named(stem_of(path)) or draft.read_cache.folder.exists(path)
    )
