"""Move cold entries out of the index, and remove the headings that this leaves empty."""

from memd.markdown import blocks, entries
from memd.markdown.budget import Size
from memd.markdown.page import Page
from memd.store.plan import budget
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import fits, page_of
from memd.upkeep.repair.compact_prose import keep_in_record


def move_entries(draft: Draft, room: Size) -> None:
    """Move entries to overflow until the index fits.

    This takes small steps, since each removed heading makes room for some entries.
    """
    while not fits(used := budget.size(draft), room):
        before = page_of(draft.index())
        lines, chars = ((now - aim + 3) // 4 if now > aim else 0 for now, aim in zip(used, room, strict=True))
        budget.make_room(draft, Size(used.lines - lines, used.chars - chars))
        _drop_emptied_headings(draft, before)
        if page_of(draft.index()).text == before.text:
            return


def _sections(page: Page) -> list[tuple[blocks.Heading, int]]:
    """Return each heading, with the line at which its section ends."""
    literal = {number for block in page.blocks for number in range(block.start, block.stop)}
    found = blocks.headings([line.text for line in page.lines], literal)
    ends = [heading.line for heading in found[1:]] + [len(page.lines)]
    return list(zip(found, ends, strict=False))


def _drop_emptied_headings(draft: Draft, before: Page) -> None:
    """Remove each heading that is now empty, and save its text in a record that it listed."""
    page, was = page_of(draft.index()), _sections(before)
    now, emptied = _sections(page), []
    targets = {entry.line: entry.target for entry in reversed(before.entries(draft)) if entry.target}
    if len(now) != len(was):
        return
    for number, ((heading, end), (old, old_end)) in enumerate(zip(now, was, strict=True)):
        is_title = number == 0 and heading.level == 1
        has_parts = number + 1 < len(now) and now[number + 1][0].level > heading.level
        if is_title or has_parts or any(line.text.strip() for line in page.lines[heading.end : end]):
            continue
        if path := next((targets[line] for line in range(old.end, old_end) if line in targets), None):
            with draft.try_step(path) as trial:
                keep_in_record(trial, path, f"Listed under: {heading.title}")
                emptied.append((heading.line, end, list[str]()))
    if emptied:
        draft.write_page(draft.index(), entries.replace_lines(page, *emptied))
