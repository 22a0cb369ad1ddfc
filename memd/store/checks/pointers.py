"""The checks of the index, and of what points to a file.

A new record with no entry yet, or an entry with no record yet, is half of a normal save: no warning.
"""

from collections.abc import Iterator

from memd import phrases
from memd.markdown import titles
from memd.markdown.page import Entry, changed_stems
from memd.markdown.sanitize import sanitize
from memd.store.draft import Draft
from memd.store.index import Index, page_of, records_pointing_at, trace
from memd.store.model import layout, validity
from memd.store.model.document import Doc

_QUOTED, _NAMED = 8, 5


def dropped_entries(draft: Draft) -> Iterator[str]:
    """Warn of the entries that left a page, if nothing else leads to their files."""
    folder = draft.read_cache.folder
    if folder.generator:
        return
    for _, old, new in draft.differences():
        if not (old and new and (dropped := _dropped(draft, old, new))):
            continue
        reach = trace(draft, draft.read, folder)
        unlinked_pages = {doc.path for doc in draft.pages()} - reach.pages.keys()
        unreachable = {doc.path for doc in reach.orphans} | unlinked_pages
        if not (lost := [entry for entry in dropped if entry.target in unreachable]):
            continue
        lines = [
            f"that write dropped {phrases.count(len(lost), 'entry')} from {new.path}, and no session will "
            "find the files now. Put them back, or delete the files if they are meant to go:",
            *(titles.shorten(sanitize(entry.text).strip(), 220) for entry in lost[:_QUOTED]),
        ]
        if len(lost) > _QUOTED:
            audit = phrases.command("audit", store=draft.store_name)
            lines.append(f"... and {len(lost) - _QUOTED} more, which `{audit}` lists.")
        yield "\n".join(lines)


def _dropped(draft: Draft, old: Doc, new: Doc) -> list[Entry]:
    """Return the entries of a page's old version whose files are still current, and now have none."""
    if not (old.page and new.page):
        return []
    stems, dropped = changed_stems(old.page, new.page), []
    for path in {path for stem in stems for path in (*draft.named(stem), *draft.aliased(stem))}:
        doc, entry = draft.at(path), old.page.entry(path, draft)
        if not (doc and entry) or draft.entry(doc) or new.page.entry(path, draft):
            continue
        is_there = doc.id in draft.changes or draft.read_cache.folder.exists(path)
        if is_there and validity.is_current(draft, doc, draft.now):
            dropped.append(entry)
    return sorted(dropped, key=lambda entry: entry.line)


def index_too_full(draft: Draft) -> Iterator[str]:
    """Say that the index is over its budget, or has just passed the mark.

    Claude Code tells its model to shorten the index at the same moment, so this gives no instruction.
    """
    if not draft.changes.get(layout.INDEX_ID):
        return
    index = Index.of(draft)
    before = Index(draft.base, index.settings) if draft.base.has(layout.INDEX) else None
    if not index.loads_whole:
        if not (before and index.size.chars < before.size.chars and index.size.lines <= before.size.lines):
            yield f"{layout.INDEX} is over its budget: it {over_budget_message(index)}"
    elif index.is_past_mark and not (before and before.is_past_mark):
        yield f"{layout.INDEX} is nearly at its budget"


def over_budget_message(index: Index) -> str:
    return (
        f"has {index.size.lines:,} lines and {index.size.chars:,} characters, and the agent loads only "
        f"{index.settings.max_lines:,} and {index.settings.max_chars:,}"
    )


def entries_left_behind(draft: Draft) -> Iterator[str]:
    for _, old, new in draft.differences():
        if not old or draft.has(old.path) or not (located := draft.base.entry(old)):
            continue
        page_doc = draft.doc(located.page_doc.id)
        if page_doc and page_of(page_doc).entry(old.path, draft.base) and not (new and draft.entry(new)):
            draft.read(page_doc)  # The same command may have changed it too.
            yield f"{old.path} is {'renamed' if new else 'removed'}, but its entry stays in {page_doc.path}"


def dead_links(draft: Draft) -> Iterator[str]:
    """Warn of each removed record that other records still link to."""
    gone = [old for _, old, new in draft.differences() if old and not new and old.role == "record"]
    if not gone:
        return
    linkers: dict[str, list[str]] = {doc.path: [] for doc in gone}
    holders = [doc for doc in draft.records() if doc.has_links]
    for holder, page in records_pointing_at(draft, gone, holders):
        links = (pointer for line in page.lines for pointer in line.pointers if pointer.is_link)
        dead = (link for link in links if not link.resolve(holder.path, draft))
        for path in {link.resolve(holder.path, draft.base) for link in dead}:
            linkers.get(path or "", []).append(holder.path)
    for path, paths in linkers.items():
        if paths:
            yield f"{path} is removed, but is still linked from {phrases.first_few(sorted(paths), _NAMED)}"
