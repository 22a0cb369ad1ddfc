"""The prose of the index or an overflow page: all but its records' entries, which are indexed with them."""

import re
from functools import cache, partial

from memd.markdown.blocks import headings, literal_lines
from memd.search import chunks
from memd.store import Store
from memd.store.index import is_link_line, page_of
from memd.store.model.catalog import View
from memd.store.model.document import Doc

_LABEL_WORDS = 3
"""A heading of up to this many words, with only entries under it, sorts them and states no fact."""


def lines(store: Store, doc: Doc) -> list[str]:
    """Return the page's lines with all but its prose blanked. Line numbers are preserved."""
    page = page_of(doc)
    kept = [line.text for line in page.lines]
    # Cached, since each look-up goes through all pages that name the record, and many slots may name one.
    place_of_entry = cache(lambda path: store.look_up(partial(_place_of_entry, path)))
    for index, line in enumerate(page.lines):
        for number, slot in reversed(list(enumerate(page.slots(index)))):
            target = store.look_up(partial(slot.pointer.resolve, page.path))
            # A dead link or a repeat gives no record its title and hook, so it stays as prose.
            if target and place_of_entry(target) == (page.path, index, number):
                for start, end in sorted([slot.hook, (slot.pointer.start, slot.pointer.end)], reverse=True):
                    kept[index] = kept[index][:start] + kept[index][end:]
                for below in range(index + 1, page.wrapped_end(index, number)):
                    kept[below] = "\n"
        if is_link_line(line.text) or (line.slots and not re.search(r"[^\W\d_]", kept[index])):
            kept[index] = "\n"
    found = headings(kept, literal_lines(kept))
    for heading, end in zip(found, [*(each.line for each in found[1:]), len(kept)], strict=False):
        if len(heading.title.split()) <= _LABEL_WORDS and not "".join(kept[heading.end : end]).strip():
            kept[heading.line : heading.end] = ["\n"] * (heading.end - heading.line)
    found_lines = chunks.text_lines("".join(kept), doc.header.end)
    # A hit shows only a few lines, so each has to say that it may no longer hold.
    for index in range(page.earlier_start, len(found_lines)):
        if found_lines[index].strip() and not found_lines[index].startswith(("#", "```")):
            found_lines[index] = f"(earlier) {found_lines[index]}"
    return found_lines


def _place_of_entry(path: str, view: View) -> tuple[str, int, int] | None:
    """Return the page, the line and the slot of a record's entry, or None if it has no entry."""
    found = view.entry(doc) if (doc := view.at(path)) else None
    return (found.page.path, found.entry.line, found.entry.slot) if found else None


def dead_stems(doc: Doc, view: View) -> list[str]:
    """Return the stems of the page's pointers that lead nowhere. Its prose changes with these."""
    return [stem for stem in page_of(doc).stems if not (view.named(stem) or view.aliased(stem))]
