"""Rewrites the pointers of a page when the file that they point to, or the page itself, moves or goes."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from memd.markdown.entries import remove_entries, replace_spans
from memd.markdown.inline import escape
from memd.markdown.page import Page
from memd.markdown.pointers import Files, Pointer, encode_target, link_to, relative, scan, stem_of

_NO_FILE = "(no file) "


def unlink_pointers(page: Page, pointers: Iterable[tuple[int, Pointer]]) -> Page:
    """Replace links with their plain text. `pointers` holds `(line index, pointer)` pairs."""
    return _replace(page, [(line, each, _unlink(page.lines[line].text, each)) for line, each in pointers])


def remove_pointers(page: Page, paths: Collection[str], files: Files) -> Page:
    """Remove the entries of these files, and replace other links to them with their plain text."""
    page = remove_entries(page, paths, files)
    found = (each for path in paths for each in page.pointers_to(path, files))
    return unlink_pointers(page, [(line, pointer) for line, pointer in found if pointer.is_link])


def move_pointers(page: Page, old: str, new: str, files: Files, *, only_links: bool = False) -> Page:
    """Make the pointers to `old` point to `new`, each in its style. `files` is from before the move."""
    changes = [
        (line, each, _retarget(page.path, page.lines[line].text, each, old, new, files))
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
                    changes.append((index, pointer, _retarget(new, text, pointer, target, moved, files)))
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
            changes.append((index, pointer, _retarget(page.path, text, pointer, old, new, files)))
        elif pointer.is_link:
            changes.append((index, pointer, _unlink(text, pointer)))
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


class _FilesAfterMove(Struct, frozen=True):
    """A view of `files` in which `old` has been moved to `new`."""

    files: Files
    old: str
    new: str

    @property
    def folder_name(self) -> str:
        return self.files.folder_name

    def aliased(self, stem: str) -> Collection[str]:
        return [self.new if path == self.old else path for path in self.files.aliased(stem)]

    def alias_of(self, path: str) -> str | None:
        return self.files.alias_of(self.old if path == self.new else path)

    def has(self, path: str) -> bool:
        return path == self.new or (path != self.old and self.files.has(path))

    def named(self, stem: str) -> Collection[str]:
        paths = [path for path in self.files.named(stem) if path != self.old]
        return [*paths, self.new] if stem == stem_of(self.new) else paths


def _unlink(line: str, pointer: Pointer) -> str:
    """Return the text that the link displays: its label, or else its target."""
    return line[slice(*(pointer.label_span or pointer.target_span))]


def _retarget(page_path: str, line: str, pointer: Pointer, old: str, new: str, files: Files) -> str:
    """Return the text that makes a pointer to `old` point to `new`. `files` is from before the move.

    The pointer keeps its style if that style can name `new`. Otherwise it becomes a Markdown link.
    """
    moved = _FilesAfterMove(files, old, new)
    if pointer.kind == "wiki" and pointer.resolve(page_path, moved) == new:
        return line[pointer.start : pointer.end]
    start, stop = pointer.target_span
    before, after = line[pointer.start : start], line[stop : pointer.end]
    label = line[slice(*pointer.label_span)] if pointer.label_span else None
    if pointer.kind == "link" and label is not None:
        label = _relabel(label, old, new)
        before = f"[{label}{line[(pointer.label_span or (0, 0))[1] : start]}"
    written = line[start:stop]
    if pointer.kind == "name" and len(pointer.spellings) > 1 and written.endswith(pointer.spellings[-1]):
        # In `详见a.md` the words before the name were parsed as part of it, and must be kept.
        name = pointer.spellings[-1]
        if name != written and stem_of(name) == stem_of(old):
            return f"{written.removesuffix(name)} {relative(page_path, new)}{after}"
    for target in _spellings(page_path, pointer, old, new):
        text = before + (encode_target(target) if pointer.kind == "link" else target) + after
        # Accept a spelling only if it parses back as one whole pointer to `new`.
        found = scan(text).pointers
        if (
            found
            and (found[0].start, found[0].end) == (0, len(text))
            and found[0].resolve(page_path, moved) == new
        ):
            return text
    return link_to(page_path, new, label or escape(posixpath.basename(new), also="[]|"), pointer.anchor)


def _relabel(label: str, old: str, new: str) -> str:
    """Return the link's label, updated if it is just the old path or file name."""
    name = label.strip("`")
    for was, now in ((old, new), (posixpath.basename(old), posixpath.basename(new))):
        if name == was:
            return escape(label.replace(was, now), also="[]|")
    return label


def _spellings(page_path: str, pointer: Pointer, old: str, new: str) -> Iterator[str]:
    """Yield the ways to write `new`, starting with the closest to how the pointer wrote `old`."""
    written = pointer.path
    # If the pointer left out `.md`, so does the new spelling.
    suffix = "" if written[-3:].lower() == ".md" or old[-3:].lower() != ".md" else ".md"
    path = relative(page_path, new)
    prefix = (written + suffix).removesuffix(old)
    if pointer.kind in ("wiki", "stem") and "/" not in written:
        yield posixpath.basename(new).removesuffix(suffix)
    if prefix.strip("./") and prefix != written + suffix:  # The path leads to the store from outside.
        yield (prefix + new).removesuffix(suffix)
    yield ("./" if written.startswith("./") and not path.startswith("../") else "") + path.removesuffix(
        suffix
    )
    yield path
