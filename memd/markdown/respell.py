"""Writes the text of one pointer: a new link, a pointer to a moved file, or a link's plain text."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator

from msgspec import Struct

from memd.markdown.inline import escape
from memd.markdown.pointers import Files, Pointer, encode_target, scan, stem_of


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


def relative(page_path: str, path: str) -> str:
    """Return `path`, which may lead out of the store, relative to the folder of the page at `page_path`."""
    # Stand-ins for the store's parents, since a `..` above the root would be dropped.
    root = "/?" * path.count("..")
    return posixpath.relpath(f"{root}/{path}", f"{root}/{posixpath.dirname(page_path)}")


def link_to(page_path: str, path: str, label: str, anchor: str) -> str:
    """Return a Markdown link from the page to `path`. `label` must already be escaped."""
    fragment = f"#{encode_target(anchor)}" if anchor else ""
    return f"[{label}]({encode_target(relative(page_path, path))}{fragment})"


def unlink(line: str, pointer: Pointer) -> str:
    """Return the text that the link displays: its label, or else its target."""
    return line[slice(*(pointer.label_span or pointer.target_span))]


def retarget(page_path: str, line: str, pointer: Pointer, old: str, new: str, files: Files) -> str:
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
