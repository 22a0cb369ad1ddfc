"""`compact`: shorten the index by moving text into files that are read on demand. No text is lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from msgspec import structs

from memd import phrases
from memd.markdown import entries
from memd.markdown.budget import units
from memd.markdown.page import Entry, Page
from memd.store import Trail
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.store.plan import budget, overflow, titles
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import page_of
from memd.upkeep import reachability
from memd.upkeep.repair import compact_overflow, compact_prose, sweep
from memd.upkeep.repair.compact_prose import keep_in_record
from memd.upkeep.snapshot import UpkeepSnapshot

# Each merge into a hook parses the page again. Above this many, the text goes into the records.
_MERGED_SINGLY = 50


def plan(snapshot: UpkeepSnapshot) -> list[str]:
    draft = snapshot.draft
    room = overflow.share(draft.settings.index, budget.COMPACT_TARGET)
    folder = draft.read_cache.folder
    orphans = {doc.id for doc in reachability.trace(draft, draft.read, folder).orphans}

    steps = _merge_duplicates(draft) + _shorten_entries(snapshot) + compact_prose.move_blocks(draft, room)
    if not overflow.fits(budget.size(draft), room):
        steps += _move_details(draft)
    compact_overflow.move_entries(draft, room)
    steps += compact_prose.move_rest(draft, room)
    # Moved text may have held the only pointer to a record.
    lost = [doc for doc in reachability.trace(draft, draft.read, folder).orphans if doc.id not in orphans]
    steps += sweep.reindex(snapshot, Trail(), lost)
    compact_overflow.move_entries(draft, room)

    if count := len(draft.overflowed):
        steps.append(f"move the {phrases.count(count, 'coldest entry')} to overflow")
    if not overflow.fits(budget.size(draft), room):
        draft.warnings.append(
            f"the index stays above {budget.COMPACT_TARGET}% of its budget: nothing else can move"
        )
    return steps


def duplicates(draft: Draft) -> dict[tuple[str, str], list[tuple[Doc, Entry]]]:
    """Return the duplicate entries and their pages, grouped by target file and anchor."""
    found: dict[tuple[str, str], list[tuple[Doc, Entry]]] = {}
    for page_doc in draft.pages():
        for entry in page_of(page_doc).entries(draft):
            if entry.target:
                found.setdefault((entry.target, entry.anchor), []).append((page_doc, entry))
    return {key: group for key, group in found.items() if len(group) > 1}


def _entries_of(draft: Draft, path: str, anchor: str) -> list[tuple[Doc, Entry]]:
    pairs = (
        (page_doc, entry)
        for page_doc in draft.pages()
        for entry in page_of(page_doc).entries_for(path, draft)
    )
    return [(page_doc, entry) for page_doc, entry in pairs if entry.anchor == anchor]


def _merge_duplicates(draft: Draft) -> list[str]:
    steps = []
    if sum(len(group) - 1 for group in duplicates(draft).values()) > _MERGED_SINGLY:
        steps = _move_details(draft) + _merge_at_once(draft)
    for path, anchor in duplicates(draft):
        with draft.try_step(path) as trial:
            while len(group := _entries_of(trial, path, anchor)) > 1:
                _merge(trial, group[0], group[1])
            steps.append(f"merge the entries of {path}")
    return steps


@contextmanager
def _trying_page(draft: Draft, path: str) -> Iterator[Draft]:
    """Like `Draft.try_step`, but keep the warnings of the nested steps."""
    with draft.try_step(path) as trial:
        trial.warnings = draft.warnings
        yield trial


def _details(page: Page, entry: Entry) -> str:
    """Return the text indented under an entry, or "" if it contains entries."""
    below = page.lines[entry.end_line : page.children_end(entry)]
    return "" if any(line.slots for line in below) else "".join(line.text for line in below)


def _merge_at_once(draft: Draft) -> list[str]:
    extras: dict[str, dict[str, list[Entry]]] = {}
    for (path, _), group in duplicates(draft).items():
        for page_doc, entry in group[1:]:
            if not _details(page_of(page_doc), entry):
                extras.setdefault(page_doc.path, {}).setdefault(path, []).append(entry)
    merged: list[str] = []
    for page_doc in [page_doc for page_doc in draft.pages() if page_doc.path in extras]:
        with _trying_page(draft, page_doc.path) as trial:
            texts = {path: [entry.text for entry in group] for path, group in extras[page_doc.path].items()}
            kept = _keep_all(trial, texts)
            taken = [entry for path in kept for entry in extras[page_doc.path][path]]
            trial.write_page(page_doc, entries.take_entries(page_of(page_doc), taken))
            merged += kept
    return [f"merge the entries of {path}" for path in dict.fromkeys(merged)]


def _keep_all(draft: Draft, texts: dict[str, list[str]]) -> list[str]:
    """Append texts to each record in one write, and return the paths that succeeded."""
    kept = []
    for path, parts in texts.items():
        with draft.try_step(path) as trial:
            keep_in_record(trial, path, "".join(dict.fromkeys(parts)))
            kept.append(path)
    return kept


def _merge(draft: Draft, kept: tuple[Doc, Entry], extra: tuple[Doc, Entry]) -> None:
    """Merge a duplicate entry's text into the first entry's hook if it fits, else into the record."""
    (page_doc, first), (other, second) = kept, extra
    assert first.target
    page = page_of(other)
    said = f"{first.title} {first.hook}".casefold()
    new = ": ".join(words for words in (second.title, second.hook) if words.casefold() not in said)
    hook = "; ".join(filter(None, (first.hook, new)))
    line = entries.entry_line(first.target, titles.plain(first.title), titles.plain(hook))
    simple = not (second.links or page.lines[second.line].is_row) and titles.plain(hook) == hook
    in_hook = simple and units(line) <= draft.settings.index.max_line_chars
    details = _details(page, second)
    if details or not in_hook:
        keep_in_record(draft, first.target, second.text + details)
    if details:
        page = entries.replace_lines(page, (second.end_line, page.children_end(second), []))
    draft.write_page(other, entries.take_entries(page, [second]))
    if in_hook and new:
        page_doc, first = _entries_of(draft, first.target, first.anchor)[0]
        draft.write_page(page_doc, entries.edit_entry(page_of(page_doc), first, hook=hook))


def _shorten_entries(snapshot: UpkeepSnapshot) -> list[str]:
    draft, limit = snapshot.draft, snapshot.draft.settings.index.max_line_chars
    page, room = page_of(draft.index()), overflow.share(draft.settings.index, budget.COMPACT_TARGET)
    crowded = not overflow.fits(budget.size(draft), room)

    def is_long(entry: Entry) -> bool:
        wrapped_well = all(units(line) <= limit for line in entry.text.split("\n"))
        return units(entry.text) > limit + 1 and (crowded or not wrapped_well) and _is_record(draft, entry)

    long = [entry for entry in page.entries(draft) if is_long(entry)]
    edits, count = [], 0
    with _trying_page(draft, layout.INDEX) as trial:
        for start, same in groupby(snapshot.with_progress("shortening", long), key=lambda entry: entry.line):
            # Each line is edited as a page of its own, so that the index is parsed once, not once an entry.
            stop = page.wrapped_end(start, len(page.lines[start].slots) - 1)
            whole = part = Page.parse(page.path, "".join(x.text for x in page.lines[start:stop]), page.eol)
            for entry in same:
                if entry.target and (shorter := _shortened(trial, part, entry, limit)):
                    with trial.try_step(entry.target) as attempt:
                        keep_in_record(attempt, entry.target, entry.text)
                        part, count = shorter, count + 1
            if part is not whole:
                edits.append((start, stop, [line.text.rstrip("\r\n") for line in part.lines]))
        if edits:
            trial.write_page(trial.index(), entries.replace_lines(page, *edits))
            return [f"shorten {phrases.count(count, 'long entry')}, keeping the full text in the record"]
    return []


def _shortened(draft: Draft, part: Page, old: Entry, limit: int) -> Page | None:
    """Return `part` with the entry shortened.

    Return None if the entry gets no shorter, or parses differently without the surrounding lines.
    """
    assert old.target
    path, room = old.target, limit

    def find(page: Page) -> Entry | None:
        return next((each for each in page.entries_for(path, draft) if each.anchor == old.anchor), None)

    entry = find(part)
    if not entry or (entry.title, entry.hook) != (old.title, old.hook):
        return None
    # Drop the hook's links, which are long. `plan` re-indexes any record that this orphans.
    bare, shorter, length = structs.replace(entry, links=()), part, units(entry.text)
    while room > 20:
        title, hook = titles.fit(path, titles.plain(entry.title), titles.without_links(entry.hook), room)
        shorter = entries.edit_entry(part, bare, title=title, hook=hook)
        length = units((find(shorter) or entry).text)
        if (over := length - 1 - limit) <= 0:
            break
        room -= over
    return shorter if length < units(entry.text) else None


def _move_details(draft: Draft) -> list[str]:
    """Move the items indented under each entry into its record, so that the entry can overflow."""
    page = page_of(draft.index())
    texts: dict[str, list[str]] = {}
    spans: dict[str, list[tuple[int, int, list[str]]]] = {}
    # If entries share a line, the items belong to the last one.
    for entry in {entry.line: entry for entry in page.entries(draft) if _is_record(draft, entry)}.values():
        if entry.target and (details := _details(page, entry)):
            texts.setdefault(entry.target, []).append(entry.text + details)
            spans.setdefault(entry.target, []).append((entry.end_line, page.children_end(entry), []))
    with _trying_page(draft, layout.INDEX) as trial:
        if edits := [span for path in _keep_all(trial, texts) for span in spans[path]]:
            trial.write_page(trial.index(), entries.replace_lines(page, *edits))
            return [f"move the items under {phrases.count(len(edits), 'entry')} into the record"]
    return []


def _is_record(draft: Draft, entry: Entry) -> bool:
    doc = draft.at(entry.target) if entry.target else None
    return doc is not None and doc.role == "record"
