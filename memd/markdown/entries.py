"""Edits to the entries of a page. Each returns a new page, and changes only that entry's span.

An `Entry` is good only for the page that it came from: look it up again after each edit.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise

from memd.errors import Invalid
from memd.markdown.inline import escape, one_line
from memd.markdown.line import Line, StoreSlot
from memd.markdown.page import Entry, Page
from memd.markdown.placement import place, settle
from memd.markdown.pointers import Files, Pointer, encode_target
from memd.markdown.respell import link_to, reaim, unlink
from memd.markdown.text import line_end

# The lines from `start` up to `stop`, and the new lines, without ends, that take their place.
_Lines = tuple[int, int, list[str]]

_DASH = " — "
_BULLET = re.compile(r"[ \t>]*+(?:(?:[-*+•]|\d{1,9}[.)])[ \t]++)?")


def entry_line(path: str, title: str, hook: str) -> str:
    """`- [Title](path.md) — hook`, with no line end. Spaces around the title and the hook are dropped."""
    hook = escape(one_line(hook, "hook"))
    link = f"- [{escape(one_line(title, 'title'), also='[]')}]({encode_target(path)})"
    return link + _DASH + hook if hook else link


def insert_entry(page: Page, text: str, *, type: str | None = None, before_line: int | None = None) -> Page:
    """Add an entry's `text`: before that line, else under its type's heading, else at the end."""
    new = Page.parse(page.path, text, "\n").lines
    if not new:
        raise Invalid("the entry is empty", "Give the entry's line.")
    at = settle(page, place(page, type) if before_line is None else before_line, is_row=new[0].is_row)
    lines = [line.text.rstrip("\r\n") for line in new]
    if at and _needs_gap(page.lines[at - 1], new[0]):
        lines.insert(0, "")
    if at < len(page.lines) and page.lines[at].is_indented_text and not page.lines[at].slots:
        lines.append("")
    return _splice(page, (at, at, lines))


def _needs_gap(above: Line, new: Line) -> bool:
    """Whether `new` would otherwise read as part of the table, the HTML or the sentence above it."""
    text = above.text.strip()
    if not text or above.is_row:
        return bool(text) and not new.is_row
    return new.is_row or new.is_indented_text or (text.startswith("<") and not text.endswith("-->"))


def edit_entry(page: Page, entry: Entry, *, title: str | None = None, hook: str | None = None) -> Page:
    """Change the title, the hook or both. Links to other notes in the old hook follow the new one."""
    title = None if title is None or title == entry.title else one_line(title, "title")
    hook = None if hook is None or hook == entry.hook else one_line(hook, "hook")
    if title is None and hook is None:
        return page
    line, slot = _slot(page, entry)
    text = line.text.rstrip("\r\n")
    old_hook = text[slice(*slot.hook)] + "".join(
        each.text for each in page.lines[entry.line + 1 : entry.end_line]
    )
    kept = [link for link in entry.links if link in old_hook]
    cell = "|" if line.is_row else ""
    head = text[slot.pointer.start : slot.pointer.end]
    edits = []
    if title is not None:
        head = _titled(page, entry, text, slot.pointer, escape(title, also="[]" + cell))
        edits.append((slot.pointer.start, slot.pointer.end, head))
    wanted, source = entry.hook, ""
    if hook is not None:
        wanted, source = _hook_source(hook, kept, cell)
        edits.append(_hook_edit(line, slot, source))
    stop = entry.line + 1 if hook is None else entry.end_line
    edited = _splice(page, (entry.line, stop, [_apply(text, edits)]))
    words = (entry.title if title is None else title, wanted)
    if len(edited.slots(entry.line)) == len(line.slots) and edited.words(entry.line, entry.slot) == words:
        return edited
    # What else is on the line would change how the new text reads, so the entry gets a line of its own.
    source = _hook_source(entry.hook if hook is None else hook, entry.links, "")[1]
    link = _titled(page, entry, text, slot.pointer, escape(words[0], also="[]"))
    return _move_out(page, entry, f"- {link}{_DASH if source else ''}{source}")


def _titled(page: Page, entry: Entry, text: str, pointer: Pointer, label: str) -> str:
    """The pointer with this label. Only a Markdown link can carry any title."""
    if pointer.kind == "link" and pointer.label_span:
        return f"[{label}{text[pointer.label_span[1] : pointer.end]}"
    if pointer.kind == "wiki" and pointer.label_span and label and not re.search(r"[\\\[\]`]", label):
        return f"{text[pointer.start : pointer.label_span[0]]}{label}]]"
    return link_to(page.path, entry.target or pointer.path, label, pointer.anchor)


def _hook_source(hook: str, links: Sequence[str], cell: str) -> tuple[str, str]:
    """The hook as it will read, and as Markdown. Of `links`, those that it repeats stay live in place."""
    if not links:
        return hook, escape(hook, also=cell)
    lost = [link for link in links if link not in hook]
    if lost:
        hook = f"{hook} (see also {' and '.join(lost)})".lstrip()
    longest_first = sorted(links, key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, longest_first))})", hook)
    return hook, "".join(part if index % 2 else escape(part, also=cell) for index, part in enumerate(parts))


def _hook_edit(line: Line, slot: StoreSlot, source: str) -> tuple[int, int, str]:
    start, stop = slot.hook
    if line.is_row and not slot.head_end <= start <= slot.end:
        return start, stop, f" {source}" if start == stop and source else source
    if not source:
        return slot.head_end, stop, ""
    if start == stop:
        return slot.head_end, stop, _DASH + source
    gap = line.text[slot.head_end : start]
    # With no separator before it, a hook that starts with a dash would lose that dash.
    if not gap or (not gap.strip() and not source[0].isalnum()):
        return slot.head_end, stop, _DASH + source
    return start, stop, source


def _move_out(page: Page, entry: Entry, text: str) -> Page:
    if not line_end(page.text):  # The line above must not lose its own end while it is the last.
        moved = _move_out(page.with_text(page.text + page.eol), entry, text)
        return moved.with_text(moved.text.removesuffix(page.eol))
    shared = page.lines[entry.line].shared
    rest = drop_entry(page, entry, keep_links=False)
    return insert_entry(rest, text, before_line=entry.line + shared)


def replace_entry(page: Page, entry: Entry, text: str) -> Page:
    """Put an earlier `Entry.text` in this entry's place. Among neighbours, only its title and hook."""
    if text.rstrip("\n") == entry.text.rstrip("\n"):
        return page
    line, _ = _slot(page, entry)
    earlier = Page.parse(page.path, text, "\n")
    if not earlier.lines or not earlier.slots(0):
        raise Invalid(f"{text[:80]!r} is not an entry", "Give a line such as `- [Title](file.md) — hook`.")
    first = earlier.lines[0]
    if not line.shared and line.open_comment is None and (first.is_row or not line.is_row):
        lines = [each.text.rstrip("\r\n") for each in earlier.lines]
        return _splice(page, (entry.line, entry.end_line, lines))
    if line.shared and len(earlier.lines) == 1 and not first.is_row and not first.shared:
        slot, source = line.slots[entry.slot], first.text[first.slots[0].start : first.slots[0].end]
        spliced = _apply(line.text.rstrip("\r\n"), [(slot.start, slot.end, source)])
        edited = _splice(page, (entry.line, entry.end_line, [spliced]))
        if len(edited.slots(entry.line)) == len(line.slots):
            return edited
    title, hook = earlier.words(0, 0)
    return edit_entry(page, entry, title=title.replace("\t", " "), hook=hook.replace("\t", " "))


def drop_entry(page: Page, entry: Entry, *, keep_links: bool = True) -> Page:
    """Remove one entry. Its links to other notes stay, on a line that makes no entries of them.

    Pass `keep_links=False` when `entry.text`, which carries them, goes to another page.
    """
    _slot(page, entry)
    return _splice(page, _without(page, [entry], keep_links))


def take_entries(page: Page, taken: Sequence[Entry]) -> Page:
    """Remove entries whose `text` goes elsewhere, links and all."""
    by_line = groupby(sorted(taken, key=lambda entry: entry.line), key=lambda entry: entry.line)
    return _splice(page, *(_without(page, list(same), keep_links=False) for _, same in by_line))


def replace_lines(page: Page, *edits: tuple[int, int, list[str]]) -> Page:
    """Each edit is a range of lines, and the new ones without their ends. Ranges must not overlap."""
    return _splice(page, *sorted(edits))


def unlink_pointers(page: Page, pointers: Sequence[tuple[int, Pointer]]) -> Page:
    """Turn links, each given with its line and in order, into their words."""
    return _respell(page, [(line, each, unlink(page.lines[line].text, each)) for line, each in pointers])


def mend_links(page: Page, fates: Mapping[str, str | None], files: Files) -> Page:
    """Aim the links to each missing path at its new one or, where that is None, turn them into words."""
    changes = []
    for index, line in enumerate(page.lines):
        for pointer in line.pointers:
            if (old := pointer.missing(page.path, files)) and old in fates:
                new = fates[old]
                text = (
                    reaim(page.path, line.text, pointer, old, new, files)
                    if new
                    else unlink(line.text, pointer)
                )
                changes.append((index, pointer, text))
    return _respell(page, changes)


def _without(page: Page, entries: list[Entry], keep_links: bool) -> _Lines:
    """What is left of one line, and of its continuation lines, without these entries."""
    index = entries[0].line
    line = page.lines[index]
    text = line.text.rstrip("\r\n")
    links = dict.fromkeys(link for entry in entries for link in entry.links if keep_links)
    also = [f"See also {' and '.join(links)}"] if links else []
    stop = page.wrapped_end(index, len(line.slots) - 1)
    gone = {entry.slot for entry in entries}
    staying = [number for number in range(len(line.slots)) if number not in gone]
    if line.is_row:
        rest = [f"| {each} |" for each in also]
    elif line.shared:
        below = page.lines[index + 1 : stop] if len(line.slots) - 1 in staying else ()
        rest = [*_remainder(line, staying), *(each.text.rstrip("\r\n") for each in below)]
        if _BULLET.fullmatch(rest[0]):
            del rest[0]
        at = len(rest) if line.open_comment is None else 0  # Below, they would be in the comment.
        rest[at:at] = [f"- {each}" for each in also]
    else:
        bullet = _BULLET.match(text)
        rest = [(bullet[0] if bullet else "") + each for each in also]
    if line.open_comment is not None and not line.shared:
        rest.append(text[line.open_comment :])
    return index, stop, rest


def _remainder(line: Line, staying: list[int]) -> list[str]:
    """A shared line with only these slots. Those that would read otherwise there get lines of their own."""
    text = line.text.rstrip("\r\n")
    joined = _rejoin(text, line.slots, staying)
    slots = [line.slots[number] for number in staying]
    now = [joined[slot.start : slot.end] for slot in _slots_of(joined)]
    if not slots or now == [text[slot.start : slot.end] for slot in slots]:
        return [joined]
    label = text[: line.slots[0].start].rstrip()
    labels = [] if _BULLET.fullmatch(label + " ") else [label]
    indent = text[: len(text) - len(text.lstrip(" \t"))]
    items = [indent + _as_item(text, slot) for slot in slots]
    return [*labels, *items[:-1], items[-1] + text[line.slots[-1].end :]]


def _as_item(text: str, slot: StoreSlot) -> str:
    """On its own, a bare name needs a dash before its hook to be an entry."""
    item = f"- {text[slot.start : slot.end]}"
    if len(_slots_of(item)) == 1:
        return item
    return f"- {text[slot.start : slot.head_end]}{_DASH}{text[slice(*slot.hook)]}"


def _slots_of(line: str) -> tuple[StoreSlot, ...]:
    """On a page, where a `<!--` that is never closed is text."""
    return Page.parse("", line + "\n", "\n").slots(0)


def _rejoin(text: str, slots: Sequence[StoreSlot], staying: list[int]) -> str:
    parts = [text[: slots[0].start]]
    for previous, number in pairwise([-1, *staying]):
        if previous >= 0:
            own = text[slots[number - 1].end : slots[number].start]
            theirs = text[slots[previous].end : slots[previous + 1].start]
            # After a hook a comma no longer parts two entries, so the stronger joint stays.
            parts.append(max(own, theirs, key=lambda joint: (joint.strip() in ("·", "•", "|"), ";" in joint)))
        parts.append(text[slots[number].start : slots[number].end])
    return "".join([*parts, text[slots[-1].end :]])


def remove_pointers(page: Page, path: str, files: Files) -> Page:
    """Drop the file's entries, and turn the links to it in prose into their words."""
    by_line = groupby(page.entries_for(path, files), key=lambda entry: entry.line)
    if edits := [_without(page, list(entries), keep_links=True) for _, entries in by_line]:
        page = _splice(page, *edits)
    return unlink_pointers(page, [found for found in page.pointers_to(path, files) if found[1].is_link])


def move_pointers(page: Page, old: str, new: str, files: Files) -> Page:
    """Aim every pointer to `old` at `new`, in its own style. `files` is from before the move."""
    changes = [
        (line, each, reaim(page.path, page.lines[line].text, each, old, new, files))
        for line, each in page.pointers_to(old, files)
    ]
    return _respell(page, changes)


def _respell(page: Page, changes: list[tuple[int, Pointer, str]]) -> Page:
    if not changes:
        return page
    lines = [line.text for line in page.lines]
    for index, group in groupby(changes, key=lambda change: change[0]):
        lines[index] = _apply(
            lines[index], [(pointer.start, pointer.end, text) for _, pointer, text in group]
        )
    return page.with_text("".join(lines))


def _slot(page: Page, entry: Entry) -> tuple[Line, StoreSlot]:
    slots = page.slots(entry.line) if entry.line < len(page.lines) else ()
    if entry.slot >= len(slots) or page.words(entry.line, entry.slot) != (entry.title, entry.hook):
        raise ValueError("the entry is from another version of the page")
    return page.lines[entry.line], slots[entry.slot]


def _apply(text: str, edits: list[tuple[int, int, str]]) -> str:
    parts, done = [], 0
    for start, stop, new in sorted(edits):
        parts += [text[done:start], new]
        done = stop
    return "".join([*parts, text[done:]])


def _splice(page: Page, *edits: _Lines) -> Page:
    """A blank line keeps apart what the edit would join: an indented line and the one above it, or a stray
    `<!--` and a later `-->`."""
    edited = _put(page, edits)
    spaced, shift = [], 0
    for start, stop, new in edits:
        at, shift = start + shift, shift + len(new) - (stop - start)
        above = bool(new) and start < stop and edited.is_wrapped(at) and not page.is_wrapped(start)
        below = edited.is_wrapped(stop + shift) and not page.is_wrapped(stop)
        below |= _is_inside_block(edited, stop + shift) and not _is_inside_block(page, stop)
        spaced.append((start, stop, [""] * above + new + [""] * below))
    return edited if spaced == list(edits) else _put(page, spaced)


def _is_inside_block(page: Page, index: int) -> bool:
    return any(block.start < index < block.stop for block in page.blocks)


def _put(page: Page, edits: Sequence[_Lines]) -> Page:
    """New lines take the ends of the lines that they replace. A page with no final newline stays so."""
    lines = [line.text for line in page.lines]
    unfinished = bool(lines) and not line_end(lines[-1])
    if unfinished:
        lines[-1] += page.eol
    for start, stop, new in reversed(edits):
        ends = [line_end(line) for line in lines[start:stop]] + [page.eol] * len(new)
        if start and new and not new[0] and lines[start - 1].endswith("\r"):
            ends[0] = "\r"  # A "\n" would fuse with the end above, and the blank line would be gone.
        lines[start:stop] = map(str.__add__, new, ends)
        after = start + len(new)
        if after and lines[after : after + 1] == ["\n"] and lines[after - 1].endswith("\r"):
            lines[after] = "\r\n"  # Likewise for a blank line below.
    if unfinished and lines and lines[-1].strip("\r\n"):
        lines[-1] = lines[-1].rstrip("\r\n")
    return page.with_text("".join(lines))
