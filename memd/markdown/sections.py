"""Moves items from one page to another, where they stand under the same headings as before."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from memd.markdown import entries
from memd.markdown.outline import Node, Outline
from memd.markdown.page import is_overflow
from memd.markdown.placement import has_section, place
from memd.markdown.text import with_eol


class Parent(NamedTuple):
    """A heading, a table's header or the bullet above a nested list."""

    text: str
    needs_blank_line: bool


class Listing(NamedTuple):
    """An item that is on its way to another page. Its text has "\\n" line ends."""

    text: str
    parents: tuple[Parent, ...] = ()
    """Outermost first."""


def listings(outline: Outline, items: Iterable[Node]) -> list[Listing]:
    """Return these items in page order, each with its parents."""
    in_order = sorted(items, key=lambda item: item.start)
    return [Listing(_text(outline, item), _parents(outline, item.parent)) for item in in_order]


def other_notes(outline: Outline) -> tuple[Parent, ...]:
    """Return a heading for entries that belong under none of the page's sections, if it has sections."""
    levels = [node.level for node in outline.nodes if node.kind == "heading" and node is not outline.title]
    return (Parent(f"{'#' * max(2, min(levels))} Other notes\n", True),) if levels else ()


def has_place_for(outline: Outline, type: str | None) -> bool:
    """Return whether the page has a section for records of this type, or too few sections to need one."""
    has_several = sum(node.kind == "heading" and node is not outline.title for node in outline.nodes) > 1
    return is_overflow(outline.page.path) or not has_several or has_section(outline.page, type)


def default_parents(outline: Outline, type: str | None) -> tuple[Parent, ...]:
    """Return the heading that `insert` gives a listing that has none."""
    return () if has_place_for(outline, type) else other_notes(outline)


def parents_in(outline: Outline) -> set[tuple[Parent, ...]]:
    """Return the parents under which `insert` can put a listing without adding any."""
    return {(), *_ends(outline)}


def insert(outline: Outline, added: Sequence[Listing], type: str | None = None) -> str:
    """Return the page's text with each listing last under its parents, which are added if they are missing.

    In an index, a listing without parents goes under the heading for the record `type`. If there is none
    among several, it goes under `other_notes`. In an overflow page, it goes above the first section.
    """
    page = outline.page
    ends = _ends(outline)
    last = next(
        (_place_of(outline, node) for node in reversed(outline.nodes) if node not in outline.fixed), ()
    )
    ends[()] = above_sections(outline) if is_overflow(page.path) else place(page, type)
    default = default_parents(outline, type)
    groups: dict[tuple[Parent, ...], list[str]] = {}
    for listing in added:
        groups.setdefault(listing.parents or default, []).append(listing.text)
    new_sections = ""
    for parents, texts in groups.items():
        if parents not in ends:
            shared = next(
                (n for n, pair in enumerate(zip(parents, last, strict=False)) if pair[0] != pair[1]), None
            )
            for parent in parents[min(len(parents), len(last)) if shared is None else shared :]:
                new_sections += "\n" * parent.needs_blank_line + parent.text
            new_sections += _joined(texts)
            last = parents
    if new_sections:
        at = place(page, None)
        is_spaced = not at or not page.lines[at - 1].text.strip() or page.lines[at - 1].is_row
        page = entries.insert_entry(
            page, new_sections.lstrip("\n") if is_spaced else new_sections, before_line=at
        )
    # From the bottom up, so that the positions above stay valid.
    for parents in sorted(groups.keys() & ends.keys(), key=lambda each: (-ends[each], each)):
        page = entries.insert_entry(page, _joined(groups[parents]), before_line=ends[parents])
    return page.text


def _ends(outline: Outline) -> dict[tuple[Parent, ...], int]:
    """Return the line after the last item under each series of parents."""
    return {_place_of(outline, node): node.stop for node in outline.nodes if node not in outline.fixed}


def _place_of(outline: Outline, node: Node) -> tuple[Parent, ...]:
    return _parents(outline, node.parent if node.kind == "item" else node)


def _text(outline: Outline, node: Node) -> str:
    return with_eol(outline.text(node), "\n").rstrip("\n") + "\n"


def _parents(outline: Outline, innermost: Node | None) -> tuple[Parent, ...]:
    nodes = [node for node in (innermost.lineage() if innermost else ()) if node not in outline.fixed]
    lines = outline.page.lines
    return tuple(Parent(_text(outline, node), not lines[node.start].is_item) for node in reversed(nodes))


def above_sections(outline: Outline) -> int:
    """Return the line after the items that stand directly under the page's title."""
    for before, node in pairwise(outline.nodes):
        if node.kind == "heading" and node is not outline.title:
            return before.stop
    return len(outline.page.lines)


def _joined(texts: list[str]) -> str:
    """Join items, with a blank line between a table row and anything else."""
    parts = texts[:1]
    for above, text in pairwise(texts):
        parts += ["\n" * (above.startswith("|") != text.startswith("|")), text]
    return "".join(parts)
