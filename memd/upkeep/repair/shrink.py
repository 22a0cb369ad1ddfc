"""Making room in the index, by steps that need no reading. Choosing what matters takes a reader: see `tidy`.

1. Entries of dated logs leave, oldest first, until the index is down to `TARGET`. The newest one stays.
2. If the index then loads whole, that is all.
3. Blank lines and dividers go, and the padding of the tables that load.
4. The longest entries are shortened, if the index then loads whole. Otherwise, of those that load, only the
   huge ones are: the end of a hook often qualifies its start, and is worth more than the index's last lines.
5. What still does not fit leaves, from the bottom up. Kept items and rules stay, wherever they are.

Each step goes only as far as it must to leave a few lines to spare. All that leaves goes to one page.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from memd import phrases
from memd.limits import TARGET
from memd.markdown import spacing
from memd.markdown.blocks import fence_of
from memd.markdown.budget import Size, first_unloaded_line, measure, size_of_lines
from memd.markdown.outline import LEAD_IN, Node
from memd.store.draft import Draft
from memd.store.index import (
    Index,
    Standing,
    described_link_size,
    file_moved,
    is_link_line,
    marked_lines,
    records_of,
    standings,
)
from memd.store.model import logs
from memd.upkeep.repair import shorten

T = TypeVar("T")

# These are percentages of the budget.
_FULL = 98
_TOP = 25
"""The start of the index, which no rule from past the cut pushes out."""
_LIST, _ITEM = 5, 20
"""How much may leave, though it would fit, so that a list, or one item of it, leaves whole."""

_HUGE_ENTRY = 5
"""As a multiple of `max_line_chars`."""


def obstacle(draft: Draft) -> str | None:
    """Return why no repair can make the index load whole, or None if one can."""
    index = Index.of(draft)
    if index.loads_whole:
        return None
    if unclosed := [block for block in index.page.blocks if not block.closed and block.start < index.cut]:
        return f"line {unclosed[0].start + 1} opens a code fence or a comment that is never closed"
    kept = [item for item, standing in standings(draft, index.outline).items() if standing.is_kept]
    if not measure(index.outline.only(kept)).plus(described_link_size(index.settings)).fits(index.room(100)):
        return "what is pinned or marked memd:keep is too long by itself"
    return None


def shrink(draft: Draft, reserved: Size) -> list[str]:
    """Take the module's steps, and return what they did. `reserved` is the room for rules in overflow."""
    steps = _unpad_tables(draft)
    index = Index.of(draft)
    fitting = _Fitting(draft, index, reserved)
    old_logs = fitting.old_logs()
    gone = set(old_logs)
    staying, shortened = [item for item in index.outline.items if item not in gone], list[Node]()
    if not index.loads_whole:
        staying, shortened = fitting.choose(staying)
    elif not old_logs or not fitting.size(staying).plus(fitting.link).fits(index.room(100)):
        return steps

    leaving = set(index.outline.items).difference(staying)
    if old_logs:
        steps.append(f"move {phrases.count(len(old_logs), 'entry')} of dated logs to overflow, oldest first")
    text = fitting.text(staying, shortened)
    if (
        not index.loads_whole
        and (tight := fitting.without_blank_lines(text, bool(leaving or shortened))) != text
    ):
        steps.append("drop blank lines and dividers, which count as lines")
        text = tight
    if shortened:
        noun = "long entry" if all(item.entries for item in shortened) else "long item"
        steps.append(f"shorten {phrases.count(len(shortened), noun)}, with the whole text in overflow")
    if rest := sum(item.stop - item.start for item in leaving - gone):
        steps.append(f"move what does not fit to overflow, word for word: {phrases.count(rest, 'line')}")
    draft.write_text(draft.index(), text)
    if leaving or shortened:
        file_moved(draft, index.outline, leaving.union(shortened))
    return steps


def _unpad_tables(draft: Draft) -> list[str]:
    """Take the padding out of the tables that load, if the index has too many characters."""
    index = Index.of(draft)
    if index.size.chars <= index.settings.max_chars:
        return []
    marked, lines, is_loaded = marked_lines(index), [], False
    for number, line in enumerate(index.page.lines):
        is_loaded = line.is_row and (is_loaded or number < index.cut)
        lines.append(spacing.without_padding(line.text) if is_loaded and number not in marked else line.text)
    if (text := "".join(lines)) == index.page.text:
        return []
    draft.write_text(draft.index(), text)
    return ["drop the spaces that only align a table"]


class _Fitting:
    """Chooses the items of one index that stay, and those of them that are shortened."""

    def __init__(self, draft: Draft, index: Index, reserved: Size) -> None:
        self.draft, self.index, self.outline, self.reserved = draft, index, index.outline, reserved
        self.standing = standings(draft, index.outline)
        own_link = "".join(line.text for line in index.page.lines if is_link_line(line.text))
        self.link = described_link_size(index.settings).minus(size_of_lines(own_link))
        """What the line that links the overflow page may add."""
        self.shorter: dict[Node, str] = {}

    def text(self, staying: Collection[Node], shortened: Collection[Node] = ()) -> str:
        return self.outline.only(staying, {item: self.shorter[item] for item in shortened})

    def size(self, staying: Collection[Node]) -> Size:
        return measure(self.text(staying))

    def old_logs(self) -> list[Node]:
        """Return the entries that leave in step 1. One with anything under it has prose, and stays."""
        bare = {
            item: records_of(self.draft, item)
            for item, standing in self.standing.items()
            if standing == Standing.OTHER and len(item.entries) == 1 and item.entries[0].end_line == item.stop
        }
        days = logs.days_of(doc for docs in bare.values() for doc in docs)
        dated = {item: days[docs[0].id] for item, docs in bare.items() if docs and docs[0].id in days}
        room = self.index.room(TARGET).minus(self.link).minus(self.reserved)
        oldest_first = sorted(dated, key=dated.__getitem__)[:-1]
        return _fewest(oldest_first, lambda leaving: measure(self.outline.without(leaving)).fits(room))

    def choose(self, items: list[Node]) -> tuple[list[Node], list[Node]]:
        """Take steps 3 to 5. Return which of `items` stay, and which of those are shortened."""
        if self._fits(items, (), 100):
            return items, []
        can_change = (item for item in items if not self.standing[item].is_kept)
        self.shorter = shorten.shorter_forms(self.draft, self.outline, can_change)
        if self._fits(items, self.shorter, 100):
            return items, self._to_shorten(items)

        rules, others = self._divide(items)
        protected = [item for item in items if self.standing[item].is_kept]
        protected += [item for item in rules if item.start < self.index.cut]
        incoming = [item for item in rules if item.start >= self.index.cut]
        loaded = [item for item in others if item.start < self.index.cut]
        huge = _HUGE_ENTRY * self.index.settings.max_line_chars
        for item in (*protected, *loaded):
            if len(self.outline.text(item)) < huge:
                self.shorter.pop(item, None)
        with_last_entries = self._last_entries(items)
        shortened = self._to_shorten(with_last_entries(protected + incoming + loaded))

        top_end = first_unloaded_line(self.index.page.text, *self.index.room(_TOP)) or 0
        top = sum(item.stop <= top_end for item in others)
        order = protected + others[:top] + incoming + others[top:]
        count = len(_fewest(order, lambda start: not self._fits(with_last_entries(start), shortened, _FULL)))
        if not self._fits(with_last_entries(order[:count]), shortened, _FULL):
            count -= 1
        chosen = set(order[:count]).union(item for item in items if self.standing[item].is_kept)
        cut = sum(item in chosen for item in others)
        if cut < len(others) and self._keep_start_of_fence(
            others[cut], with_last_entries(list(chosen)), shortened
        ):
            return [*with_last_entries(list(chosen)), others[cut]], [*shortened, others[cut]]
        chosen.difference_update(others[self._clean_cut(others, cut) :])
        staying = with_last_entries(list(chosen))
        return staying, self._to_shorten(staying)

    def _keep_start_of_fence(self, item: Node, staying: list[Node], shortened: list[Node]) -> bool:
        """If `item` is a long code fence that starts to load, give it a shorter form that fits, too."""
        first, *inside = (line.text for line in self.outline.page.lines[item.start : item.stop])
        is_long = not size_of_lines(self.outline.text(item)).fits(self.index.room(_ITEM))
        if not (is_long and item.start < self.index.cut and (fence := fence_of(first))):
            return False

        def is_too_long(lines: list[str]) -> bool:
            eol = self.outline.page.eol
            self.shorter[item] = f"{first}{''.join(lines)}…{eol}{fence}{eol}"
            return not self._fits([*staying, item], [*shortened, item], _FULL)

        fitting = _fewest(inside, is_too_long)[:-1]
        return bool(fitting) and not is_too_long(fitting)

    def _fits(self, staying: Collection[Node], shortened: Collection[Node], percent: int) -> bool:
        """Return whether these items fit, once the blank lines among them are dropped."""
        index = self.index.with_text(self.text(staying, shortened))
        is_filed = bool(shortened) or len(staying) < len(self.outline.items)
        return index.size.minus(Size(len(self._blank_lines(index)), 0)).fits(self._room(percent, is_filed))

    def _room(self, percent: int, is_filed: bool) -> Size:
        room = self.index.room(percent).minus(self.reserved)
        return room.minus(self.link) if is_filed else room

    def _blank_lines(self, index: Index) -> list[int]:
        marked = marked_lines(index)
        return [line for line in spacing.spare_lines(index.page) if line not in marked]

    def without_blank_lines(self, text: str, is_filed: bool) -> str:
        """Return the text of an index with as few of its blank lines and dividers dropped as will do."""
        index = self.index.with_text(text)
        excess = index.size.lines - self._room(_FULL, is_filed).lines
        dropped = set(self._blank_lines(index)[: max(0, excess)])
        return "".join(line.text for n, line in enumerate(index.page.lines) if n not in dropped)

    def _to_shorten(self, staying: list[Node]) -> list[Node]:
        """Return as few of these items as must be shortened, the longest first. Rules that load come last."""

        def turn(item: Node) -> tuple[bool, int, int]:
            is_loaded_rule = self.standing[item] == Standing.RULE and item.start < self.index.cut
            return is_loaded_rule, -len(self.outline.text(item)), -item.start

        long = sorted((item for item in staying if item in self.shorter), key=turn)
        if self._fits(staying, long, _FULL):
            return _fewest(long, lambda shortened: self._fits(staying, shortened, _FULL))
        # There are too many lines, or shortening is not enough. It can only make the characters fit.
        chars = self._room(_FULL, is_filed=True).chars
        few = _fewest(long, lambda shortened: measure(self.text(staying, shortened)).chars <= chars)
        return long if self._fits(staying, long, 100) and not self._fits(staying, few, 100) else few

    def _divide(self, items: list[Node]) -> tuple[list[Node], list[Node]]:
        """Return the rules, and the other items that may leave. A huge rule cannot push out all the rest."""
        rules, others = [], []
        for item in items:
            size = size_of_lines(self.shorter.get(item) or self.outline.text(item))
            if self.standing[item] == Standing.RULE and size.fits(self.index.room(_TOP)):
                rules.append(item)
            elif not self.standing[item].is_kept:
                others.append(item)
        return rules, others

    def _last_entries(self, items: list[Node]) -> Callable[[list[Node]], list[Node]]:
        """Return a function that adds, to some items, the last entry of each note that they list.

        Of a note's entries, either the first or the last is the current one, and only a reader can tell.
        """
        keys = {
            item: [(entry.target, entry.anchor) for entry in item.entries]
            for item in items
            if records_of(self.draft, item)
        }
        last = {key: item for item in keys for key in keys[item]}

        def with_last_entries(some: list[Node]) -> list[Node]:
            return list(dict.fromkeys([*some, *(last[key] for item in some for key in keys.get(item, ()))]))

        return with_last_entries

    def _clean_cut(self, items: list[Node], cut: int) -> int:
        """Return `cut` moved up, so that it parts no item, no short list, and no lead-in from its list."""
        if cut == len(items):
            return cut
        for belong_together, percent in ((self._in_one_item, _ITEM), (self._in_one_list, _LIST)):
            start = cut
            while start and belong_together(items[start - 1], items[start]):
                start -= 1
            if size_of_lines("".join(map(self.outline.text, items[start:cut]))).fits(
                self.index.room(percent)
            ):
                cut = start
        if cut and self._leads_into(items[cut - 1], items[cut]):
            cut -= 1
        if cut and items[cut - 1].kind == "heading":
            cut -= 1
        return cut

    def _leads_into(self, above: Node, below: Node) -> bool:
        """Return whether `above` ends in a colon, or is a paragraph right on top of a list or a fence."""
        first, following = (self.outline.page.lines[each.start] for each in (above, below))
        is_paragraph = not (first.is_item or first.is_row or first.opens_fence)
        is_on_top = (
            is_paragraph and above.stop == below.start and (following.is_item or following.opens_fence)
        )
        return is_on_top or LEAD_IN.search(self.outline.text(above)) is not None

    def _in_one_item(self, above: Node, below: Node) -> bool:
        """Return whether these are parts of one list item or paragraph, which the outline divides if long."""
        lines = self.outline.page.lines
        if _outermost(above) is _outermost(below):
            return not lines[below.start].is_row
        are_lines = not any(lines[each.start].is_item or each.entries for each in (above, below))
        return are_lines and above.stop == below.start

    def _in_one_list(self, above: Node, below: Node) -> bool:
        """Return whether these are in one table or list. A list of entries may be cut anywhere."""
        first_lines = (self.outline.page.lines[_outermost(each).start] for each in (above, below))
        are_listed = all(line.is_row or (line.is_item and not line.slots) for line in first_lines)
        return are_listed and _outermost(above).parent is _outermost(below).parent


def _outermost(item: Node) -> Node:
    """Return the list item or table that `item` is in, or else `item` itself."""
    return [item, *(node for node in item.lineage() if node.kind == "group")][-1]


def _fewest(order: Sequence[T], is_enough: Callable[[list[T]], bool]) -> list[T]:
    """Return the shortest start of `order` that is enough, or else all of it."""
    return list(
        order[: bisect_left(range(len(order)), True, key=lambda count: is_enough(list(order[:count])))]
    )
