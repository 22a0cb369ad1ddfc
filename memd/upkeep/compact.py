"""`compact`: make the index short, by moving words to where they are opened on demand. None is dropped."""

from msgspec import structs

from memd.markdown import entries
from memd.markdown.budget import units
from memd.markdown.page import Entry
from memd.store import overflow, overflow_pages, wording
from memd.store.doc import Doc
from memd.store.draft import Draft
from memd.store.overflow_pages import page_of
from memd.upkeep import cold, prose, reach, sweep
from memd.upkeep.prose import keep_in_record
from memd.upkeep.survey import Survey
from memd.upkeep.trail import Trail


def plan(survey: Survey) -> list[str]:
    draft = survey.draft
    room = overflow_pages.share(draft.settings.index, overflow.TIDY)
    folder = draft.rereads.folder
    orphans = {doc.id for doc in reach.trace(draft, draft.read, folder).orphans}

    steps = _merge_duplicates(draft) + _shorten_entries(survey) + prose.move_blocks(draft, room)
    if not overflow_pages.fits(overflow.size(draft), room):
        steps += _move_details(draft)
    cold.move_entries(draft, room)
    steps += prose.move_rest(draft, room)
    # Moved text may have held the only pointer to a record.
    lost = [doc for doc in reach.trace(draft, draft.read, folder).orphans if doc.id not in orphans]
    steps += sweep.reindex(survey, Trail(None, 0), lost)
    cold.move_entries(draft, room)

    if count := len(draft.overflowed):
        steps.append(f"move the {count:,} coldest {'entry' if count == 1 else 'entries'} to overflow")
    if not overflow_pages.fits(overflow.size(draft), room):
        draft.warnings.append(f"the index stays above {overflow.TIDY}% of its budget: nothing else can move")
    return steps


def duplicates(draft: Draft) -> dict[tuple[str, str], list[tuple[Doc, Entry]]]:
    """By file and anchor, the entries that say the same thing twice, with their pages."""
    found: dict[tuple[str, str], list[tuple[Doc, Entry]]] = {}
    for holder in draft.pages():
        for entry in page_of(holder).entries(draft):
            if entry.target:
                found.setdefault((entry.target, entry.anchor), []).append((holder, entry))
    return {key: group for key, group in found.items() if len(group) > 1}


def _entries_of(draft: Draft, path: str, anchor: str) -> list[tuple[Doc, Entry]]:
    pairs = (
        (holder, entry) for holder in draft.pages() for entry in page_of(holder).entries_for(path, draft)
    )
    return [(holder, entry) for holder, entry in pairs if entry.anchor == anchor]


def _merge_duplicates(draft: Draft) -> list[str]:
    steps = []
    for path, anchor in duplicates(draft):
        with draft.trying(path) as trial:
            while len(group := _entries_of(trial, path, anchor)) > 1:
                _merge(trial, group[0], group[1])
            steps.append(f"merge the entries of {path}")
    return steps


def _merge(draft: Draft, kept: tuple[Doc, Entry], extra: tuple[Doc, Entry]) -> None:
    """The extra entry's words go into the first one's hook if they fit there, and else into the record."""
    (holder, first), (other, second) = kept, extra
    assert first.target
    page = page_of(other)
    said = f"{first.title} {first.hook}".casefold()
    new = ": ".join(words for words in (second.title, second.hook) if words.casefold() not in said)
    hook = "; ".join(filter(None, (first.hook, new)))
    line = entries.entry_line(first.target, wording.plain(first.title), wording.plain(hook))
    simple = not (second.links or page.lines[second.line].is_row) and wording.plain(hook) == hook
    in_hook = simple and units(line) <= draft.settings.index.max_line_chars
    below = page.lines[second.end_line : page.children_end(second)]
    details = "".join(line.text for line in below) if not any(line.slots for line in below) else ""
    if details or not in_hook:
        keep_in_record(draft, first.target, second.text + details)
    if details:
        page = entries.replace_lines(page, (second.end_line, page.children_end(second), []))
    draft.write_page(other, entries.take_entries(page, [second]))
    if in_hook and new:
        holder, first = _entries_of(draft, first.target, first.anchor)[0]
        draft.write_page(holder, entries.edit_entry(page_of(holder), first, hook=hook))


def _shorten_entries(survey: Survey) -> list[str]:
    draft, limit, count = survey.draft, survey.draft.settings.index.max_line_chars, 0
    long = [e for e in page_of(draft.index()).entries(draft) if e.target and units(e.text) > limit + 1]
    crowded = not overflow_pages.fits(
        overflow.size(draft), overflow_pages.share(draft.settings.index, overflow.TIDY)
    )
    for old in survey.counting("shortening", long):
        assert old.target
        doc = draft.at(old.target)
        wrapped_well = all(units(line) <= limit for line in old.text.split("\n"))
        if doc and doc.role == "record" and (crowded or not wrapped_well):
            with draft.trying(doc.path) as trial:
                count += _shorten(trial, doc.path, old.anchor, limit)
    return [
        f"shorten {count:,} long {'entry' if count == 1 else 'entries'}, keeping the full text in the record"
    ] * bool(count)


def _shorten(draft: Draft, path: str, anchor: str, limit: int) -> bool:
    holder, entry = _entries_of(draft, path, anchor)[0]
    page, room = page_of(holder), limit
    # The links of a hook take more room than its words; `plan` keeps their records in reach.
    bare = structs.replace(entry, links=())
    while room > 20:
        title, hook = wording.fit(path, wording.plain(entry.title), wording.without_links(entry.hook), room)
        shorter = entries.edit_entry(page, bare, title=title, hook=hook)
        result = next(each for each in shorter.entries_for(path, draft) if each.anchor == anchor)
        if (over := units(result.text) - 1 - limit) <= 0:
            break
        room -= over
    if units(result.text) >= units(entry.text):
        return False
    keep_in_record(draft, path, entry.text)
    draft.write_page(holder, shorter)
    return True


def _move_details(draft: Draft) -> list[str]:
    """The items indented under an entry are about its record, and keep the entry from moving."""
    count = 0
    for old in reversed(page_of(draft.index()).entries(draft)):
        page = page_of(draft.index())
        below = page.lines[old.end_line : page.children_end(old)]
        doc = draft.at(old.target) if old.target else None
        if below and doc and doc.role == "record" and not any(line.slots for line in below):
            with draft.trying(doc.path) as trial:
                keep_in_record(trial, doc.path, old.text + "".join(line.text for line in below))
                trial.write_page(
                    trial.index(), entries.replace_lines(page, (old.end_line, page.children_end(old), []))
                )
                count += 1
    return [f"move the items under {count:,} {'entry' if count == 1 else 'entries'} into the record"] * bool(
        count
    )
