"""`compact --index`: check an index that an agent or a person wrote, and keep all that it leaves out."""

from memd import phrases, protocol
from memd.errors import Invalid, OverBudget
from memd.markdown import entries
from memd.markdown.budget import measure, size_of_lines
from memd.markdown.outline import Node, Outline
from memd.markdown.page import Page
from memd.markdown.text import with_eol
from memd.store.model import layout
from memd.store.plan import budget, overflow, ranking, record_checks, text_checks, titles
from memd.store.plan.draft import Draft
from memd.store.plan.overflow import fits, page_of, share
from memd.store.plan.ranking import Ranked, Tier
from memd.upkeep.repair import compact, eviction, moved_text
from memd.upkeep.snapshot import UpkeepSnapshot

_NAMED = 5


def plan(text: str, if_rev: str | None, snapshot: UpkeepSnapshot) -> list[str]:
    """Make `text` the index. Raises if it is over budget, or drops what is pinned or kept."""
    draft = snapshot.draft
    edit = protocol.Edit(id=layout.INDEX_ID, body=text, if_rev=if_rev)
    old = page_of(record_checks.checked_target(draft, edit))
    text_checks.check_secrets(edit, "".join(page_of(doc).text for doc in draft.pages()))
    if not text.strip():
        raise Invalid("the proposed index is empty", "Give the whole text of the new MEMORY.md.")
    outline = Outline(old, draft)
    new = old.with_text(_with_header(outline, with_eol(text.removesuffix("\n") + "\n", old.eol)))
    if new.text == old.text:
        return []
    _check_size(draft, new.text)
    orphans = {doc.id for doc in snapshot.trace().orphans}

    proposal = _Proposal(draft, outline, new)
    ranked = ranking.rank(draft, outline)
    dropped = [each for each in ranked if not proposal.has(each.item)]
    _check_kept(proposal, ranked)
    draft.write_page(draft.index(), new)
    _take_from_overflow(draft, new)
    dropped += proposal.keep_reworded([each for each in ranked if proposal.has(each.item)], dropped)
    new_entries, steps = moved_text.file_away(snapshot, outline, dropped)
    overflow.link(draft)
    _add_entries(draft, new_entries)
    steps += compact.reindex_lost(snapshot, orphans)
    _check_size(draft, page_of(draft.index()).text, ", with the line that leads to what it leaves out,")

    if dead := sorted(new.missing(draft) - old.missing(draft)):
        draft.warnings.append(
            f"the new index links to files that are not there: {phrases.first_few(dead, _NAMED)}"
        )
    if not fits(budget.size(draft), share(draft.settings.index, budget.MARK)):
        draft.warnings.append(
            f"the new index is above {budget.MARK}% of its budget, where the agent starts to trim it"
        )
    return ["replace the index with the proposed one", *steps]


class _Proposal:
    """Tells which parts of the old index the proposed one still has."""

    def __init__(self, draft: Draft, old: Outline, new: Page) -> None:
        self.draft, self.old = draft, old
        self.targets = {entry.target for entry in new.entries(draft) if entry.target}
        self._lines = {_normalized(line.text) for line in new.lines} | {""}

    def has_text(self, node: Node) -> bool:
        return all(
            _normalized(line.text) in self._lines for line in self.old.page.lines[node.start : node.stop]
        )

    def has(self, item: Node) -> bool:
        """Return whether the item is there as it was, or has an entry for each of its records."""
        listed = all(entry.target in self.targets for entry in item.entries)
        return self.has_text(item) or (listed and bool(ranking.records_of(self.draft, item)))

    def keep_reworded(self, present: list[Ranked], dropped: list[Ranked]) -> list[Ranked]:
        """Put the old text of reworded entries, and of the headings above them, into their records.

        Return the reworded headings that no record or moved item takes along, as items to move.
        """
        kept = self.old.with_parents(each.item for each in dropped)
        for each in sorted(present, key=lambda each: each.item.start):
            if docs := ranking.records_of(self.draft, each.item):
                changed = [node for node in each.item.lineage() if not self.has_text(node)]
                unsaved = [node for node in changed if node not in kept and node not in self.old.fixed]
                kept.update(unsaved)
                if unsaved:
                    text = "".join(map(self.old.text, reversed(unsaved)))
                    moved_text.keep_in_record(self.draft, docs[0].path, text)
        lost = (node for node in self.old.nodes if node.has_children and not self.has_text(node))
        return [Ranked(node, Tier.ORDINARY, False, node) for node in lost if node not in kept]


def _normalized(line: str) -> str:
    """Return a line without its indent, its bullet or heading marks, and its spacing."""
    return " ".join(line.lstrip(" \t#*+-").split())


def _with_header(old: Outline, text: str) -> str:
    """Put the old index's front matter above a proposal that has none, since `show` gives only the body."""
    header = old.text(old.root)
    has_own = text.startswith("---") or header.strip() in text
    return text if has_own or not header.startswith("---") else header + text


def _check_size(draft: Draft, text: str, counting: str = "") -> None:
    settings, size = draft.settings.index, measure(text)
    if not fits(size, share(settings, 100)):
        aim = share(settings, budget.COMPACT_TARGET)
        raise OverBudget(
            f"the proposed index{counting} has {size.lines:,} lines and {size.chars:,} characters, and the "
            f"agent loads only {settings.max_lines:,} and {settings.max_chars:,}",
            f"Aim for {aim.lines:,} lines and {aim.chars:,} characters. memd keeps whatever you leave out.",
        )


def _check_kept(proposal: _Proposal, ranked: list[Ranked]) -> None:
    """Raise Invalid if a pinned record has no entry, or a kept section is not there word for word."""
    draft, old, missing = proposal.draft, proposal.old, dict[str, None]()
    for each in sorted((each for each in ranked if each.tier == Tier.KEPT), key=lambda each: each.item.start):
        pinned = [doc for doc in ranking.records_of(draft, each.item) if doc.header.flag("pinned")]
        missing |= {
            f"the pinned entry of {doc.id}": None for doc in pinned if doc.path not in proposal.targets
        }
        marked = [node for node in each.item.lineage() if ranking.has_keep_marker(old, node)]
        for node in [each.item, *marked] if marked or not pinned else ():
            if not proposal.has_text(node):
                missing[f"the kept text {titles.shorten(titles.plain(old.text(node)), 80)!r}"] = None
    if missing:
        raise Invalid(
            f"the proposed index leaves out {phrases.first_few(list(missing), _NAMED)}",
            "Keep each pinned entry, and each section marked <!-- memd:keep --> word for word.",
        )


def _take_from_overflow(draft: Draft, index: Page) -> None:
    """Remove from the overflow pages the entries that the index now has. Their words go to their records."""
    listed = {entry.target: entry.text for entry in index.entries(draft) if entry.target}
    for page_doc in draft.pages()[1:]:
        page = page_of(page_doc)
        taken = [
            e for e in page.entries(draft) if e.target in listed and layout.role_of(e.target) == "record"
        ]
        for entry in taken:
            if entry.target and _normalized(entry.text) != _normalized(listed[entry.target]):
                moved_text.keep_in_record(draft, entry.target, entry.text)
        if taken:
            draft.write_page(page_doc, entries.take_entries(page, taken))


def _add_entries(draft: Draft, new_entries: list[str]) -> None:
    """List the new records in the index if that keeps it under the mark, and else on an overflow page."""
    grown = budget.size(draft).plus(size_of_lines("\n\n" + "\n".join(new_entries)))
    if fits(grown, share(draft.settings.index, budget.MARK)):
        eviction.add_at_end(draft, new_entries)
    else:
        overflow.add(draft, new_entries)
        overflow.link(draft)
