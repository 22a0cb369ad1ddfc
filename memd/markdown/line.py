"""One line of an index: its pointers, and which of them stand as entries.

This is decided by the line's text alone, so an edited page keeps its other lines. Whether a slot holds an
entry also depends on the lines around it and on the files, which is page.py's part.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from memd.markdown.blocks import fence_of
from memd.markdown.pointers import Pointer, Scan, scan

_LONG_LINE = 1000

_MARKER = re.compile(r"[ \t>]*+(?P<bullet>(?:[-*+•]|\d{1,9}[.)])[ \t]++(?:\[[ xX]\][ \t]++)?)?")
# Bold, emoji, stars and arrows: all but words, quotes, brackets and what marks a heading.
_ORNAMENT = r"(?:[^\w\"'`#|<(\[“‘「（]|_|\u2139|\d\ufe0f?\u20e3|:[a-z_]{2,30}:)"
_ORNAMENTS = re.compile(rf"{_ORNAMENT}*+")
_CLOSERS = re.compile(r":?[*_~]{1,6}+(?!\w)")
_DASH = r"[—–―→⇒]++|â€[”“\"]|ג€”|вЂ”|ΓÇö|\x97|[\ufffd\udc80-\udcff]++|[-=]>|-{1,3}(?=\s|\Z)"
_DASH_AFTER = re.compile(rf"[*_~]*+\s*+(?:{_DASH}|[:：])")
_SEPARATOR = re.compile(rf"\s*+(?:{_DASH}|[:：;；·•,|](?!\w)|[：；])\s*+")
_ROW_GAP = re.compile(rf"[*_~]*+(?P<joint>\s*+[·•・|,;/+&、，；]\s*+|\s++(?!{_DASH}|:)){_ORNAMENT}*+")
_JOINTS = {"·": True, "•": True, "・": True, "|": True, ";": False, "；": False}
_LABEL_END = re.compile(rf"(?:[:：]|{_DASH}|\*\*){_ORNAMENT}*+\Z")
_NOT_A_HOOK = re.compile(r"[\d\s/.:-]++|user|feedback|project|reference")
_NEW_BLOCK = re.compile(r"#{1,6}\s|[|>]|<!--|[-*_=]{3,}+\s*+\Z")


class StoreSlot(Struct, frozen=True, gc=False):
    """The place of one entry in its line, as offsets.

    It runs from `start` to `end`, without the bullet or what joins it to a neighbour. `head_end`
    is past the pointer and its bold. The hook is the span `hook`, which is empty if there is none.
    """

    pointer: Pointer
    start: int
    head_end: int
    hook: tuple[int, int]
    end: int


class Line(Struct, frozen=True, gc=False):
    """`text` has its line end. A `shared` line has several slots, or a label that is not theirs."""

    text: str
    pointers: tuple[Pointer, ...] = ()
    stems: tuple[str, ...] = ()
    slots: tuple[StoreSlot, ...] = ()
    shared: bool = False
    is_item: bool = False
    is_row: bool = False
    is_indented_text: bool = False
    opens_fence: bool = False
    open_comment: int | None = None


def parse_line(text: str) -> Line:
    return _parse(text) if len(text) <= _LONG_LINE else _remembered(text)


def prose_line(text: str, start: int) -> Line:
    """A line that is in a comment up to `start`, so that its pointers are no entries."""
    found = scan(text, start)
    pointers = tuple(pointer for pointer in found.pointers if pointer.kind != "url")
    return Line(text, pointers, stems_of(pointers), open_comment=found.open_comment)


def stems_of(pointers: tuple[Pointer, ...]) -> tuple[str, ...]:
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
    slots: list[StoreSlot] = []
    shared = False
    if found.pointers and is_row:
        row = content[: found.open_comment].rstrip()
        slots = _row_slots(row, found if found.open_comment is None else scan(row))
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


# An edit reads an entry's line alone many times over, and a huge line would be most of its cost.
_remembered = lru_cache(maxsize=4)(_parse)


def has_dash(text: str, pointer: Pointer) -> bool:
    """Whether a dash or a colon follows the pointer, as in an entry and not in a sentence."""
    return _DASH_AFTER.match(text, pointer.end) is not None


def _trim(text: str, start: int, stop: int) -> tuple[int, int]:
    part = text[start:stop]
    stop = start + len(part.rstrip())
    return min(stop, start + len(part) - len(part.lstrip())), stop


def _slot(text: str, pointer: Pointer, start: int, stop: int) -> StoreSlot:
    head_end = pointer.end
    opener = text[start : pointer.start]
    if closers := _CLOSERS.match(text, head_end, stop):
        head_end = closers.end() if closers[0][-1] in opener else head_end
    stop = max(head_end, _trim(text, head_end, stop)[1])
    separator = _SEPARATOR.match(text, head_end, stop)
    hook_start, hook_end = _trim(text, separator.end() if separator else head_end, stop)
    for mark in ("**", "~~"):
        # In `**[A](a.md) — hook**` the last mark closes what the first opened.
        spans_hook = head_end == pointer.end and opener.count(mark) == 1
        if spans_hook and text.count(mark, hook_start, hook_end) == 1 and text.endswith(mark, 0, hook_end):
            hook_start, hook_end = _trim(text, hook_start, hook_end - 2)
    return StoreSlot(pointer, start, head_end, (hook_start, hook_end), stop)


def _list_slots(text: str, found: Scan, start: int, is_item: bool) -> tuple[list[StoreSlot], bool]:
    stop = len(text) if found.open_comment is None else found.open_comment
    if found.comments and found.comments[-1][1] == len(text):
        stop = found.comments[-1][0]
    pointers = [pointer for pointer in found.pointers if pointer.end <= stop]
    if not pointers:
        return [], False
    leads = _leads(text, pointers, start, stop, is_item)
    if not leads:
        pointers = _labelled_row(text, pointers, is_item)
        if not pointers or not _is_label(text[: pointers[0].start]):
            return [], False
        start = pointers[0].start
        start -= 2 * (text.endswith("**", 0, start) and text.startswith("**", pointers[0].end))
    slots = []
    comments = {end: begin for begin, end in found.comments}
    current = pointers[0]
    for previous, pointer in pairwise(pointers):
        joint = _joint(text, previous, pointer, adjacent=previous is current)
        if joint is not None and (pointer.is_link or not pointers[0].is_link):
            slot = _slot(text, current, start, joint[0])
            if slot.end in comments:  # As at the line's end, it is no part of the hook. It leaves with it.
                slot = replace(_slot(text, current, start, comments[slot.end]), end=slot.end)
            slots.append(slot)
            current, start = pointer, joint[1]
    slots.append(_slot(text, current, start, stop))
    return slots, len(slots) > 1 or not leads


def _leads(text: str, pointers: list[Pointer], start: int, stop: int, is_item: bool) -> bool:
    first = pointers[0]
    if not _ORNAMENTS.fullmatch(text, start, first.start):
        return False
    if (is_item and first.is_link) or not text[first.end : stop].strip(" \t*_~"):
        return True
    if len(pointers) > 1 and _joint(text, first, pointers[1], adjacent=True, strict=True):
        return True
    return has_dash(text, first) or (is_item and text[first.end : first.end + 2] in ("; ", " ·", " ("))


def _labelled_row(text: str, pointers: list[Pointer], is_item: bool) -> list[Pointer]:
    """The pointers of `Label: [A](a.md) · [B](b.md)`, from the first link on, if the line is such a row."""
    index = next((index for index, pointer in enumerate(pointers) if pointer.is_link), len(pointers))
    if index + 1 >= len(pointers) or not pointers[index + 1].is_link:
        return []
    first, second = pointers[index : index + 2]
    label = text[max(0, first.start - 12) : first.start]
    if _LABEL_END.search(label) and _joint(text, first, second, adjacent=True, strict=not is_item):
        return pointers[index:]
    return []


def _is_label(text: str) -> bool:
    """Whether it is only words when it stands alone, as it will once the row's entries have gone."""
    alone = _parse(text)
    return not (alone.slots or alone.opens_fence)


def _joint(
    text: str, previous: Pointer, pointer: Pointer, *, adjacent: bool, strict: bool = False
) -> tuple[int, int] | None:
    """The span that parts `pointer` from the entry before it, or None if it sits in that entry's hook."""
    if adjacent and (gap := _ROW_GAP.fullmatch(text, previous.end, pointer.start)):
        sure = _JOINTS.get(gap["joint"].strip(), False)
        if sure or not (strict or has_dash(text, previous)):
            return gap.span("joint")
    near = max(previous.end, pointer.start - 16)
    at = max(text.rfind(mark, near, pointer.start) for mark in _JOINTS)
    if at < 0 or text[at - 1] == "\\" or not _ORNAMENTS.fullmatch(text, at + 1, pointer.start):
        return None
    if (_JOINTS[text[at]] and pointer.is_link) or has_dash(text, pointer):
        return at, pointer.start - len(text[at + 1 : pointer.start].lstrip())
    return None


def _row_slots(text: str, found: Scan) -> list[StoreSlot]:
    """A table row is one entry: the pointer that leads its first cell, or else best fills a cell."""
    bounds = found.pipes if found.pipes[-1] == len(text) - 1 else [*found.pipes, len(text)]
    cells = [(left + 1, right) for left, right in pairwise(bounds)]
    starts = [pointer.start for pointer in found.pointers]
    ranked = []
    for index, (left, right) in enumerate(cells):
        at = bisect_left(starts, left)
        if at == len(starts) or starts[at] >= right or not _ORNAMENTS.fullmatch(text, left, starts[at]):
            continue
        pointer = found.pointers[at]
        slot = _slot(text, pointer, left, right)
        alone = slot.hook[0] == slot.hook[1]
        if pointer.kind != "url" and (alone or pointer.is_link):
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
    return [StoreSlot(slot.pointer, slot.start, slot.head_end, hook, slot.end)]
