"""Merging the index and its overflow: prose by lines, and entries one by one, on whichever page they are."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from memd.markdown import entries
from memd.markdown.line import parse_line
from memd.markdown.merge import Region, lines_of, regions
from memd.markdown.page import Entry, Page, changed_stems
from memd.markdown.pointers import Files, FileSet, stem_of
from memd.markdown.text import Text, with_eol
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.store.plan import indexing, overflow
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import page_of

Side = Mapping[str, Page]
"""By path, the index and the overflow pages that one side has."""


class Listed(NamedTuple):
    anchor: str
    title: str
    hook: str
    text: str
    in_index: bool

    @property
    def words(self) -> tuple[str, str, str]:
        return self.anchor, self.title, self.hook


def listed(side: Side, path: str, files: Files) -> list[Listed]:
    stem = stem_of(path)
    holders = sorted(
        (page for page in side.values() if stem in page.stems), key=lambda p: layout.page_number(p.path)
    )
    found = ((page, entry) for page in holders for entry in page.entries_for(path, files))
    return [Listed(e.anchor, e.title, e.hook, e.text, page.path == layout.INDEX) for page, e in found]


def words(found: Iterable[Listed]) -> list[tuple[str, str, str]]:
    return sorted(each.words for each in found)


def touched_paths(base: Side, others: Iterable[Side], files: Files) -> list[str]:
    """The records whose entries may differ between the base and any other side."""
    stems: set[str] = set()
    for side in others:
        for path in base.keys() | side.keys():
            if base.get(path) is not side.get(path):
                stems |= changed_stems(base.get(path), side.get(path))
    return sorted(path for stem in stems for path in files.named(stem) if layout.role_of(path) == "record")


def merge_entries(
    path: str, base: list[Listed], ours: list[Listed], theirs: list[Listed]
) -> tuple[list[Listed], Listed | None]:
    """The record's entries, and ours if it lost a true conflict."""
    if words(ours) in (words(base), words(theirs)):
        return theirs, None
    if words(theirs) == words(base) or not theirs:
        return ours, None
    if len(ours) != 1 or len(theirs) != 1 or ours[0].anchor != theirs[0].anchor:
        return theirs + [each for each in ours if each.words not in words(base + theirs)], None
    [mine], [other] = ours, theirs
    for titled, hooked in ((mine, other), (other, mine)):
        if base and titled.hook == base[0].hook and hooked.title == base[0].title:
            page = Page.parse(layout.INDEX, hooked.text, "\n")
            if entry := page.entry(path, FileSet([path])):
                text = entries.edit_entry(page, entry, title=titled.title).text
                return [hooked._replace(title=titled.title, text=text)], None
    return theirs, mine


def merge_text(base: str, ours: str, theirs: str, page_path: str, files: Files) -> tuple[str, str | None]:
    """The page with both sides' prose. If they rewrote the same lines, also the page with our side winning.

    Its entries are only roughly right: `set_entries` settles each of them.
    """

    def is_prose(line: str) -> bool:
        slots = parse_line(line).slots
        return (
            bool(line.strip())
            and not overflow.is_link_line(line)
            and not any(slot.pointer.resolve(page_path, files) for slot in slots)
        )

    merged, rival, clashed = list[str](), list[str](), False
    for region in regions(*map(lines_of, (base, ours, theirs))):
        lines = region.merged()
        if lines is None:
            lines, losing = _settle_prose(region, is_prose)
        else:
            losing = None
            if not region.base and lines == region.theirs + region.ours:
                # Both sides may have added the same heading, or made the same page.
                lines = region.theirs + [line for line in region.ours if line not in region.theirs]
        merged += lines
        rival += lines if losing is None else losing
        clashed |= losing is not None
    return _joined(merged), _joined(rival) if clashed else None


def _settle_prose(region: Region, is_prose: Callable[[str], bool]) -> tuple[list[str], list[str] | None]:
    """Their lines, with what we did to the prose. In a true conflict: theirs, and ours as the loser."""
    base, ours, theirs = ([line for line in side if is_prose(line)] for side in region)
    gone = [line for line in base if line not in ours]
    our_new = [line for line in ours if line not in base and line not in theirs]
    their_new = [line for line in theirs if line not in base and line not in ours]
    kept = [line for line in region.theirs if line not in gone]
    if our_new and their_new and any(line not in theirs for line in gone):
        return kept, our_new + [line for line in kept if line not in their_new]
    return kept + our_new, None


def _joined(lines: list[str]) -> str:
    first_link = next((n for n, line in enumerate(lines) if line == overflow.LINK), None)
    return "".join(f"{line}\n" for n, line in enumerate(lines) if line != overflow.LINK or n == first_link)


def set_entries(draft: Draft, doc: Doc, wanted: list[Listed]) -> None:
    """Give the record exactly these entries, leaving in place those that it has."""
    missing, extra = _compare(draft, doc, wanted)
    while extra:
        page_doc, entry = extra[0]
        page = page_of(page_doc)
        reworded = _reworded(page, entry, missing[0], draft) if missing else None
        draft.write_page(page_doc, reworded or entries.take_entries(page, [entry]))
        missing, extra = _compare(draft, doc, wanted)
    for each in missing:
        if each.in_index:
            indexing.insert(draft, doc, each.text)
        else:
            overflow.add(draft, [each.text])


def _compare(draft: Draft, doc: Doc, wanted: list[Listed]) -> tuple[list[Listed], list[tuple[Doc, Entry]]]:
    """The wanted entries that it lacks, and those that it has beyond them."""
    missing, extra = list(wanted), []
    for page_doc in draft.pages_naming(stem_of(doc.path)):
        for entry in page_of(page_doc).entries_for(doc.path, draft):
            if match := next((each for each in missing if each.words == _words_of(entry)), None):
                missing.remove(match)
            else:
                extra.append((page_doc, entry))
    return missing, extra


def _reworded(page: Page, entry: Entry, wanted: Listed, files: Files) -> Page | None:
    """The page with `wanted` in this entry's place, if it reads the same there."""
    changed = entries.replace_entry(page, entry, wanted.text)
    there = (each for each in changed.entries_for(entry.target or "", files) if each.line == entry.line)
    return changed if changed.text != page.text and wanted.words in map(_words_of, there) else None


def _words_of(entry: Entry) -> tuple[str, str, str]:
    return entry.anchor, entry.title, entry.hook


def take_prose(draft: Draft, page_doc: Doc, saved: Text) -> None:
    """Give a page this text, but keep every record's entries as they are now."""
    before = {doc.path: page_of(doc) for doc in draft.pages()}
    draft.write(page_doc.id, page_doc.path, saved.encode(with_eol(saved.text, saved.eol)))
    after = {doc.path: page_of(doc) for doc in draft.pages()}
    for path in touched_paths(before, [after], draft):
        if doc := draft.at(path):
            set_entries(draft, doc, listed(before, path, draft))


def aimed_at(text: str, path: str) -> str:
    """An entry's text, for its record, which may have moved since."""
    page = Page.parse(layout.INDEX, text, "\n")
    if page.entry(path, FileSet([path])) or not (page.lines and page.slots(0)):
        return text
    title, hook = page.words(0, 0)
    return entries.entry_line(path, title, hook) + "\n"
