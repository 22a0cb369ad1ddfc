"""Find the records that have more than one entry, and merge those entries. No text is lost."""

import re

from memd.markdown import entries
from memd.markdown.budget import units
from memd.markdown.outline import Outline
from memd.markdown.page import Entry, Page
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.store.plan import cues, ranking, titles
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import page_of
from memd.store.plan.ranking import Tier
from memd.upkeep.repair.moved_text import keep_in_record, takes_text

# Each merge into a hook parses the page again. Above this many, the text goes into the records.
_MERGED_SINGLY = 50
_BULLET = re.compile(r"\A\s*+\S+\s+")


def duplicates(draft: Draft) -> dict[tuple[str, str], list[tuple[Doc, Entry]]]:
    """Return the duplicate entries and their pages, grouped by target file and anchor."""
    found: dict[tuple[str, str], list[tuple[Doc, Entry]]] = {}
    for page_doc in draft.pages():
        for entry in page_of(page_doc).entries(draft):
            # Two lines that start with `MEMORY.md` or `CLAUDE.md` are prose about that file.
            if entry.target and layout.role_of(entry.target) == "record":
                found.setdefault((entry.target, entry.anchor), []).append((page_doc, entry))
    return {key: group for key, group in found.items() if len(group) > 1}


def _entries_of(draft: Draft, path: str, anchor: str) -> list[tuple[Doc, Entry]]:
    pairs = (
        (page_doc, entry)
        for page_doc in draft.pages()
        for entry in page_of(page_doc).entries_for(path, draft)
    )
    return [(page_doc, entry) for page_doc, entry in pairs if entry.anchor == anchor]


def merge(draft: Draft) -> list[str]:
    """Leave each record with one entry, and return the steps."""
    steps = _keep_as_mentions(draft)
    if sum(len(group) - 1 for group in duplicates(draft).values()) > _MERGED_SINGLY:
        steps += _merge_at_once(draft)
    for path, anchor in duplicates(draft):
        with draft.try_step(path) as trial:
            while len(group := _entries_of(trial, path, anchor)) > 1:
                _merge(trial, group[0], group[1])
            steps.append(f"merge the entries of {path}")
    return steps


def _keep_as_mentions(draft: Draft) -> list[str]:
    """Keep in place, as a line that is no longer an entry, each second entry that the agent must not lose.

    That is a rule, or a line at the top, which says something of its own under another heading, or a
    line whose record cannot take its text.
    """
    pairs = [
        (group[0][1], entry)
        for group in duplicates(draft).values()
        for page_doc, entry in group[1:]
        if page_doc.role == "index" and _merged_hook(draft, page_of(page_doc), group[0][1], entry) is None
    ]
    if not pairs:
        return []
    page = page_of(draft.index())
    outline = Outline(page, draft)
    ranked = {
        line: each for each in ranking.rank(draft, outline) for line in range(each.item.start, each.item.stop)
    }
    edits, steps = [], []
    for first, second in sorted(pairs, key=lambda pair: pair[1].line):
        above, own, line = ranked.get(first.line), ranked.get(second.line), page.lines[second.line]
        if not above or not own or line.shared or not line.is_item:
            continue
        says_more = own.item.section is not above.item.section or cues.is_order(outline.text(own.item))
        doc = draft.at(second.target or "")
        if (own.tier >= Tier.TOP and says_more) or not (doc and takes_text(doc)):
            text = _BULLET.sub(rf"\g<0>{ranking.ALSO}", line.text.rstrip("\r\n"))
            if not Page.parse(page.path, text, "\n").entries(draft):
                edits.append((second.line, second.line + 1, [text]))
                steps.append(f"keep the second entry of {second.target} as a line that mentions it")
    if edits:
        draft.write_page(draft.index(), entries.replace_lines(page, *edits))
    return steps


def _details(page: Page, entry: Entry) -> str:
    """Return the text indented under an entry, or "" if it contains entries."""
    below = page.lines[entry.end_line : page.children_end(entry)]
    return "" if any(line.slots for line in below) else "".join(line.text for line in below)


def _merge_at_once(draft: Draft) -> list[str]:
    extras: dict[str, dict[str, list[Entry]]] = {}
    for (path, _), group in duplicates(draft).items():
        for page_doc, entry in group[1:]:
            if not _details(page_of(page_doc), entry):
                extras.setdefault(page_doc.path, {}).setdefault(path, []).append(entry)
    merged: list[str] = []
    for page_doc in [page_doc for page_doc in draft.pages() if page_doc.path in extras]:
        with draft.try_step(page_doc.path) as trial:
            trial.warnings = draft.warnings
            texts = {path: [entry.text for entry in group] for path, group in extras[page_doc.path].items()}
            kept = _keep_all(trial, texts)
            taken = [entry for path in kept for entry in extras[page_doc.path][path]]
            trial.write_page(page_doc, entries.take_entries(page_of(page_doc), taken))
            merged += kept
    return [f"merge the entries of {path}" for path in dict.fromkeys(merged)]


def _keep_all(draft: Draft, texts: dict[str, list[str]]) -> list[str]:
    """Append texts to each record in one write, and return the paths that succeeded."""
    kept = []
    for path, parts in texts.items():
        with draft.try_step(path) as trial:
            keep_in_record(trial, path, "".join(dict.fromkeys(parts)))
            kept.append(path)
    return kept


def _merged_hook(draft: Draft, page: Page, first: Entry, second: Entry) -> str | None:
    """Return the first entry's hook with what the second adds, or None if one line cannot hold both."""
    assert first.target
    said = f"{first.title} {first.hook}".casefold()
    new = ": ".join(words for words in (second.title, second.hook) if words.casefold() not in said)
    hook = "; ".join(filter(None, (first.hook, new)))
    line = entries.entry_line(first.target, titles.plain(first.title), titles.plain(hook))
    simple = not (second.links or page.lines[second.line].is_row) and titles.plain(hook) == hook
    return hook if simple and units(line) <= draft.settings.index.max_line_chars else None


def _merge(draft: Draft, kept: tuple[Doc, Entry], extra: tuple[Doc, Entry]) -> None:
    """Merge a duplicate entry's text into the first entry's hook if it fits, else into the record."""
    (page_doc, first), (other, second) = kept, extra
    assert first.target
    page = page_of(other)
    hook, details = _merged_hook(draft, page, first, second), _details(page, second)
    if details or hook is None:
        keep_in_record(draft, first.target, second.text + details)
    if details:
        page = entries.replace_lines(page, (second.end_line, page.children_end(second), []))
    draft.write_page(other, entries.take_entries(page, [second]))
    if hook not in (None, first.hook):
        page_doc, first = _entries_of(draft, first.target, first.anchor)[0]
        draft.write_page(page_doc, entries.edit_entry(page_of(page_doc), first, hook=hook))
