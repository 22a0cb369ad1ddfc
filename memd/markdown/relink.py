"""Rewrites the pointers of a page when the file that they point to, or the page itself, moves or goes."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby

from memd.markdown.entries import remove_entries, replace_spans
from memd.markdown.page import Page
from memd.markdown.pointers import Files, Pointer, encode_target
from memd.markdown.respell import relative, retarget, unlink

_NO_FILE = "(no file) "


def unlink_pointers(page: Page, pointers: Iterable[tuple[int, Pointer]]) -> Page:
    """Replace links with their plain text. `pointers` holds `(line index, pointer)` pairs."""
    return _replace(page, [(line, each, unlink(page.lines[line].text, each)) for line, each in pointers])


def remove_pointers(page: Page, paths: Collection[str], files: Files) -> Page:
    """Remove the entries of these files, and replace other links to them with their plain text."""
    page = remove_entries(page, paths, files)
    found = (each for path in paths for each in page.pointers_to(path, files))
    return unlink_pointers(page, [(line, pointer) for line, pointer in found if pointer.is_link])


def move_pointers(page: Page, old: str, new: str, files: Files, *, only_links: bool = False) -> Page:
    """Make the pointers to `old` point to `new`, each in its style. `files` is from before the move."""
    changes = [
        (line, each, retarget(page.path, page.lines[line].text, each, old, new, files))
        for line, each in page.pointers_to(old, files)
        if each.is_link or not only_links
    ]
    return _replace(page, changes)


def move_page(page: Page, new: str, files: Files, exists: Callable[[str], bool], *, only_links: bool) -> Page:
    """Return the page with pointers and images that lead to the same files once it is at the path `new`.

    `exists` says whether there is a file or folder at a path, which may lead out of the store. The page's
    own bare name is prose, and stays.
    """
    folder = posixpath.dirname(page.path)
    if folder == posixpath.dirname(new):
        return move_pointers(page, page.path, new, files, only_links=True)
    changes = []
    # Without its `!`, an image parses as a link at the same offsets.
    for index, line in enumerate(page.with_text(page.text.replace("![", " [")).lines):
        text = page.lines[index].text
        for pointer in line.pointers:
            target = pointer.resolve(page.path, files)
            place = posixpath.normpath(posixpath.join(folder, pointer.path))
            if target and (pointer.is_link or not (only_links or target == page.path)):
                moved = new if target == page.path else target
                if pointer.kind == "link" or pointer.resolve(new, files) != moved:
                    changes.append((index, pointer, retarget(new, text, pointer, target, moved, files)))
            elif pointer.kind == "link" and not posixpath.isabs(place) and exists(place):
                (start, stop), slash = pointer.target_span, "/" * pointer.path.endswith("/")
                spelled = encode_target(relative(new, place)) + slash
                changes.append(
                    (index, pointer, text[pointer.start : start] + spelled + text[stop : pointer.end])
                )
    return _replace(page, changes)


def fix_dead(
    page: Page, dead: Sequence[tuple[int, Pointer, str, str | None]], files: Files, former: Files
) -> Page:
    """Fix dead pointers, each given as `(line index, pointer, missing path, new path)`.

    Without a new path, a link becomes plain text. An entry that is a bare name of one of the `former` files
    has no link to take away, so it is marked as having no file, and is then no entry.
    """
    changes = []
    for index, pointer, old, new in dead:
        text = page.lines[index].text
        if new:
            changes.append((index, pointer, retarget(page.path, text, pointer, old, new, files)))
        elif pointer.is_link:
            changes.append((index, pointer, unlink(text, pointer)))
    page = _replace(page, changes)
    unlinked = {(index, old) for index, _, old, new in dead if not new}
    marks = [
        (index, pointer, _NO_FILE + page.lines[index].text[pointer.start : pointer.end])
        for index in {index for index, _ in unlinked}
        for pointer in page.listed(index)
        if (index, pointer.resolve(page.path, former)) in unlinked
    ]
    return _replace(page, marks)


def _replace(page: Page, changes: list[tuple[int, Pointer, str]]) -> Page:
    """Apply `(line index, pointer, new text)` changes."""
    if not changes:
        return page
    lines = [line.text for line in page.lines]
    for index, group in groupby(sorted(changes, key=lambda each: each[0]), key=lambda each: each[0]):
        lines[index] = replace_spans(lines[index], [(each.start, each.end, text) for _, each, text in group])
    return page.with_text("".join(lines))
