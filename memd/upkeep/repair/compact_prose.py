"""Moving text out of the index: into the record that it is about, or into a new one."""

import itertools
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from memd import phrases
from memd.markdown import blocks, entries, record
from memd.markdown.budget import Size, measure, units
from memd.markdown.page import Page
from memd.markdown.pointers import stem_of
from memd.markdown.text import printable, with_eol
from memd.store.model import layout
from memd.store.plan import adding, budget, overflow, record_checks, titles
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import fits, page_of

_HEADING = "## From the index"
_SMALLEST_LINES = 3


class Block(NamedTuple):
    start: int
    stop: int
    heading: str


def keep_in_record(draft: Draft, path: str, text: str) -> None:
    """Append index text to its record, without marking the record as touched."""
    doc = draft.at(path)
    assert doc
    record_checks.check_schema(doc)
    saved = draft.text(doc)
    moved = Page.parse(layout.INDEX, text, "\n")
    own = [found for found in moved.pointers_to(path, draft) if found[1].is_link]
    words = entries.unlink_pointers(moved, own).text.strip()
    if words in record.body_of(saved.text):
        return
    last_heading = saved.text.rpartition("\n#")[2].partition("\n")[0].strip()
    addition = words if last_heading == _HEADING[1:] else f"\n{_HEADING}\n\n{words}"
    draft.write(
        doc.id, path, saved.encode(record.append(saved.text, addition, saved.eol)), touched=doc.touched
    )


def move_blocks(draft: Draft, room: Size) -> list[str]:
    """Move blocks of prose into new records, largest first.

    This stops once the index fits, since the owner put the prose there to be loaded.
    """
    page, used = page_of(draft.index()), budget.size(draft)
    limit = draft.settings.index.max_line_chars
    sizes = {block: measure(_text(page, block)) for block in _blocks(draft, page)}
    worth = [
        block for block, size in sizes.items() if size.lines >= _SMALLEST_LINES or size.chars > 2 * limit
    ]
    chosen = []
    for block in sorted(
        worth, key=lambda b: -max(sizes[b].lines / max(1, room.lines), sizes[b].chars / max(1, room.chars))
    ):
        size = sizes[block]
        helps = (used.lines > room.lines and size.lines >= _SMALLEST_LINES) or (
            used.chars > room.chars and size.chars > 2 * limit
        )
        if helps:
            chosen.append(block)
            used = Size(used.lines - size.lines + 1, used.chars - size.chars + limit)
    return _move(draft, chosen)


def move_rest(draft: Draft, room: Size) -> list[str]:
    """As a last resort, move the remaining prose at the end of the index into one record."""
    page, used = page_of(draft.index()), budget.size(draft)
    if fits(used, room):
        return []
    staying = _fixed_lines(draft, page)
    lines, chars = used.lines + 1, used.chars + draft.settings.index.max_line_chars + 1
    unfinished = {number for block in page.blocks for number in range(block.start, block.stop - 1)}
    taken = []
    for number in reversed(range(len(page.lines))):
        if fits(Size(lines, chars), room) and number not in unfinished:
            break
        if number not in staying:
            taken.append(number)
            lines, chars = lines - 1, chars - units(page.lines[number].text)
    text = "".join(page.lines[number].text for number in reversed(taken))
    if len(taken) < 2 and units(text) <= draft.settings.index.max_line_chars:
        return []
    rest = entries.replace_lines(page, *((number, number + 1, []) for number in taken))
    if not text.strip():
        draft.write_page(draft.index(), rest)
        return ["drop blank lines from the index"]
    with draft.try_step(layout.INDEX) as trial:
        path, line = _new_record(trial, "More from the index", text, {})
        trial.write_page(trial.index(), entries.insert_entry(rest, line))
        return [f"move the last {phrases.count(len(taken), 'line')} of prose to {path}"]
    return []


def _text(page: Page, block: Block) -> str:
    return "".join(line.text for line in page.lines[block.start : block.stop])


def _fixed_lines(draft: Draft, page: Page) -> set[int]:
    """Return the lines that must stay: the header, the entries, and the link to the overflow pages."""
    live = (entry for entry in page.entries(draft) if entry.target)
    fixed = {number for entry in live for number in range(entry.line, entry.end_line)}
    fixed |= {number for number, _ in page.pointers_to(overflow.FIRST, draft)}
    header_lines = page.text[: draft.index().header.end].count("\n")
    return fixed | set(range(header_lines))


def _blocks(draft: Draft, page: Page) -> Iterator[Block]:
    """Yield the runs of lines between entries and headings. A whole section includes its heading."""
    fixed = _fixed_lines(draft, page)
    for entry in page.entries(draft):
        if entry.target:
            fixed |= set(range(entry.end_line, page.children_end(entry)))
    for is_row, rows in itertools.groupby(range(len(page.lines)), lambda number: page.lines[number].is_row):
        if is_row and not fixed.isdisjoint(table := set(rows)):
            fixed |= table
    literal = {number for block in page.blocks for number in range(block.start, block.stop)}
    found = blocks.headings([line.text for line in page.lines], literal)
    in_heading = {number for heading in found for number in range(heading.line, heading.end)}

    for is_prose, run in itertools.groupby(
        range(len(page.lines)), lambda n: n not in fixed and n not in in_heading
    ):
        numbers = list(run)
        written = [number for number in numbers if page.lines[number].text.strip()]
        if is_prose and written:
            passed = bisect_right(found, numbers[0], key=lambda heading: heading.end)
            above = found[passed - 1] if passed else None
            below = found[passed] if passed < len(found) and found[passed].line == numbers[-1] + 1 else None
            ends_section = numbers[-1] + 1 == len(page.lines) or (
                above and below and below.level <= above.level
            )
            whole = (
                above
                and above.end == numbers[0]
                and ends_section
                and (above is not found[0] or above.level > 1)
            )
            yield Block(
                above.line if above and whole else written[0], written[-1] + 1, above.title if above else ""
            )


def _move(draft: Draft, chosen: list[Block]) -> list[str]:
    page, steps = page_of(draft.index()), []
    edits: list[tuple[int, int, list[str]]] = []
    untried: dict[str, Iterator[str]] = {}
    for block in sorted(chosen):
        with draft.try_step(layout.INDEX) as trial:
            path, line = _new_record(trial, block.heading, _text(page, block), untried)
            # Entries that replace neighbouring sections make one list.
            start = (
                edits[-1][1]
                if edits and not _text(page, Block(edits[-1][1], block.start, "")).strip()
                else block.start
            )
            edits.append((start, block.stop, [line]))
            steps.append(f"move {phrases.count(block.stop - block.start, 'line')} of prose to {path}")
    if edits:
        draft.write_page(draft.index(), entries.replace_lines(page, *edits))
    return steps


def _new_record(draft: Draft, heading: str, text: str, untried: dict[str, Iterator[str]]) -> tuple[str, str]:
    """Create a record from `text`, and return its path and its entry.

    `untried` maps each stem to the names that earlier calls have not tried.
    """
    body = with_eol(printable(text), "\n").strip("\n")
    title = titles.shorten(titles.plain(re.sub(r"[*`]", "", heading)), 60) or "Notes from the index"
    stem = "-".join(re.findall(r"[^\W_]+", title.casefold()))[:50].strip("-") or "notes"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    id = next(name for name in untried.setdefault(stem, names) if _is_free(draft, name))
    path = layout.path_for_new(id, draft.notebook)
    lines = (line.strip(" \t>*+-|") for line in body.split("\n") if not line.startswith(("#", "```", "<!--")))
    opening = titles.plain("; ".join(itertools.islice(filter(None, lines), 8)).replace("**", ""))
    title, hook = titles.fit(path, title, titles.without_links(opening), draft.settings.index.max_line_chars)
    adding.create(draft, id, hook, "project", body, {"source": layout.INDEX}, "memd")
    return path, entries.entry_line(path, title, hook)


def _is_free(draft: Draft, id: str) -> bool:
    path = f"{id}.md"
    special = layout.is_reserved(id) or layout.role_of(path) != "record"
    return not (
        special or draft.ids_like(id) or draft.named(stem_of(path)) or draft.read_cache.folder.exists(path)
    )
