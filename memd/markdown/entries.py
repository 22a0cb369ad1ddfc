"""Adds, edits and removes the entries of a page.

- Each edit returns a new page, and changes only the text of the entries concerned. Where that would change
  how the text around them parses, the edit adds a blank line, or gives an entry a separate line.
- An entry's links to other records are not lost, since those records could become orphans. If the text around
  them goes, they are kept after "see also".
- An `Entry` is valid only for the page that it came from, so look it up again after each edit.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from memd.errors import Invalid
from memd.markdown.blocks import MARGIN
from memd.markdown.inline import escape, one_line
from memd.markdown.line import Line, Slot
from memd.markdown.page import Entry, Page, indent
from memd.markdown.placement import place, safe_position
from memd.markdown.pointers import Files, Pointer, encode_target, link_to
from memd.markdown.text import line_end

# `(start, stop, new)`: replace `lines[start:stop]` with the lines `new`, which have no line ends.
_LineEdit = tuple[int, int, list[str]]

_DASH = " — "
# A line's indent and `>` marks, then any bullet or number: `  - ` or `> 1. `.
_BULLET = re.compile(MARGIN)


def entry_line(path: str, title: str, hook: str) -> str:
    """Return `- [Title](path.md) — hook`, with no line end. The title and hook are trimmed and escaped."""
    hook = escape(one_line(hook, "hook"))
    link = f"- [{escape(one_line(title, 'title'), also='[]')}]({encode_target(path)})"
    return link + _DASH + hook if hook else link


def insert_entry(page: Page, text: str, *, type: str | None = None, before_line: int | None = None) -> Page:
    """Insert an entry's `text` at `before_line`, or else under its type's heading, or else at the end."""
    new = Page.parse(page.path, text, "\n").lines
    if not new:
        raise Invalid("the entry is empty", "Give a line such as `- [Title](file.md) — hook`.")
    at = safe_position(page, place(page, type) if before_line is None else before_line, is_row=new[0].is_row)
    lines = [line.text.rstrip("\r\n") for line in new]
    if at and _needs_gap(page.lines[at - 1], new[0]):
        lines.insert(0, "")
    if at < len(page.lines) and page.lines[at].is_indented_text and not page.lines[at].slots:
        # Without a blank line, the indented text below would become part of the new hook.
        lines.append("")
    return _splice(page, (at, at, lines))


def _needs_gap(above: Line, new: Line) -> bool:
    """Return whether `new` needs a blank line to separate it from the table, HTML or text above."""
    text = above.text.strip()
    if not text or above.is_row:
        return bool(text) and not new.is_row
    return new.is_row or new.is_indented_text or (text.startswith("<") and not text.endswith("-->"))


def edit_entry(page: Page, entry: Entry, *, title: str | None = None, hook: str | None = None) -> Page:
    """Change an entry's title, its hook or both. Links to other records in the old hook are kept."""
    title = None if title is None or title == entry.title else one_line(title, "title")
    hook = None if hook is None or hook == entry.hook else one_line(hook, "hook")
    if title is None and hook is None:
        return page
    line, slot = _checked_slot(page, entry)
    text = line.text.rstrip("\r\n")
    old_hook = text[slice(*slot.hook)] + "".join(
        each.text for each in page.lines[entry.line + 1 : entry.end_line]
    )
    kept = [link for link in entry.links if link in old_hook]
    pipe = "|" if line.is_row else ""
    head = text[slot.pointer.start : slot.pointer.end]
    edits = []
    if title is not None:
        head = _with_label(page, entry, text, slot.pointer, escape(title, also="[]" + pipe))
        edits.append((slot.pointer.start, slot.pointer.end, head))
    expected_hook, source = entry.hook, ""
    if hook is not None:
        expected_hook, source = _render_hook(hook, kept, pipe)
        edits.append(_hook_edit(line, slot, source))
    stop = entry.line + 1 if hook is None else entry.end_line
    edited = _splice(page, (entry.line, stop, [replace_spans(text, edits)]))
    expected = (entry.title if title is None else title, expected_hook)
    if len(edited.slots(entry.line)) == len(line.slots) and edited.words(entry.line, entry.slot) == expected:
        return edited
    # In place, the new text does not parse back as intended, so move the entry to a separate line.
    source = _render_hook(entry.hook if hook is None else hook, entry.links, "")[1]
    link = _with_label(page, entry, text, slot.pointer, escape(expected[0], also="[]"))
    return _move_to_own_line(page, entry, f"- {link}{_DASH if source else ''}{source}")


def _with_label(page: Page, entry: Entry, text: str, pointer: Pointer, label: str) -> str:
    """Return the pointer's text with `label`, which is already escaped, as its title.

    A pointer that cannot carry this label becomes a Markdown link, which can carry any.
    """
    if pointer.kind == "link" and pointer.label_span:
        return f"[{label}{text[pointer.label_span[1] : pointer.end]}"
    if pointer.kind == "wiki" and pointer.label_span and label and not re.search(r"[\\\[\]`]", label):
        return f"{text[pointer.start : pointer.label_span[0]]}{label}]]"
    return link_to(page.path, entry.target or pointer.path, label, pointer.anchor)


def _render_hook(hook: str, links: Sequence[str], pipe: str) -> tuple[str, str]:
    """Return the hook as plain text and as Markdown, with all of `links` in it.

    Links that `hook` already contains are left unescaped, and the rest are appended after "see also". `pipe`
    is "|" in a table row, where code spans with a pipe need escaping too, and otherwise "".
    """
    if not links:
        return hook, escape(hook, also=pipe)
    lost = [link for link in links if link not in hook]
    if lost:
        hook = f"{hook} (see also {' and '.join(lost)})".lstrip()
    longest_first = sorted(links, key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, longest_first))})", hook)
    return hook, "".join(part if index % 2 else escape(part, also=pipe) for index, part in enumerate(parts))


def _hook_edit(line: Line, slot: Slot, source: str) -> tuple[int, int, str]:
    """Return the `(start, stop, text)` replacement that sets a slot's hook to the Markdown `source`."""
    start, stop = slot.hook
    if line.is_row and not slot.head_end <= start <= slot.end:
        # The hook is in another cell of the table row, so it needs no dash.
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


def _move_to_own_line(page: Page, entry: Entry, text: str) -> Page:
    """Replace the entry with `text` on a separate line: in its place, or below the line that it shared."""
    if not line_end(page.text):
        # Add a final newline for now, or the line above would lose its line end while it is the last line.
        moved = _move_to_own_line(page.with_text(page.text + page.eol), entry, text)
        return moved.with_text(moved.text.removesuffix(page.eol))
    shared = page.lines[entry.line].shared
    rest = take_entries(page, [entry])
    return insert_entry(rest, text, before_line=entry.line + shared)


def replace_entry(page: Page, entry: Entry, text: str) -> Page:
    """Replace an entry with `text`, which is the `Entry.text` of an earlier version.

    If `text` does not fit into a shared line or a table, only its title and hook are restored.
    """
    if text.rstrip("\n") == entry.text.rstrip("\n"):
        return page
    line, _ = _checked_slot(page, entry)
    earlier = Page.parse(page.path, text, "\n")
    if not earlier.lines or not earlier.slots(0):
        raise Invalid(f"{text[:80]!r} is not an entry", "Give a line such as `- [Title](file.md) — hook`.")
    first = earlier.lines[0]
    if not line.shared and line.open_comment is None and (first.is_row or not line.is_row):
        lines = [each.text.rstrip("\r\n") for each in earlier.lines]
        return _splice(page, (entry.line, entry.end_line, lines))
    if line.shared and len(earlier.lines) == 1 and not first.is_row and not first.shared:
        slot, source = line.slots[entry.slot], first.text[first.slots[0].start : first.slots[0].end]
        spliced = replace_spans(line.text.rstrip("\r\n"), [(slot.start, slot.end, source)])
        edited = _splice(page, (entry.line, entry.end_line, [spliced]))
        if len(edited.slots(entry.line)) == len(line.slots):
            return edited
    title, hook = earlier.words(0, 0)
    return edit_entry(page, entry, title=title.replace("\t", " "), hook=hook.replace("\t", " "))


def drop_entry(page: Page, entry: Entry, files: Files) -> Page:
    """Remove one entry and the items under it. Its links to other records stay on a "See also" line."""
    _checked_slot(page, entry)
    return _splice(page, _removal_with_children(page, [entry], files))


def take_entries(page: Page, taken: Sequence[Entry]) -> Page:
    """Remove entries together with their links, because their `text` is moving elsewhere."""
    by_line = groupby(sorted(taken, key=lambda entry: entry.line), key=lambda entry: entry.line)
    return _splice(page, *(_removal_edit(page, list(same), keep_links=False) for _, same in by_line))


def replace_lines(page: Page, *edits: tuple[int, int, list[str]]) -> Page:
    """Apply `(start, stop, new)` edits, where `new` is lines without line ends. Ranges must not overlap."""
    return _splice(page, *sorted(edits))


def _removal_with_children(page: Page, entries: list[Entry], files: Files) -> _LineEdit:
    """Return the edit that removes entries of one line for good, with the items under them.

    An item that is itself an entry stays, and moves up a level. Otherwise it would seem to belong to the
    entry above. Links to other records in the removed items are kept.
    """
    index, stop, rest = _removal_edit(page, entries, keep_links=True)
    line = page.lines[index]
    if not line.is_item or line.open_comment is not None or len(entries) < len(line.slots):
        return index, stop, rest
    margin, end = line.text[: indent(line.text)], page.nested_end(index, stop)
    own = {entries[0].target, page.path, None}
    links: dict[str, None] = {}
    while stop < end:
        child, after = page.lines[stop], stop + 1
        if {slot.pointer.resolve(page.path, files) for slot in page.slots(stop)} - own:
            after, depth = page.nested_end(stop, after), indent(child.text)
            below = (each.text.rstrip("\r\n") for each in page.lines[stop:after])
            rest += [margin + text[min(depth, indent(text)) :] if text else "" for text in below]
        else:
            others = (each for each in child.pointers if each.resolve(page.path, files) not in own)
            links |= dict.fromkeys(child.text[each.start : each.end] for each in others)
        stop = after
    if links:
        rest.append(f"{margin}- See also {' and '.join(links)}")
    return index, end, rest


def _removal_edit(page: Page, entries: list[Entry], keep_links: bool) -> _LineEdit:
    """Return the edit that removes these entries, which are all on one line, and their continuation lines."""
    index = entries[0].line
    line = page.lines[index]
    text = line.text.rstrip("\r\n")
    links = dict.fromkeys(link for entry in entries for link in entry.links if keep_links)
    see_also = [f"See also {' and '.join(links)}"] if links else []
    stop = page.wrapped_end(index, len(line.slots) - 1)
    removed = {entry.slot for entry in entries}
    staying = [number for number in range(len(line.slots)) if number not in removed]
    if line.is_row:
        rest = [f"| {each} |" for each in see_also]
    elif line.shared:
        below = page.lines[index + 1 : stop] if len(line.slots) - 1 in staying else ()
        rest = [*_remainder(line, staying), *(each.text.rstrip("\r\n") for each in below)]
        if _BULLET.fullmatch(rest[0]):
            del rest[0]
        # If the line opens a comment, "See also" goes above it, so as not to be inside the comment.
        at = len(rest) if line.open_comment is None else 0
        rest[at:at] = [f"- {each}" for each in see_also]
    else:
        bullet = _BULLET.match(text)
        rest = [(bullet[0] if bullet else "") + each for each in see_also]
    if line.open_comment is not None and not line.shared:
        rest.append(text[line.open_comment :])
    return index, stop, rest


def _remainder(line: Line, staying: list[int]) -> list[str]:
    """Return the lines that replace a shared line when only the slots numbered in `staying` remain.

    That is one line, unless the remaining entries would parse differently on it. Then each gets a line.
    """
    text = line.text.rstrip("\r\n")
    joined = _rejoin(text, line.slots, staying)
    slots = [line.slots[number] for number in staying]
    reparsed = [joined[slot.start : slot.end] for slot in _slots_of(joined)]
    if not slots or reparsed == [text[slot.start : slot.end] for slot in slots]:
        return [joined]
    label = text[: line.slots[0].start].rstrip()
    labels = [] if _BULLET.fullmatch(label + " ") else [label]
    items = [text[: indent(text)] + _as_item(text, slot) for slot in slots]
    return [*labels, *items[:-1], items[-1] + text[line.slots[-1].end :]]


def _as_item(text: str, slot: Slot) -> str:
    """Return a slot as a list item, adding the dash that a bare name needs before its hook to be an entry."""
    item = f"- {text[slot.start : slot.end]}"
    if len(_slots_of(item)) == 1:
        return item
    return f"- {text[slot.start : slot.head_end]}{_DASH}{text[slice(*slot.hook)]}"


def _slots_of(line: str) -> tuple[Slot, ...]:
    """Return the slots of `line` when parsed as a page, where an unclosed `<!--` in mid-line is only text."""
    return Page.parse("", line + "\n", "\n").slots(0)


def _rejoin(text: str, slots: Sequence[Slot], staying: list[int]) -> str:
    """Return a shared line with only the slots numbered in `staying`, and one delimiter between each pair."""
    parts = [text[: slots[0].start]]
    for previous, number in pairwise([-1, *staying]):
        if previous >= 0:
            before_this = text[slots[number - 1].end : slots[number].start]
            after_previous = text[slots[previous].end : slots[previous + 1].start]
            # Keep the stronger delimiter, since a comma after a hook does not separate two entries.
            parts.append(
                max(before_this, after_previous, key=lambda gap: (gap.strip() in ("·", "•", "|"), ";" in gap))
            )
        parts.append(text[slots[number].start : slots[number].end])
    return "".join([*parts, text[slots[-1].end :]])


def remove_entries(page: Page, paths: Iterable[str], files: Files) -> Page:
    """Remove the entries of these files, with the items under them."""
    paths = list(paths)
    # An entry that is under another one moves up first, and goes in the next round.
    while found := sorted((e for path in paths for e in page.entries_for(path, files)), key=lambda e: e.line):
        edits: list[_LineEdit] = []
        for line, same in groupby(found, key=lambda entry: entry.line):
            if not edits or edits[-1][1] <= line:
                edits.append(_removal_with_children(page, list(same), files))
        page = _splice(page, *edits)
    return page


def with_children(page: Page, entry: Entry) -> str:
    """Return an entry's `text`, followed by the items under it unless one of those is an entry."""
    line, below = page.lines[entry.line], page.lines[entry.end_line : page.children_end(entry)]
    if line.shared or line.open_comment is not None or any(each.slots for each in below):
        return entry.text
    return entry.text + "".join(each.text.rstrip("\r\n") + "\n" for each in below)


def _checked_slot(page: Page, entry: Entry) -> tuple[Line, Slot]:
    """Return the entry's line and slot. Raise ValueError if the entry does not match this page."""
    slots = page.slots(entry.line) if entry.line < len(page.lines) else ()
    if entry.slot >= len(slots) or page.words(entry.line, entry.slot) != (entry.title, entry.hook):
        raise ValueError("the entry is from another version of the page")
    return page.lines[entry.line], slots[entry.slot]


def replace_spans(text: str, edits: list[tuple[int, int, str]]) -> str:
    """Apply `(start, stop, new)` replacements, which must not overlap, to `text`."""
    parts, done = [], 0
    for start, stop, new in sorted(edits):
        parts += [text[done:start], new]
        done = stop
    return "".join([*parts, text[done:]])


def _splice(page: Page, *edits: _LineEdit) -> Page:
    """Apply sorted line edits, adding a blank line wherever an edit would join unrelated text.

    An edit could make an indented line continue the line above, or pair a stray `<!--` with a later `-->`.
    """
    edited = _apply_line_edits(page, edits)
    spaced, shift = [], 0
    for start, stop, new in edits:
        at, shift = start + shift, shift + len(new) - (stop - start)
        above = bool(new) and start < stop and edited.is_wrapped(at) and not page.is_wrapped(start)
        below = edited.is_wrapped(stop + shift) and not page.is_wrapped(stop)
        below |= _is_inside_block(edited, stop + shift) and not _is_inside_block(page, stop)
        spaced.append((start, stop, [""] * above + new + [""] * below))
    return edited if spaced == list(edits) else _apply_line_edits(page, spaced)


def _is_inside_block(page: Page, index: int) -> bool:
    return any(block.start < index < block.stop for block in page.blocks)


def _apply_line_edits(page: Page, edits: Sequence[_LineEdit]) -> Page:
    """Apply sorted line edits, keeping the page's line ends.

    Each new line gets the line end of the line that it replaces. A page without a final newline stays so.
    """
    lines = [line.text for line in page.lines]
    no_final_newline = bool(lines) and not line_end(lines[-1])
    if no_final_newline:
        lines[-1] += page.eol
    for start, stop, new in reversed(edits):
        ends = [line_end(line) for line in lines[start:stop]] + [page.eol] * len(new)
        if start and new and not new[0] and lines[start - 1].endswith("\r"):
            ends[0] = "\r"  # A "\n" would form a CRLF with the "\r" above, and the blank line would be lost.
        lines[start:stop] = map(str.__add__, new, ends)
        after = start + len(new)
        if after and lines[after : after + 1] == ["\n"] and lines[after - 1].endswith("\r"):
            lines[after] = "\r\n"  # Likewise for a blank line below.
    if no_final_newline and lines and lines[-1].strip("\r\n"):
        lines[-1] = lines[-1].rstrip("\r\n")
    return page.with_text("".join(lines))
