"""The order in which items leave the index when it is too long. Repairs and commits share it."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from memd.markdown.budget import units
from memd.markdown.outline import Node, Outline
from memd.markdown.page import Entry, Page
from memd.store.model import layout, validity
from memd.store.model.document import Doc
from memd.store.plan import cues, overflow
from memd.store.plan.draft import Draft

ALSO = "Also: "
"""What `compact` puts before a record's second entry, so that the line stays but is no longer an entry."""

_KEEP = re.compile(r"<!--\s*memd:\s*keep\s*-->", re.I)
# The top of the index, as percentages of its budget: 25 items of 200 lines, if they take at most 40% of it.
# The items in the first 20 lines of text always count.
_TOP_ITEMS, _TOP_SIZE, _TOP_LINES = 12.5, 40, 10
_SUBINDEX_FILE = re.compile(r"(?:\A|/)(?:MEMORY[^/]*|(?i:index)\.md)\Z")
_MAX_PROTECTED_SUBINDEXES = 12
_HALF_LIFE_DAYS = 14


class Tier(IntEnum):
    """A lower tier leaves first. An item is in the highest tier that it qualifies for."""

    LOG = 0
    """Dated logs, finished work, and what points only to a retired or missing record."""
    ORDINARY = 1
    EMPHATIC = 2
    """Might be a rule, with "never" or "MUST" in mid-sentence, or might lead to a list of other records."""
    WAITING_RULE = 3
    """A rule that the agent does not load yet. It pushes out neither a loaded rule nor the top."""
    TOP = 4
    """The first items of the file, and the entries of sub-indexes, which stand for many records."""
    RULE = 5
    KEPT = 6
    """Pinned, or in a section with `<!-- memd:keep -->`. It never leaves."""

    @property
    def is_protected(self) -> bool:
        """Whether it leaves only if the agent could not load the whole index otherwise."""
        return self >= Tier.WAITING_RULE


class Ranked(NamedTuple):
    item: Node
    tier: Tier
    is_rule: bool
    unit: object
    """Items with an equal unit are next to each other in the order, and should leave together."""


def rank(draft: Draft, outline: Outline) -> list[Ranked]:
    """Return the items of an index, from the first to leave to the last."""
    return _Ranking(draft, outline).order()


def records_of(draft: Draft, item: Node) -> list[Doc]:
    """Return the records that have an entry in this item."""
    docs = (draft.at(entry.target) for entry in item.entries if entry.target)
    return [doc for doc in docs if doc and doc.role == "record"]


def is_wanted_back(draft: Draft, outline: Outline, item: Node) -> bool:
    """Return whether an item of an overflow page is a rule or is pinned, so that it belongs in the index."""
    docs = [doc for doc in records_of(draft, item) if validity.is_current(draft, doc, draft.now)]
    under_rules = any(cues.is_rules_heading(heading.title) for heading in outline.headings(item))
    return any(
        doc.is_rule
        or doc.header.flag("pinned")
        or cues.is_order(outline.text(item))
        or (under_rules and not doc.type)
        for doc in docs
    )


def has_keep_marker(outline: Outline, node: Node) -> bool:
    """Return whether the node's own lines have `<!-- memd:keep -->`, other than in code."""
    text = outline.text(node)
    if "memd:" not in text.lower() or outline.page.lines[node.start].opens_fence:
        return False
    return _KEEP.search(re.sub(r"`[^`\n]*`", "", text)) is not None


def is_misplaced(draft: Draft, page: Page, doc: Doc) -> bool:
    """Return whether a new entry is under a heading that would give it a rank that is not its own.

    Such a heading is about logs or finished work, is marked `<!-- memd:keep -->`, or is about rules while the
    record is not one.
    """
    entry = page.entry(doc.path, draft)
    titles = [line.text for line in page.lines[: entry.line if entry else 0] if line.text.startswith("#")]

    def misleads(title: str) -> bool:
        return cues.is_log_heading(title, draft.now) or (cues.is_rules_heading(title) and not doc.is_rule)

    # Most indexes have no such heading, and then an `add` need not build the outline.
    if not entry or not (any(map(misleads, titles)) or _KEEP.search(page.text)):
        return False
    outline = Outline(page, draft)
    marked = {node.section for node in outline.nodes if has_keep_marker(outline, node)}
    item = outline.item_at(entry.line)
    return any(each in marked or misleads(each.title) for each in (outline.headings(item) if item else ()))


class _Section(NamedTuple):
    """What a parent, together with its own parents, says about the items under it."""

    kept: bool = False
    rules: bool = False
    emphatic: bool = False
    log: bool = False
    open: bool = False
    """About work in progress, where a date does not make an item a log."""
    date: float | None = None


class _Ranking:
    def __init__(self, draft: Draft, outline: Outline) -> None:
        self.draft, self.outline = draft, outline
        self.sections: dict[Node, _Section] = {}
        marked = {node.section for node in outline.nodes if has_keep_marker(outline, node)}
        for node in outline.nodes:
            if node.has_children or node.kind != "item":
                self.sections[node] = self._read_parent(node, node in marked)

    def order(self) -> list[Ranked]:
        top = {*self._top(), *self._entries_of_more_text()}
        groups: dict[object, list[Ranked]] = {}
        dates: dict[object, float] = {}
        for item in self.outline.items:
            tier, is_rule, date = self._classify(item, item in top)
            # A record's entries move together, so that its rev stays the same. So does a section's prose.
            first = item.entries[0].target if item.entries else None
            whole_log = tier == Tier.LOG and self._section_of(item).log
            unit = first if first and not whole_log else (item.section, tier, date)
            groups.setdefault(unit, []).append(Ranked(item, tier, is_rule, unit))
            dates[unit] = -math.inf if date is None else date

        tiers = {unit: max(each.tier for each in group) for unit, group in groups.items()}
        # Prose leaves from the bottom up. The entries share their places in that order, coldest first.
        places = {unit: -group[-1].item.start for unit, group in groups.items()}
        for tier in set(tiers.values()):
            paths = sorted(
                (u for u in groups if isinstance(u, str) and tiers[u] == tier), key=places.__getitem__
            )
            coldest = sorted(paths, key=lambda path: self._usage(groups[path][0].item))
            places |= dict(zip(coldest, [places[path] for path in paths], strict=True))

        def key(unit: object) -> tuple[Tier, float, int]:
            return tiers[unit], dates[unit] if tiers[unit] == Tier.LOG else 0, places[unit]

        ordered = sorted(groups, key=key)
        return [each._replace(tier=tiers[unit]) for unit in ordered for each in reversed(groups[unit])]

    def _read_parent(self, node: Node, marked: bool) -> _Section:
        above = self.sections[node.parent] if node.parent else _Section()
        if node.kind == "root":
            return _Section(kept=marked)
        if above is self.sections[self.outline.root] and node.kind == "heading":
            above = _Section()  # A marker above the first heading keeps only the text up to that heading.
        words = node.title if node.kind == "heading" else self.outline.text(node)
        if node is self.outline.title:
            return _Section(kept=marked)
        is_log = cues.is_log_heading(words, self.draft.now)
        return _Section(
            kept=above.kept or marked,
            rules=above.rules or cues.is_rules_heading(words) or cues.is_order(words),
            emphatic=above.emphatic or cues.is_emphatic(words),
            log=above.log or is_log,
            open=not is_log and (above.open or cues.is_open_heading(words)),
            date=(cues.date_in(words, self.draft.now) if is_log else None) or above.date,
        )

    def _section_of(self, item: Node) -> _Section:
        parent = item if item in self.sections else item.parent
        assert parent
        section = self.sections[parent]
        # "# Rules" is a heading like any other, but "# Project rules and notes" only names the page.
        if parent is self.outline.title and len(parent.title.split()) <= 2:
            return section._replace(rules=cues.is_rules_heading(parent.title))
        return section

    def _top(self) -> Iterator[Node]:
        settings, page = self.draft.settings.index, self.outline.page
        room, chars = overflow.share(settings, _TOP_SIZE), 0
        written = [index for index, line in enumerate(page.lines) if line.text.strip()]
        first_lines = [index for index in written if index >= self.outline.root.stop]
        last = max(first_lines[: settings.max_lines * _TOP_LINES // 100], default=-1)
        for item in self.outline.items[: math.ceil(settings.max_lines * _TOP_ITEMS / 100)]:
            length = units(self.outline.text(item))
            chars += min(length, settings.max_line_chars) if item.entries else length
            if item.start > last and (item.stop - self.outline.root.stop > room.lines or chars > room.chars):
                return
            yield item

    def _entries_of_more_text(self) -> list[Node]:
        """Return the entries that lead to the rest of the index. Only so many, since repairs add some."""
        leading = [
            item
            for item in self.outline.items
            if any(
                doc.is_moved_index_text or _SUBINDEX_FILE.search(doc.path)
                for doc in records_of(self.draft, item)
            )
        ]
        return leading[-_MAX_PROTECTED_SUBINDEXES:]

    def _classify(self, item: Node, in_top: bool) -> tuple[Tier, bool, float | None]:
        """Return the item's tier, whether it is a rule, and its date if it is a log."""
        draft, section, text = self.draft, self._section_of(item), self.outline.text(item)
        docs = records_of(draft, item)
        described = [*docs, *self._linked_records(item)] if ALSO in text[:20] else docs
        by_heading = section.rules and not (self._is_typed_as_other(item) and item.section in self._mixed)
        is_rule = any(doc.is_rule for doc in described) or cues.is_order(text) or by_heading
        retired = bool(docs) and not any(validity.is_current(draft, doc, draft.now) for doc in docs)
        if section.kept or any(doc.header.flag("pinned") for doc in docs):
            return Tier.KEPT, is_rule, None
        if is_rule and not retired:
            return Tier.RULE if self._is_loaded(item) else Tier.WAITING_RULE, True, None
        if in_top:
            return Tier.TOP, is_rule, None
        if retired or self._is_dead(item):
            return Tier.LOG, is_rule, None

        entry = item.entries[0] if len(item.entries) == 1 else None
        date = self._date_of_entry(entry) if entry else cues.leading_date(text, draft.now)
        finished = cues.is_finished_line(text) or (entry is not None and cues.is_finished_line(entry.hook))
        if section.log or (date and not section.open) or finished:
            return Tier.LOG, False, section.date or date or (docs[0].touched if docs else None)
        emphatic = section.rules or section.emphatic or cues.is_emphatic(text)
        emphatic = emphatic or any(doc.is_mostly_links for doc in docs)
        return Tier.EMPHATIC if emphatic else Tier.ORDINARY, False, None

    def _is_typed_as_other(self, item: Node) -> bool:
        docs = records_of(self.draft, item)
        return bool(docs) and all(doc.type and not doc.is_rule for doc in docs)

    @cached_property
    def _mixed(self) -> set[Node]:
        """The sections that are mostly entries of other types, as when agents append to the last one."""
        balance = Counter[Node]()
        for item in self.outline.items:
            balance[item.section] += 1 if self._is_typed_as_other(item) else -1
        return {section for section, excess in balance.items() if excess > 0}

    def _date_of_entry(self, entry: Entry) -> float | None:
        """A date in the hook does not count: living notes have those too."""
        return cues.date_in(entry.target or "", self.draft.now) or cues.date_in(entry.title, self.draft.now)

    def _linked_records(self, item: Node) -> list[Doc]:
        page = self.outline.page
        paths = (pointer.resolve(page.path, self.draft) for pointer in page.lines[item.start].pointers[:1])
        return [doc for path in paths if path and (doc := self.draft.at(path))]

    def _is_dead(self, item: Node) -> bool:
        """Return whether the item has links, and all of them are to missing files."""
        page = self.outline.page
        links = [p for line in page.lines[item.start : item.stop] for p in line.pointers if p.is_link]
        return bool(links) and all(link.missing(page.path, self.draft) for link in links)

    def _usage(self, item: Node) -> int:
        """Return the usage in steps of one day's decay, so that files that were copied together tie."""
        score = max((self.draft.usage_score(doc) for doc in records_of(self.draft, item)), default=0.0)
        return round(_HALF_LIFE_DAYS * math.log2(max(score, 1e-300)))

    def _is_loaded(self, item: Node) -> bool:
        """Return whether the agent loaded this item before the draft."""
        loaded_ids, lines_past_cut = self._before
        if docs := records_of(self.draft, item):
            return any(doc.id in loaded_ids for doc in docs)
        return self.outline.page.lines[item.start].text not in lines_past_cut

    @cached_property
    def _before(self) -> tuple[set[str], set[str]]:
        """The ids whose entries the agent loaded before the draft, and the lines that it did not load."""
        base = self.draft.base
        if not (index := base.at(layout.INDEX)):
            return set(), set()
        page = overflow.page_of(index)
        cut = overflow.cut_of(page, self.draft.settings.index)
        docs = (base.at(entry.target) for entry in page.entries(base) if entry.target and entry.line < cut)
        past_cut = {line.text for line in page.lines[cut:]} - {line.text for line in page.lines[:cut]}
        return {doc.id for doc in docs if doc}, past_cut
