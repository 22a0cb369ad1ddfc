"""Parses one line of an index page into its pointers and slots.

A slot is the part of a line that has the form of an entry. A line has slots in three cases:
- It starts with a pointer, after any bullet, bold or emoji: `- [A](a.md) — hook`. Unless the pointer is a
  link in a list item, it must be alone or be followed by a separator, so that a sentence is not an entry.
- It lists several pointers, with or without a label: `Tools: [A](a.md) · [B](b.md)`. Each has a slot.
- It is a table row with a pointer at the start of a cell. A row has at most one slot.

The result depends only on the line's text, so an edited page can reuse its unchanged lines. Whether a slot
really is an entry also depends on the nearby lines and on which files exist, which page.py decides.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from memd.markdown.blocks import BULLET, fence_of
from memd.markdown.header import ANY_TYPE
from memd.markdown.pointers import Pointer, Scan, scan

# Lines of more characters than this are cached.
_LONG_LINE = 1000

# A line's indent and `>` marks, then any bullet or number, with its checkbox: `  - [x] `.
_MARKER = re.compile(rf"[ \t>]*+(?P<bullet>{BULLET}[ \t]++(?:\[[ xX]\][ \t]++)?)?")
# One piece of decoration before a pointer, such as bold, an emoji, a star or an arrow: any character but a
# letter, digit, quote, opening bracket, `#` or `|`. U+2139, keycaps and `:shortcodes:` are emoji too.
_DECORATION = r"(?:[^\w\"'`#|<(\[“‘「（]|_|\u2139|\d\ufe0f?\u20e3|:[a-z_]{2,30}:)"
_DECORATIONS = re.compile(rf"{_DECORATION}*+")
# The marks that close bold, italics or strikethrough after a pointer: `**` or `:**`.
_CLOSING_EMPHASIS = re.compile(r":?[*_~]{1,6}+(?!\w)")
# A dash or an arrow before a hook: `—`, `→`, `->` or `--`. It also matches a dash that a wrong encoding has
# garbled (`â€”` and the like), and undecodable bytes.
_DASH = r"[—–―→⇒]++|â€[”“\"]|ג€”|вЂ”|ΓÇö|\x97|[\ufffd\udc80-\udcff]++|[-=]>|-{1,3}(?=\s|\Z)"
# A dash or a colon right after a pointer and its emphasis.
_DASH_AFTER = re.compile(rf"[*_~]*+\s*+(?:{_DASH}|[:：])")
# An arrow, a dash or a colon right before a pointer and its emphasis.
_DASH_BEFORE = re.compile(rf"(?:{_DASH}|[:：])[\s*_]*+\Z")
# The text between a pointer and its hook: a dash, or punctuation such as `:`, with the spaces around it.
_HOOK_SEPARATOR = re.compile(rf"\s*+(?:{_DASH}|[:：;；·•,|](?!\w)|[：；])\s*+")
# The whole text between two listed pointers that have no hook between them: ` · `, `, ` or just spaces.
_POINTER_GAP = re.compile(
    rf"[*_~]*+(?P<delimiter>\s*+[·•・|,;/+&、，；]\s*+|\s++(?!{_DASH}|:)){_DECORATION}*+"
)
# The characters that can end a hook and start the next entry. The value is whether the character is
# unambiguous: a semicolon may also be punctuation inside a hook.
_DELIMITERS = {"·": True, "•": True, "・": True, "|": True, ";": False, "；": False}
# The end of the label before a list of links: a colon, a dash or `**`.
_LABEL_END = re.compile(rf"(?:[:：]|{_DASH}|\*\*){_DECORATION}*+\Z")
# A table cell that is only a number, a date or a record type.
_NOT_A_HOOK = re.compile(rf"[\d\s/.:-]++|{ANY_TYPE}")
# The start of a heading, table row, quote, comment or horizontal rule.
_NEW_BLOCK = re.compile(r"#{1,6}\s|[|>]|<!--|[-*_=]{3,}+\s*+\Z")


class Slot(Struct, frozen=True, gc=False):
    """The position of one entry in its line, as offsets.

    `start` to `end` covers the entry, without the bullet or the delimiters between entries.
    """

    pointer: Pointer
    start: int
    head_end: int
    """The end of the pointer and of any emphasis around it."""
    hook: tuple[int, int]
    """The span of the hook, which is empty if there is none."""
    end: int


class Line(Struct, frozen=True, gc=False):
    """One parsed line of a page."""

    text: str
    """Includes the line end."""
    pointers: tuple[Pointer, ...] = ()
    """All pointers on the line, whether entries or not, except URLs."""
    stems: tuple[str, ...] = ()
    slots: tuple[Slot, ...] = ()
    shared: bool = False
    """Whether an entry here shares the line with other entries or with a label."""
    is_item: bool = False
    """Whether the line is a list item."""
    is_row: bool = False
    """Whether the line is a table row."""
    is_indented_text: bool = False
    """Whether the line is indented and starts no item or block, so that it may continue the line above."""
    opens_fence: bool = False
    open_comment: int | None = None
    """The offset of a `<!--` that this line does not close."""


def parse_line(text: str) -> Line:
    return _parse(text) if len(text) <= _LONG_LINE else _cached_parse(text)


def prose_line(text: str, start: int) -> Line:
    """Parse a line on which a comment from above ends at offset `start`. It gets pointers, but no slots."""
    found = scan(text, start)
    pointers = tuple(pointer for pointer in found.pointers if pointer.kind != "url")
    return Line(text, pointers, stems_of(pointers), open_comment=found.open_comment)


def stems_of(pointers: tuple[Pointer, ...]) -> tuple[str, ...]:
    """Return the stems of all these pointers, in order and without duplicates."""
    return tuple(dict.fromkeys(stem for pointer in pointers for stem in pointer.stems))


def _parse(text: str) -> Line:
    if fence_of(text):
        return Line(text, opens_fence=True)
    content = text.rstrip()
    found = scan(content)
    marker = _MARKER.match(content)
    assert marker is not None
    is_item = marker["bullet"] is not None or content.strip() in ("-", "*", "+")
    is_row = not is_item and bool(found.pipes) and found.pipes[0] == marker.end()
    slots: list[Slot] = []
    shared = False
    if found.pointers and is_row:
        row = content[: found.open_comment].rstrip()
        slots = _table_row_slots(row, found if found.open_comment is None else scan(row))
    elif found.pointers and not content.startswith("#", marker.end()):
        slots, shared = _list_slots(content, found, marker.end(), is_item)
    indented = content.startswith((" ", "\t")) and not is_item and not _NEW_BLOCK.match(content.lstrip())
    pointers = tuple(pointer for pointer in found.pointers if pointer.kind != "url")
    return Line(
        text,
        pointers,
        stems_of(pointers),
        tuple(slots),
        shared,
        is_item,
        is_row,
        indented,
        False,
        found.open_comment,
    )


# One edit parses the entry's line many times. For a huge line, that would be most of the edit's cost.
_cached_parse = lru_cache(maxsize=4)(_parse)


def has_dash(text: str, pointer: Pointer) -> bool:
    """Return whether a dash or a colon follows the pointer, which suggests an entry and not a sentence."""
    return _DASH_AFTER.match(text, pointer.end) is not None


def follows_label(line: Line, pointer: Pointer) -> bool:
    """Return whether a list item has the form `- Label → pointer`, with or without a hook after that."""
    if not line.is_item or not _DASH_BEFORE.search(line.text, max(0, pointer.start - 12), pointer.start):
        return False
    return has_dash(line.text, pointer) or not line.text[pointer.end : pointer.end + 12].strip(" \t\r\n*_.")


def _trim(text: str, start: int, stop: int) -> tuple[int, int]:
    """Return the span from `start` to `stop` without its outer whitespace."""
    part = text[start:stop]
    stop = start + len(part.rstrip())
    return min(stop, start + len(part) - len(part.lstrip())), stop


def _slot(text: str, pointer: Pointer, start: int, stop: int) -> Slot:
    """Build the slot for the entry between `start` and `stop`, by locating the hook after `pointer`."""
    head_end = pointer.end
    opener = text[start : pointer.start]
    if closers := _CLOSING_EMPHASIS.match(text, head_end, stop):
        head_end = closers.end() if closers[0][-1] in opener else head_end
    stop = max(head_end, _trim(text, head_end, stop)[1])
    separator = _HOOK_SEPARATOR.match(text, head_end, stop)
    hook_start, hook_end = _trim(text, separator.end() if separator else head_end, stop)
    for mark in ("**", "~~"):
        # In `**[A](a.md) — hook**` the final `**` closes the first one, and is not part of the hook.
        spans_hook = head_end == pointer.end and opener.count(mark) == 1
        if spans_hook and text.count(mark, hook_start, hook_end) == 1 and text.endswith(mark, 0, hook_end):
            hook_start, hook_end = _trim(text, hook_start, hook_end - 2)
    return Slot(pointer, start, head_end, (hook_start, hook_end), stop)


def _list_slots(text: str, found: Scan, start: int, is_item: bool) -> tuple[list[Slot], bool]:
    """Return the slots of a line that is not a table row, and whether the line is `shared`.

    `start` is the offset after the line's indent and bullet.
    """
    stop = len(text) if found.open_comment is None else found.open_comment
    if found.comments and found.comments[-1][1] == len(text):
        stop = found.comments[-1][0]
    pointers = [pointer for pointer in found.pointers if pointer.end <= stop]
    if not pointers:
        return [], False
    starts_with_entry = _starts_with_entry(text, pointers, start, stop, is_item)
    if not starts_with_entry:
        pointers = _labelled_pointers(text, pointers, is_item)
        if not pointers or not _is_label(text[: pointers[0].start]):
            return [], False
        start = pointers[0].start
        # Bold around the first link belongs to the entry, and not to the label.
        start -= 2 * (text.endswith("**", 0, start) and text.startswith("**", pointers[0].end))
    slots = []
    comments = {end: begin for begin, end in found.comments}
    current = pointers[0]
    for previous, pointer in pairwise(pointers):
        delimiter = _delimiter(text, previous, pointer, adjacent=previous is current)
        if delimiter is not None and (pointer.is_link or not pointers[0].is_link):
            slot = _slot(text, current, start, delimiter[0])
            # A trailing comment is not part of the hook. It stays in the slot, to be removed with the entry.
            if slot.end in comments:
                slot = replace(_slot(text, current, start, comments[slot.end]), end=slot.end)
            slots.append(slot)
            current, start = pointer, delimiter[1]
    slots.append(_slot(text, current, start, stop))
    return slots, len(slots) > 1 or not starts_with_entry


def _starts_with_entry(text: str, pointers: list[Pointer], start: int, stop: int, is_item: bool) -> bool:
    """Return whether the line starts with a pointer that has a slot. The module docstring has the rules."""
    first = pointers[0]
    if not _DECORATIONS.fullmatch(text, start, first.start):
        return False
    if (is_item and first.is_link) or not text[first.end : stop].strip(" \t*_~"):
        return True
    if len(pointers) > 1 and _delimiter(text, first, pointers[1], adjacent=True, strict=True):
        return True
    return has_dash(text, first) or (is_item and text[first.end : first.end + 2] in ("; ", " ·", " ("))


def _labelled_pointers(text: str, pointers: list[Pointer], is_item: bool) -> list[Pointer]:
    """Return the pointers of `Label: [A](a.md) · [B](b.md)` from the first link on, or [] for other lines."""
    index = next((index for index, pointer in enumerate(pointers) if pointer.is_link), len(pointers))
    if index + 1 >= len(pointers) or not pointers[index + 1].is_link:
        return []
    first, second = pointers[index : index + 2]
    label = text[max(0, first.start - 12) : first.start]
    if _LABEL_END.search(label) and _delimiter(text, first, second, adjacent=True, strict=not is_item):
        return pointers[index:]
    return []


def _is_label(text: str) -> bool:
    """Return whether `text` alone is plain prose. It will be alone once the entries after it are removed."""
    alone = _parse(text)
    return not (alone.slots or alone.opens_fence)


def _delimiter(
    text: str, previous: Pointer, pointer: Pointer, *, adjacent: bool, strict: bool = False
) -> tuple[int, int] | None:
    """Return the span of the delimiter that makes `pointer` a new entry, or None if it is part of a hook.

    `previous` is the pointer before it. `adjacent` means that `previous` starts the current entry, so the two
    may be listed with no hook between them. With `strict`, a comma or a space is not enough.
    """
    if adjacent and (gap := _POINTER_GAP.fullmatch(text, previous.end, pointer.start)):
        unambiguous = _DELIMITERS.get(gap["delimiter"].strip(), False)
        if unambiguous or not (strict or has_dash(text, previous)):
            return gap.span("delimiter")
    # Otherwise look just before the pointer for a delimiter that ends the previous entry's hook.
    near = max(previous.end, pointer.start - 16)
    at = max(text.rfind(mark, near, pointer.start) for mark in _DELIMITERS)
    if at < 0 or text[at - 1] == "\\" or not _DECORATIONS.fullmatch(text, at + 1, pointer.start):
        return None
    if (_DELIMITERS[text[at]] and pointer.is_link) or has_dash(text, pointer):
        return at, pointer.start - len(text[at + 1 : pointer.start].lstrip())
    return None


def _table_row_slots(text: str, found: Scan) -> list[Slot]:
    """Return the one slot of a table row, or [] if no cell starts with a suitable pointer.

    The hook is the rest of the pointer's cell. If that is empty, it is the first other cell that looks like a
    hook, trying those to the right first.
    """
    bounds = found.pipes if found.pipes[-1] == len(text) - 1 else [*found.pipes, len(text)]
    cells = [(left + 1, right) for left, right in pairwise(bounds)]
    starts = [pointer.start for pointer in found.pointers]
    ranked = []
    for index, (left, right) in enumerate(cells):
        at = bisect_left(starts, left)
        if at == len(starts) or starts[at] >= right or not _DECORATIONS.fullmatch(text, left, starts[at]):
            continue
        pointer = found.pointers[at]
        slot = _slot(text, pointer, left, right)
        alone = slot.hook[0] == slot.hook[1]
        if pointer.kind != "url" and (alone or pointer.is_link):
            # Lowest wins: links, then names, then stems. Among those, a pointer that is in the first cell or
            # alone in its cell, and then the leftmost.
            rank = (not pointer.is_link, pointer.kind == "stem", index > 0 and not alone, index)
            ranked.append((rank, slot))
    if not ranked:
        return []
    (*_, index), slot = min(ranked, key=lambda each: each[0])
    others = cells[index + 1 :] + cells[:index][::-1]
    if slot.hook[0] < slot.hook[1] or not others:
        return [slot]
    spans = [_trim(text, *cell) for cell in others]
    hook = next((span for span in spans if not _NOT_A_HOOK.fullmatch(text, *span)), spans[0])
    return [Slot(slot.pointer, slot.start, slot.head_end, hook, slot.end)]
