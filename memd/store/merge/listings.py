"""Merging a record's entries, on whichever pages they are, and making the pages have the result."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from memd.markdown import entries
from memd.markdown.line import parse_line
from memd.markdown.page import Entry, Page, changed_stems
from memd.markdown.pointers import Files, FileSet
from memd.markdown.text import Text, with_eol
from memd.store.draft import Draft
from memd.store.index import add_to_overflow, insert_entry, page_of
from memd.store.merge.lines import Lister, Policy
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc


class Listed(NamedTuple):
    """One entry of a record, independent of its position on a page."""

    anchor: str
    title: str
    hook: str
    text: str
    sub_items: str
    in_index: bool

    @property
    def contents(self) -> tuple[str, str, str]:
        """Return the fields by which entries are compared."""
        return self.anchor, self.title, self.hook


def of(view: View, id: str) -> list[Listed]:
    """Return a record's entries, in page order."""
    doc, found = view.doc(id), []
    if not doc or doc.role != "record":
        return []
    for page_doc in view.pages_for(doc):
        page = page_of(page_doc)
        for entry in page.entries_for(doc.path, view):
            sub_items = entries.with_children(page, entry).removeprefix(entry.text)
            found.append(Listed(*_contents_of(entry), entry.text, sub_items, page_doc.role == "index"))
    return found


def lister_for(*sides: Files) -> Lister:
    """Return a function that finds which of these files a line of a page has an entry for."""

    @cache
    def listed_in(line: str) -> set[str]:
        pointers = [slot.pointer for slot in parse_line(line.partition("\n")[0]).slots]
        return {
            path for pointer in pointers for files in sides if (path := pointer.resolve(layout.INDEX, files))
        }

    return listed_in


def _contents(found: Iterable[Listed]) -> list[tuple[str, str, str]]:
    """Return the entries' contents, sorted so that two lists compare equal in any order."""
    return sorted(entry.contents for entry in found)


def relisted_ids(before: View, after: View, page_ids: Iterable[str]) -> list[str]:
    """Return the ids of the records whose entries on these pages may differ between two views."""
    stems: set[str] = set()
    for id in page_ids:
        old, new = before.doc(id), after.doc(id)
        if old is not new:
            stems |= changed_stems(old.page if old else None, new.page if new else None)
    # Finding a note by its alias reads every note of a past view, so only a name that no file has is tried.
    aliases = [stem for stem in stems if not (before.named(stem) or after.named(stem))]
    ids = set()
    for view in (before, after):
        paths = [path for stem in stems for path in view.named(stem)]
        paths += [path for stem in aliases for path in view.aliased(stem)]
        ids |= {doc.id for doc in map(view.at, paths) if doc and doc.role == "record"}
    return sorted(ids)


def is_edited(old: list[Listed], new: list[Listed]) -> bool:
    """Return whether a record that had an entry now has other words in it, or under it."""
    had = {(entry.contents, entry.sub_items) for entry in old}
    return bool(old) and any((entry.contents, entry.sub_items) not in had for entry in new)


def leading_to(found: list[Listed], path: str) -> list[Listed]:
    return [entry._replace(text=retarget_entry(entry.text, path)) for entry in found]


def merge_entries(
    path: str, base: list[Listed], ours: list[Listed], theirs: list[Listed], policy: Policy
) -> tuple[list[Listed], bool]:
    """Return a record's merged entries, and whether they are in conflict."""
    if not theirs and is_edited(base, ours):
        return ours, policy is Policy.REFUSE
    if not ours and is_edited(base, theirs):
        return theirs, policy is Policy.REFUSE
    if _contents(ours) in (_contents(base), _contents(theirs)):
        return theirs, False
    if _contents(theirs) == _contents(base) or (not base and policy is not Policy.COPY):
        return ours, False
    if len(ours) != 1 or len(theirs) != 1 or ours[0].anchor != theirs[0].anchor:
        dropped, known = set(_contents(base)) - set(_contents(ours)), _contents(base + theirs)
        kept = [entry for entry in theirs if entry.contents not in dropped]
        return kept + [entry for entry in ours if entry.contents not in known], False
    [mine], [other] = ours, theirs
    for title_side, hook_side in ((mine, other), (other, mine)):
        takes_hook = bool(base) and title_side.hook in (base[0].hook, hook_side.hook)
        if takes_hook and hook_side.title in (base[0].title, title_side.title):
            page = Page.parse(layout.INDEX, hook_side.text, "\n")
            if entry := page.entry(path, FileSet([path])):
                text = entries.edit_entry(page, entry, title=title_side.title).text
                return [hook_side._replace(title=title_side.title, text=text)], False
    return (ours, False) if policy is Policy.COMBINE else (theirs, True)


def set_entries(draft: Draft, doc: Doc, wanted: list[Listed]) -> None:
    """Give the record exactly these entries. Those that it already has stay where they are."""
    missing, extra = _compare(draft, doc, wanted)
    while extra:
        page_doc, entry = extra[0]
        page = page_of(page_doc)
        reworded = _reworded(page, entry, missing[0], draft) if missing else None
        if not (reworded or missing):
            page = _without_sub_items(page, entry, wanted)
        draft.write_page(page_doc, reworded or entries.take_entries(page, [entry]))
        missing, extra = _compare(draft, doc, wanted)
    for lacking in missing:
        if lacking.in_index:
            insert_entry(draft, doc, lacking.text + lacking.sub_items)
        else:
            add_to_overflow(draft, [lacking.text + lacking.sub_items])


def _without_sub_items(page: Page, entry: Entry, staying: list[Listed]) -> Page:
    """Take out what is under an entry that is about to go, unless only that one of its record has it."""
    sub_items = entries.with_children(page, entry).removeprefix(entry.text)
    if not sub_items or (staying and all(other.sub_items != sub_items for other in staying)):
        return page
    return entries.replace_lines(page, (entry.end_line, page.children_end(entry), []))


def _compare(draft: Draft, doc: Doc, wanted: list[Listed]) -> tuple[list[Listed], list[tuple[Doc, Entry]]]:
    """Return the wanted entries that the record lacks, and the unwanted entries that it has."""
    missing, extra = list(wanted), []
    for page_doc in draft.pages_for(doc):
        for entry in page_of(page_doc).entries_for(doc.path, draft):
            if match := next((each for each in missing if each.contents == _contents_of(entry)), None):
                missing.remove(match)
            else:
                extra.append((page_doc, entry))
    return missing, extra


def _reworded(page: Page, entry: Entry, wanted: Listed, files: Files) -> Page | None:
    """Return the page with `wanted` in place of `entry`, or None if it is unchanged or parses wrongly."""
    changed = entries.replace_entry(page, entry, wanted.text)
    there = (each for each in changed.entries_for(entry.target or "", files) if each.line == entry.line)
    return changed if changed.text != page.text and wanted.contents in map(_contents_of, there) else None


def _contents_of(entry: Entry) -> tuple[str, str, str]:
    return entry.anchor, entry.title, entry.hook


def replace_prose(draft: Draft, page_doc: Doc, saved: Text) -> None:
    """Replace a page's text with `saved`, but keep every record's current entries."""
    result = draft.child()
    result.write(page_doc.id, page_doc.path, saved.encode(with_eol(saved.text, saved.eol)))
    for doc in filter(None, map(draft.doc, relisted_ids(draft, result, [page_doc.id]))):
        set_entries(result, doc, of(draft, doc.id))
    draft.apply_unchecked(result.changes)


def retarget_entry(text: str, path: str) -> str:
    """Return an entry's text, changed to point to `path` if the record has moved."""
    page = Page.parse(layout.INDEX, text, "\n")
    if page.entry(path, FileSet([path])) or not (page.lines and page.slots(0)):
        return text
    title, hook = page.words(0, 0)
    return entries.entry_line(path, title, hook) + "\n"
