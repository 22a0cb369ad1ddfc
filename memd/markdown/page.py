"""An index, an overflow page or a second-tier index, parsed into lines, pointers and entries."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from memd.markdown.blocks import comment_end, fence_end
from memd.markdown.fields import find_layout
from memd.markdown.inline import unescape
from memd.markdown.line import Line, StoreSlot, has_dash, parse_line, prose_line, stems_of
from memd.markdown.pointers import Files, Pointer, stem_of
from memd.markdown.text import split_lines

OVERFLOW = re.compile(r"MEMORY-overflow-([1-9][0-9]{0,8})\.md")
_INDEX_NAME = re.compile(r"^memory-|(?<![a-z])(?:index|indexes|indices|archive[ds]?)(?![a-z])")
_LEADING_STEM = re.compile(r"\n[^\w\n`]{0,12}+(?:`[^\W_]++[_-]|(?:user|feedback|project|reference)[_-])")
_ENDS_A_PHRASE = ("·", "•", "|", ":", "：")


class Entry(Struct, frozen=True, gc=False):
    """A pointer that leads its line, or stands in a row of links.

    `target` is None for a dangling entry, and `missing` is then the path that it names. It takes
    the lines from `line` up to `end_line`. `text` stands alone, with "\\n" after each line. `links` are
    the pointers to other notes in it, as written, which an edit must not lose.
    """

    target: str | None
    anchor: str
    title: str
    hook: str
    line: int
    text: str
    end_line: int
    slot: int
    missing: str | None = None
    links: tuple[str, ...] = ()


class Block(Struct, frozen=True):
    """Lines that hold no entries: the header, a code fence or a comment of several lines."""

    start: int
    stop: int
    closed: bool = True


class Page(Struct, frozen=True):
    """Immutable: entries.py makes a new page for each edit."""

    path: str
    text: str
    eol: str
    lines: tuple[Line, ...]
    blocks: tuple[Block, ...]
    _unmasked: tuple[Line, ...]
    """Each line as it reads alone, outside any block."""
    _by_stem: dict[str, list[int]]
    _plain: dict[str, Entry] = {}
    """The entries found so far that read the same whatever other files there are."""

    @classmethod
    def parse(cls, path: str, text: str, eol: str, like: Page | None = None) -> Page:
        """`like` is another state of the page, whose lines need not be parsed again."""
        raw = split_lines(text)
        known = {line.text: line for line in like._unmasked} if like else {}
        known |= {each: parse_line(each) for each in set(raw).difference(known)}
        unmasked = tuple(map(known.__getitem__, raw))
        lines = list(unmasked)
        blocks = _mask_blocks(text, raw, lines)
        by_stem: dict[str, list[int]] = {}
        for index, line in enumerate(lines):
            for stem in line.stems:
                if stem in by_stem:
                    by_stem[stem].append(index)
                else:
                    by_stem[stem] = [index]
        return cls(path, text, eol, tuple(lines), blocks, unmasked, by_stem)

    def with_text(self, text: str) -> Page:
        return Page.parse(self.path, text, self.eol, self)

    @property
    def stems(self) -> Collection[str]:
        """A file whose `stem_of` is not here has no pointer on this page."""
        return self._by_stem.keys()

    def pointers_to(self, path: str, files: Files) -> Iterator[tuple[int, Pointer]]:
        """Each pointer to the file, entry or not, with the index of its line."""
        stem = stem_of(path)
        for index in self._by_stem.get(stem, ()):
            for pointer in self.lines[index].pointers:
                if stem in pointer.stems and pointer.resolve(self.path, files) == path:
                    yield index, pointer

    def entries_for(self, path: str, files: Files) -> Iterator[Entry]:
        stem = stem_of(path)
        for index in self._by_stem.get(stem, ()):
            for number, slot in enumerate(self.slots(index)):
                if stem in slot.pointer.stems and slot.pointer.resolve(self.path, files) == path:
                    yield self._entry(index, number, path, None, files)

    def entry(self, path: str, files: Files) -> Entry | None:
        """The first entry for the file."""
        if (entry := self._plain.get(path)) and files.has(path):
            return entry
        entry = next(self.entries_for(path, files), None)
        if entry and self._is_plain(entry, path):
            self._plain[path] = entry
        return entry

    def lone_line(self, stem: str) -> str | None:
        """The text of the stem's only line, if no other line has a part in how it reads."""
        found = self._by_stem.get(stem, ())
        near = self.lines[found[0] : found[0] + 2] if len(found) == 1 else ()
        return near[0].text if near and not any(line.is_indented_text for line in near) else None

    def _is_plain(self, entry: Entry, path: str) -> bool:
        pointers = self.lines[entry.line].pointers
        alone = len(pointers) == 1 and entry.end_line == entry.line + 1
        first = self._by_stem[stem_of(path)][0] == entry.line
        return alone and first and "/" not in self.path and pointers[0].spellings == (path,)

    def entries(self, files: Files) -> list[Entry]:
        """All entries in order, with those whose link dangles."""
        found = []
        for index in range(len(self.lines)):
            for number, slot in enumerate(self.slots(index)):
                target = slot.pointer.resolve(self.path, files)
                missing = slot.pointer.missing(self.path, files) if target is None else None
                if target is not None or missing is not None:
                    found.append(self._entry(index, number, target, missing, files))
        return found

    def targets(self, files: Files) -> set[str]:
        """The files that any pointer on the page resolves to."""
        resolved = (pointer.resolve(self.path, files) for line in self.lines for pointer in line.pointers)
        return {path for path in resolved if path is not None}

    def missing(self, files: Files) -> set[str]:
        """The `.md` files that Markdown links on the page name and the store lacks."""
        named = (pointer.missing(self.path, files) for line in self.lines for pointer in line.pointers)
        return {path for path in named if path is not None}

    def slots(self, index: int) -> tuple[StoreSlot, ...]:
        """The line's slots, unless it is only the rest of the sentence above."""
        slots = self.lines[index].slots
        return () if slots and self.is_wrapped(index) else slots

    def is_wrapped(self, index: int) -> bool:
        """Whether the line carries on the one above."""
        if not 0 < index < len(self.lines) or not self.lines[index].is_indented_text:
            return False
        line, above = self.lines[index], self.lines[index - 1]
        if line.open_comment is not None or not (above.is_item or above.is_indented_text or above.slots):
            return False
        if not line.slots:
            return not above.is_row
        if line.shared or above.is_row or has_dash(line.text, line.slots[0].pointer):
            return False
        after_link = bool(above.slots) and above.slots[-1].end == above.slots[-1].head_end
        return not (after_link or above.text.rstrip().endswith(_ENDS_A_PHRASE))

    def children_end(self, entry: Entry) -> int:
        """The line after the list items that are indented under an entry, and so are about it."""
        depth, end = _indent(self.lines[entry.line].text), entry.end_line
        while (
            end < len(self.lines) and self.lines[end].text.strip() and _indent(self.lines[end].text) > depth
        ):
            end += 1
        return end

    def wrapped_end(self, index: int, number: int) -> int:
        """The line after a slot's continuation lines, which belong to the last slot of a line."""
        end = index + 1
        while number == len(self.lines[index].slots) - 1 and self.is_wrapped(end):
            end += 1
        return end

    def words(self, index: int, number: int) -> tuple[str, str]:
        """A slot's title and hook, as plain text."""
        line = self.lines[index]
        slot = line.slots[number]
        label = slot.pointer.label_span
        title = unescape(line.text[slice(*label)]).strip() if label else slot.pointer.path
        below = [each.text.strip() for each in self.lines[index + 1 : self.wrapped_end(index, number)]]
        hook = line.text[slice(*slot.hook)]
        if below and not hook:
            below[0] = below[0].removeprefix("—").removeprefix("–").lstrip()
        return title, " ".join(unescape(part) for part in (hook, *below) if part)

    def _entry(self, index: int, number: int, target: str | None, missing: str | None, files: Files) -> Entry:
        line = self.lines[index]
        slot = line.slots[number]
        end = self.wrapped_end(index, number)
        own = f"- {line.text[slot.start : slot.end]}" if line.shared else line.text[: line.open_comment]
        below = self.lines[index + 1 : end]
        text = "".join(part.rstrip("\r\n") + "\n" for part in (own, *(each.text for each in below)))
        links: dict[str, None] = {}
        for part in (parse_line(own) if line.shared else line, *below):
            for pointer in part.pointers:
                other = pointer.resolve(self.path, files)
                # A bare name is only a mention, and matters where it is all that keeps its note in reach.
                matters = pointer.is_link or self._is_only_mention(pointer)
                if matters and other not in (None, target, self.path):
                    links[part.text[pointer.start : pointer.end]] = None
        title, hook = self.words(index, number)
        return Entry(
            target, slot.pointer.anchor, title, hook, index, text, end, number, missing, tuple(links)
        )

    def _is_only_mention(self, pointer: Pointer) -> bool:
        return all(len(self._by_stem.get(stem, ())) <= 1 for stem in pointer.stems)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _mask_blocks(text: str, raw: list[str], lines: list[Line]) -> tuple[Block, ...]:
    """Blank out, in `lines`, the pointers of the header, of code fences and of comments."""
    layout = find_layout(text)
    done = len(split_lines(text[: layout.end])) if layout else 0
    blocks = [Block(0, done)] if done else []
    lines[:done] = map(Line, raw[:done])
    if "```" not in text and "~~~" not in text and "<!--" not in text:
        return tuple(blocks)
    index = done
    closer = -1
    while index < len(lines):
        line, last = lines[index], None
        if line.opens_fence:
            last = fence_end(raw, index)
        elif line.open_comment is not None:
            if closer <= index:
                closer = comment_end(raw, index + 1) or len(lines)
            last = closer if closer < len(lines) else None
            if line.text[: line.open_comment].strip(" \t>-*+") and not _closes_soon(raw, index, last):
                after_comment = bool(blocks) and blocks[-1].stop > index
                lines[index] = (
                    replace(line, open_comment=None) if after_comment else _with_literal_opener(line)
                )
                index += 1
                continue
            visible = tuple(pointer for pointer in line.pointers if pointer.end <= line.open_comment)
            lines[index] = replace(line, pointers=visible, stems=stems_of(visible))
        else:
            index += 1
            continue
        stop = len(lines) if last is None else last + 1
        lines[index + 1 : stop] = map(Line, raw[index + 1 : stop])
        blocks.append(Block(index, stop, last is not None))
        index = stop
        if last is not None and not line.opens_fence:
            lines[last] = prose_line(raw[last], raw[last].index("-->") + 3)
            index = last
    return tuple(blocks)


def _closes_soon(raw: list[str], start: int, last: int | None) -> bool:
    """A comment that opens in mid-line counts only if it closes within its paragraph or list item."""
    if last is None or last - start > 50:
        return False
    between = raw[start + 1 : last + 1]
    return all(line.strip() and not line.startswith(("- ", "* ")) and "<!--" not in line for line in between)


def _with_literal_opener(line: Line) -> Line:
    """The line as read with its unclosed `<!--` taken for text."""
    at = line.open_comment or 0
    return replace(parse_line(line.text[:at] + line.text[at:].replace("<!--", "<!__")), text=line.text)


def is_overflow(path: str) -> bool:
    return OVERFLOW.fullmatch(path) is not None


def may_be_subindex(path: str, text: str) -> bool:
    """A test that errs towards yes, and is far cheaper than parsing every record as a page."""
    if _INDEX_NAME.search(stem_of(path)):
        return True
    # One character is found many times faster than two, so each count is skipped where it must be low.
    links = max(
        text.count(".md") if "." in text else 0,
        text.count("](") if "]" in text else 0,
        text.count("[[") if "[" in text else 0,
        len(_LEADING_STEM.findall(text)),
    )
    # An entry may be wrapped over a few lines, and entries have to take half of them.
    return links >= 5 and 8 * links >= text.count("\n") - text.count("\n\n")


def is_subindex(page: Page, files: Files) -> bool:
    """Whether the pointers on this page keep their files from being orphans."""
    if is_overflow(page.path):
        return True
    if len(page.stems) < 3 or len(page.targets(files) - {page.path}) < 3:
        return False
    if _INDEX_NAME.search(stem_of(page.path)):
        return True
    entries = [entry for entry in page.entries(files) if entry.target is not None]
    taken = {index for entry in entries for index in range(entry.line, entry.end_line)}
    skipped = {index for block in page.blocks for index in range(block.start, block.stop)}
    written = sum(bool(line.text.strip()) for index, line in enumerate(page.lines) if index not in skipped)
    return len(entries) >= 5 and 2 * len(taken) >= written


def changed_stems(before: Page | None, after: Page | None) -> set[str]:
    """The stems of all files whose entries can differ between two states of a page."""
    if not before or not after or before.blocks != after.blocks:
        return {stem for page in (before, after) if page for stem in page.stems}
    old, new = before.lines, after.lines
    head, shorter = 0, min(len(old), len(new))
    while head < shorter and old[head].text == new[head].text:
        head += 1
    tail = 0
    while tail < shorter - head and old[-1 - tail].text == new[-1 - tail].text:
        tail += 1
    # A hook may be wrapped over several lines, and the line after a change may stop being part of one.
    while head and (before.is_wrapped(head) or after.is_wrapped(head)):
        head -= 1
    middles = (lines[head : len(lines) - tail + 1] for lines in (old, new))
    stems = {stem for middle in middles for line in middle for stem in line.stems}
    # Most of those have only shifted, when one entry has left the top and another has come at the end.
    return {stem for stem in stems if not (line := before.lone_line(stem)) or line != after.lone_line(stem)}
