"""Merges the index and its overflow pages: prose line by line, and entries per record across all pages."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from memd.markdown import entries
from memd.markdown.blocks import fence_of
from memd.markdown.line import parse_line
from memd.markdown.merge import Region, lines_of, regions
from memd.markdown.page import Entry, Page, changed_stems
from memd.markdown.pointers import Files, FileSet, stem_of
from memd.markdown.text import Text, with_eol
from memd.store.draft import Draft
from memd.store.index import add_to_overflow, insert_entry, is_link_line, page_of
from memd.store.model import layout
from memd.store.model.document import Doc

Side = Mapping[str, Page]
"""The index and overflow pages of one side of a merge, by path."""


class EntryInfo(NamedTuple):
    """One entry of a record, independent of its position on a page."""

    anchor: str
    title: str
    hook: str
    text: str
    in_index: bool

    @property
    def contents(self) -> tuple[str, str, str]:
        """Return the fields by which entries are compared."""
        return self.anchor, self.title, self.hook


def entries_of(side: Side, path: str, files: Files) -> list[EntryInfo]:
    """Return one side's entries for the record at `path`, in page order."""
    stem = stem_of(path)
    pages = sorted(
        (page for page in side.values() if stem in page.stems), key=lambda p: layout.page_number(p.path)
    )
    found = ((page, entry) for page in pages for entry in page.entries_for(path, files))
    return [EntryInfo(e.anchor, e.title, e.hook, e.text, page.path == layout.INDEX) for page, e in found]


def contents(found: Iterable[EntryInfo]) -> list[tuple[str, str, str]]:
    """Return the entries' contents, sorted so that two lists compare equal in any order."""
    return sorted(each.contents for each in found)


def touched_paths(base: Side, others: Iterable[Side], files: Files) -> list[str]:
    """Return the paths of the records whose entries may differ between the base and another side."""
    stems: set[str] = set()
    for side in others:
        for path in base.keys() | side.keys():
            if base.get(path) is not side.get(path):
                stems |= changed_stems(base.get(path), side.get(path))
    return sorted(path for stem in stems for path in files.named(stem) if layout.role_of(path) == "record")


def merge_entries(
    path: str, base: list[EntryInfo], ours: list[EntryInfo], theirs: list[EntryInfo]
) -> tuple[list[EntryInfo], EntryInfo | None]:
    """Return a record's merged entries, and our entry if it lost a conflict (otherwise None)."""
    if contents(ours) in (contents(base), contents(theirs)):
        return theirs, None
    if contents(theirs) == contents(base) or not theirs:
        return ours, None
    if len(ours) != 1 or len(theirs) != 1 or ours[0].anchor != theirs[0].anchor:
        return theirs + [each for each in ours if each.contents not in contents(base + theirs)], None
    [mine], [other] = ours, theirs
    for title_side, hook_side in ((mine, other), (other, mine)):
        if base and title_side.hook == base[0].hook and hook_side.title == base[0].title:
            page = Page.parse(layout.INDEX, hook_side.text, "\n")
            if entry := page.entry(path, FileSet([path])):
                text = entries.edit_entry(page, entry, title=title_side.title).text
                return [hook_side._replace(title=title_side.title, text=text)], None
    return theirs, mine


def merge_text(base: str, ours: str, theirs: str, page_path: str, files: Files) -> tuple[str, str | None]:
    """Return the merged page, and a second version in which our prose wins if the sides conflict (or None).

    The entries in the result are approximate. The caller corrects them with `set_entries`.
    """

    def is_prose(line: str) -> bool:
        slots = parse_line(line).slots
        return (
            bool(line.strip())
            and not is_link_line(line)
            and not any(slot.pointer.resolve(page_path, files) for slot in slots)
        )

    merged, our_version, has_conflict = list[str](), list[str](), False
    for region in regions(*map(lines_of, (base, ours, theirs))):
        lines = region.merged()
        if lines is None:
            lines, losing = _merge_prose(region, is_prose)
        else:
            losing = None
            has_fence = any(map(fence_of, region.ours))  # Its closing line is not a repeat of theirs.
            if not region.base and lines == region.theirs + region.ours and not has_fence:
                # Both sides may have added the same heading, or made the same page.
                lines = region.theirs + [line for line in region.ours if line not in region.theirs]
        merged += lines
        our_version += lines if losing is None else losing
        has_conflict |= losing is not None
    return _joined(merged), _joined(our_version) if has_conflict else None


def _merge_prose(region: Region, is_prose: Callable[[str], bool]) -> tuple[list[str], list[str] | None]:
    """Return their lines with our prose changes applied, and None. In a conflict, return theirs and ours."""
    base, ours, theirs = ([line for line in side if is_prose(line)] for side in region)
    removed = [line for line in base if line not in ours]
    our_new = [line for line in ours if line not in base and line not in theirs]
    their_new = [line for line in theirs if line not in base and line not in ours]
    kept = [line for line in region.theirs if line not in removed]
    if our_new and their_new and any(line not in theirs for line in removed):
        return kept, our_new + [line for line in kept if line not in their_new]
    return kept + our_new, None


def _joined(lines: list[str]) -> str:
    """Return the lines as text, keeping only the first link to the overflow."""
    links = [n for n, line in enumerate(lines) if line.startswith("- ") and is_link_line(line)]
    return "".join(f"{line}\n" for n, line in enumerate(lines) if n not in links[1:])


def set_entries(draft: Draft, doc: Doc, wanted: list[EntryInfo]) -> None:
    """Give the record exactly these entries. Those that it already has stay where they are."""
    missing, extra = _compare(draft, doc, wanted)
    while extra:
        page_doc, entry = extra[0]
        page = page_of(page_doc)
        reworded = _reworded(page, entry, missing[0], draft) if missing else None
        draft.write_page(page_doc, reworded or entries.take_entries(page, [entry]))
        missing, extra = _compare(draft, doc, wanted)
    for each in missing:
        if each.in_index:
            insert_entry(draft, doc, each.text)
        else:
            add_to_overflow(draft, [each.text])


def _compare(
    draft: Draft, doc: Doc, wanted: list[EntryInfo]
) -> tuple[list[EntryInfo], list[tuple[Doc, Entry]]]:
    """Return the wanted entries that the record lacks, and the unwanted entries that it has."""
    missing, extra = list(wanted), []
    for page_doc in draft.pages_for(doc):
        for entry in page_of(page_doc).entries_for(doc.path, draft):
            if match := next((each for each in missing if each.contents == _contents_of(entry)), None):
                missing.remove(match)
            else:
                extra.append((page_doc, entry))
    return missing, extra


def _reworded(page: Page, entry: Entry, wanted: EntryInfo, files: Files) -> Page | None:
    """Return the page with `wanted` in place of `entry`, or None if it is unchanged or parses wrongly."""
    changed = entries.replace_entry(page, entry, wanted.text)
    there = (each for each in changed.entries_for(entry.target or "", files) if each.line == entry.line)
    return changed if changed.text != page.text and wanted.contents in map(_contents_of, there) else None


def _contents_of(entry: Entry) -> tuple[str, str, str]:
    return entry.anchor, entry.title, entry.hook


def replace_prose(draft: Draft, page_doc: Doc, saved: Text) -> None:
    """Replace a page's text with `saved`, but keep every record's current entries."""
    before = {doc.path: page_of(doc) for doc in draft.pages()}
    draft.write(page_doc.id, page_doc.path, saved.encode(with_eol(saved.text, saved.eol)))
    after = {doc.path: page_of(doc) for doc in draft.pages()}
    for path in touched_paths(before, [after], draft):
        if doc := draft.at(path):
            set_entries(draft, doc, entries_of(before, path, draft))


def retarget_entry(text: str, path: str) -> str:
    """Return an entry's text, changed to point to `path` if the record has moved."""
    page = Page.parse(layout.INDEX, text, "\n")
    if page.entry(path, FileSet([path])) or not (page.lines and page.slots(0)):
        return text
    title, hook = page.words(0, 0)
    return entries.entry_line(path, title, hook) + "\n"
