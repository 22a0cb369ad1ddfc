"""Parses the index, an overflow page or a sub-index into lines, pointers and entries.

line.py parses each line alone. This module adds the rules that need the other lines, or the files:
- The header, code fences and comments contain no pointers.
- An indented line under an entry continues that entry's hook, unless it looks like another entry.
- A slot (the part of a line that has the form of an entry) is an entry if its pointer resolves to a file, or
  is a link to a missing `.md` file.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator

from msgspec import Struct
from msgspec.structs import replace

from memd.markdown.blocks import comment_end, fence_end
from memd.markdown.fields import find_layout
from memd.markdown.inline import unescape
from memd.markdown.line import Line, Slot, follows_label, has_dash, parse_line, prose_line, stems_of
from memd.markdown.pointers import Files, Pointer, stem_of
from memd.markdown.text import split_lines

OVERFLOW = re.compile(r"MEMORY-overflow-([1-9][0-9]{0,8})\.md")
EARLIER = "# Earlier text, taken out of the index on "
"""With a date, the heading on an overflow page above text that an agent or a person took out of the index."""
# After a line that ends with one of these, an indented pointer is a new entry.
_ENDS_A_PHRASE = ("·", "•", "|", ":", "：")


class Entry(Struct, frozen=True, gc=False):
    """One entry on a page: a pointer that starts its line, or is in a list of links or in a table row."""

    target: str | None
    """The path of the file that the entry points to, or None if the link is dead."""
    anchor: str
    title: str
    hook: str
    line: int
    """The index of the entry's first line."""
    text: str
    """The entry as whole lines that can be put on another page, each ending in "\\n"."""
    end_line: int
    """The index of the line after the entry's last."""
    slot: int
    """The entry's index among the slots of its line."""
    missing: str | None = None
    """The path that a dead link names."""
    links: tuple[str, ...] = ()
    """The text of each pointer to another record inside this entry. An edit must not lose these."""


class Block(Struct, frozen=True):
    """A range of lines that holds no entries: the header, a code fence or a multi-line comment."""

    start: int
    stop: int
    closed: bool = True


class Page(Struct, frozen=True):
    """A parsed page. It is immutable: each edit in entries.py returns a new one."""

    path: str
    text: str
    eol: str
    lines: tuple[Line, ...]
    blocks: tuple[Block, ...]
    _unmasked: tuple[Line, ...]
    """Each line as parsed alone, ignoring blocks. The next version of the page reuses these."""
    _by_stem: dict[str, list[int]]
    """For each stem, the indexes of the lines that have a pointer with that stem."""
    _entry_cache: dict[str, Entry] = {}
    """The entries looked up so far, by path, that do not depend on which other files exist."""

    @classmethod
    def parse(cls, path: str, text: str, eol: str, like: Page | None = None) -> Page:
        """Parse `text`. `like` is another version of the page, whose parsed lines are reused."""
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
        """Return a new version of this page with different text."""
        return Page.parse(self.path, text, self.eol, self)

    @property
    def stems(self) -> Collection[str]:
        """The stems of all pointers on the page. A file whose stem and alias are not among them has none."""
        return self._by_stem.keys()

    @property
    def earlier_start(self) -> int:
        """The index of the line at which an overflow page's earlier text starts, or else of its end."""
        if EARLIER not in self.text or not is_overflow(self.path):
            return len(self.lines)
        starts = (index for index, line in enumerate(self.lines) if line.text.startswith(EARLIER))
        return next(starts, len(self.lines))

    def pointers_to(self, path: str, files: Files) -> Iterator[tuple[int, Pointer]]:
        """Yield each pointer to the file, whether or not it is an entry, with the index of its line."""
        stems = self._stems_for(path, files)
        for index in self._lines_with(stems):
            for pointer in self.lines[index].pointers:
                if not stems.isdisjoint(pointer.stems) and pointer.resolve(self.path, files) == path:
                    yield index, pointer

    def entries_for(self, path: str, files: Files) -> Iterator[Entry]:
        """Yield each entry for the file, in order."""
        stems = self._stems_for(path, files)
        for index in self._lines_with(stems):
            for number, slot in enumerate(self.slots(index)):
                if (
                    not stems.isdisjoint(slot.pointer.stems)
                    and slot.pointer.resolve(self.path, files) == path
                ):
                    yield self._entry(index, number, path, None, files)

    def entry(self, path: str, files: Files) -> Entry | None:
        """Return the first entry for the file, or None."""
        by_alias = files.alias_of(path) in self._by_stem
        if not by_alias and (entry := self._entry_cache.get(path)) and files.has(path):
            return entry
        entry = next(self.entries_for(path, files), None)
        if entry and not by_alias and self._is_cacheable(entry, path):
            self._entry_cache[path] = entry
        return entry

    def _stems_for(self, path: str, files: Files) -> set[str]:
        return {stem for stem in (stem_of(path), files.alias_of(path)) if stem and stem in self._by_stem}

    def _lines_with(self, stems: set[str]) -> list[int]:
        return sorted({index for stem in stems for index in self._by_stem[stem]})

    def lone_line(self, stem: str) -> str | None:
        """Return the text of the only line with this stem, or None if there is not exactly one.

        Also return None if that line or the next is indented text, since the entry may then span lines.
        """
        found = self._by_stem.get(stem, ())
        near = self.lines[found[0] : found[0] + 2] if len(found) == 1 else ()
        return near[0].text if near and not any(line.is_indented_text for line in near) else None

    def _is_cacheable(self, entry: Entry, path: str) -> bool:
        """Return whether adding or removing other files cannot change this entry.

        That holds for a single line with a single pointer that spells out `path`, if it is the first line
        with that stem and the page is in the store's top folder.
        """
        pointers = self.lines[entry.line].pointers
        alone = len(pointers) == 1 and entry.end_line == entry.line + 1
        first = self._by_stem[stem_of(path)][0] == entry.line
        return alone and first and "/" not in self.path and pointers[0].spellings == (path,)

    def entries(self, files: Files) -> list[Entry]:
        """Return all entries in order, including those with a dead link."""
        found = []
        for index in range(len(self.lines)):
            for number, slot in enumerate(self.slots(index)):
                target = slot.pointer.resolve(self.path, files)
                missing = slot.pointer.missing(self.path, files) if target is None else None
                if target is not None or missing is not None:
                    found.append(self._entry(index, number, target, missing, files))
        return found

    def targets(self, files: Files) -> set[str]:
        """Return the paths of the files that any pointer on the page resolves to."""
        resolved = (pointer.resolve(self.path, files) for line in self.lines for pointer in line.pointers)
        return {path for path in resolved if path is not None}

    def missing(self, files: Files) -> set[str]:
        """Return the paths of the `.md` files that Markdown links on the page name, but that do not exist."""
        named = (pointer.missing(self.path, files) for line in self.lines for pointer in line.pointers)
        return {path for path in named if path is not None}

    def slots(self, index: int) -> tuple[Slot, ...]:
        """Return the slots of the line at `index`. A line that continues the one above has none."""
        slots = self.lines[index].slots
        return () if slots and self.is_wrapped(index) else slots

    def listed(self, index: int) -> list[Pointer]:
        """Return the pointers that a line lists, as entries or after a label, and does not just mention."""
        line, in_slots = self.lines[index], {slot.pointer.start for slot in self.slots(index)}
        return [each for each in line.pointers if each.start in in_slots or follows_label(line, each)]

    def is_wrapped(self, index: int) -> bool:
        """Return whether the line at `index` is an indented continuation of the line above."""
        if not 0 < index < len(self.lines) or not self.lines[index].is_indented_text:
            return False
        line, above = self.lines[index], self.lines[index - 1]
        if line.open_comment is not None or not (above.is_item or above.is_indented_text or above.slots):
            return False
        if not line.slots:
            return not above.is_row
        # The line has a slot, so it is either another entry or a sentence that was wrapped before a link.
        if line.shared or above.is_row or has_dash(line.text, line.slots[0].pointer):
            return False
        after_link = bool(above.slots) and above.slots[-1].end == above.slots[-1].head_end
        return not (after_link or above.text.rstrip().endswith(_ENDS_A_PHRASE))

    def children_end(self, entry: Entry) -> int:
        """Return the index of the line after an entry's children, which are the lines indented under it."""
        return self.nested_end(entry.line, entry.end_line)

    def nested_end(self, parent: int, start: int) -> int:
        """Return the index after the lines from `start` on that are indented deeper than line `parent`.

        Blank lines between them count, and so does the whole of a code fence or comment that one opens.
        """
        depth, end, ahead = indent(self.lines[parent].text), start, start
        while ahead < len(self.lines):
            text = self.lines[ahead].text
            if not text.strip():
                ahead += 1
            elif indent(text) > depth:
                ahead = end = self._block_end(ahead)
            else:
                break
        return end

    def _block_end(self, index: int) -> int:
        """Return the index after a line and any block that it opens."""
        at = bisect_left(self.blocks, index, key=lambda block: block.start)
        opens = at < len(self.blocks) and self.blocks[at].start == index
        return self.blocks[at].stop if opens else index + 1

    def wrapped_end(self, index: int, number: int) -> int:
        """Return the index of the line after slot `number` of line `index` and its continuation lines.

        Only the last slot of a line can have continuation lines.
        """
        end = index + 1
        while number == len(self.lines[index].slots) - 1 and self.is_wrapped(end):
            end += 1
        return end

    def words(self, index: int, number: int) -> tuple[str, str]:
        """Return the title and the hook of slot `number` of line `index`, as plain text."""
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
        """Build the `Entry` for slot `number` of line `index`."""
        line = self.lines[index]
        slot = line.slots[number]
        end = self.wrapped_end(index, number)
        first_line = (
            f"- {line.text[slot.start : slot.end]}" if line.shared else line.text[: line.open_comment]
        )
        below = self.lines[index + 1 : end]
        text = "".join(part.rstrip("\r\n") + "\n" for part in (first_line, *(each.text for each in below)))
        links: dict[str, None] = {}
        for part in (parse_line(first_line) if line.shared else line, *below):
            for pointer in part.pointers:
                other = pointer.resolve(self.path, files)
                # A bare name is kept only if its record might become an orphan without it.
                must_keep = pointer.is_link or self._is_only_mention(pointer)
                if must_keep and other not in (None, target, self.path):
                    links[part.text[pointer.start : pointer.end]] = None
        title, hook = self.words(index, number)
        return Entry(
            target, slot.pointer.anchor, title, hook, index, text, end, number, missing, tuple(links)
        )

    def _is_only_mention(self, pointer: Pointer) -> bool:
        """Return whether no other line of the page has a pointer with the same stem."""
        return all(len(self._by_stem.get(stem, ())) <= 1 for stem in pointer.stems)


def indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def _mask_blocks(text: str, raw: list[str], lines: list[Line]) -> tuple[Block, ...]:
    """Find the page's blocks, and change `lines` in place so that the lines in blocks have no pointers.

    `raw` is the text of each line.
    """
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
            # `closer` is the next line with `-->`. Reusing it keeps a page of many `<!--` linear.
            if closer <= index:
                closer = comment_end(raw, index + 1) or len(lines)
            last = closer if closer < len(lines) else None
            if line.text[: line.open_comment].strip(" \t>-*+") and not _closes_soon(raw, index, last):
                # This `<!--` is in mid-line and is not closed nearby, so it is ordinary text.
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
            # The text after `-->` is outside the comment, and may open another one.
            lines[last] = prose_line(raw[last], raw[last].index("-->") + 3)
            index = last
    return tuple(blocks)


def _closes_soon(raw: list[str], start: int, last: int | None) -> bool:
    """Return whether a comment that opens on line `start` closes within the same paragraph or list item.

    `last` is the line that closes it. A `<!--` in mid-line only counts as a comment if this holds.
    """
    if last is None or last - start > 50:
        return False
    between = raw[start + 1 : last + 1]
    return all(line.strip() and not line.startswith(("- ", "* ")) and "<!--" not in line for line in between)


def _with_literal_opener(line: Line) -> Line:
    """Parse the line again, treating its unclosed `<!--` as ordinary text."""
    at = line.open_comment or 0
    return replace(parse_line(line.text[:at] + line.text[at:].replace("<!--", "<!__")), text=line.text)


def is_overflow(path: str) -> bool:
    return OVERFLOW.fullmatch(path) is not None


def changed_stems(before: Page | None, after: Page | None) -> set[str]:
    """Return the stems of all files whose entries may differ between two versions of a page."""
    if not before or not after or before.blocks != after.blocks:
        return {stem for page in (before, after) if page for stem in page.stems}
    old, new = before.lines, after.lines
    head, shorter = 0, min(len(old), len(new))
    while head < shorter and old[head].text == new[head].text:
        head += 1
    tail = 0
    while tail < shorter - head and old[-1 - tail].text == new[-1 - tail].text:
        tail += 1
    # Widen the changed range, since a hook may be wrapped over several lines, and a change can decide whether
    # the next line is a continuation.
    while head and (before.is_wrapped(head) or after.is_wrapped(head)):
        head -= 1
    middles = (lines[head : len(lines) - tail + 1] for lines in (old, new))
    stems = {stem for middle in middles for line in middle for stem in line.stems}
    # Leave out the lines that only shifted, as most do when one entry leaves the top and one joins the end.
    return {stem for stem in stems if not (line := before.lone_line(stem)) or line != after.lone_line(stem)}
