"""What a session is told when it starts: nothing, unless there is something to say."""

from memd.agents import native
from memd.agents.events import Event
from memd.agents.sight import Sights
from memd.markdown.budget import first_unloaded_line
from memd.markdown.text import printable, with_eol
from memd.store import layout, overflow
from memd.store.catalog import Catalog
from memd.store.overflow_pages import page_of
from memd.store.refresh import catch_up, is_as_recorded
from memd.store.writer import Writer
from memd.upkeep import review

_NAMED = 5
_CODEX_BYTES = 9500
"""Codex cuts the middle out of context past about 10,000 bytes."""


def session_start(writer: Writer, sights: Sights, event: Event) -> str:
    store = writer.store
    if not is_as_recorded(store, layout.INDEX, store.catalog.at(layout.INDEX)):
        catch_up(writer, [layout.INDEX])
    catalog, _ = store.snapshot()
    index = catalog.at(layout.INDEX)
    if not index or store.offline:
        return ""
    told = "\n".join(f"memd: {line}" for line in notices(writer, catalog))
    if not event.is_codex:
        native.index_loaded(store, sights, event, index)
        return told
    text, cut = _index_for_codex(writer, catalog, _CODEX_BYTES - len(told.encode()))
    native.index_loaded(store, sights, event, index, cut)
    return "\n\n".join(filter(None, (text, told)))


def notices(writer: Writer, catalog: Catalog) -> list[str]:
    store, told = writer.store, []
    used = overflow.usage(catalog, store.settings.index)
    if used["lines"] > used["max_lines"] or used["chars"] > used["max_chars"]:
        lost = used["unloaded"]
        what = f"{len(lost)} of its entries did not load ({_some(lost)})" if lost else "its end did not load"
        told.append(f"{layout.INDEX} is over its budget, so {what}. `memctl compact --apply` makes room.")
    if due := [record["id"] for record in review.offer(writer)]:
        told.append(f"due for review, when there is a moment: {_some(due)}. See `memctl review`.")
    return told


def _some(ids: list[str]) -> str:
    return ", ".join(id[:100] for id in ids[:_NAMED]) + (", ..." if len(ids) > _NAMED else "")


def _index_for_codex(writer: Writer, catalog: Catalog, room: int) -> tuple[str, int | None]:
    """Codex does not load the index by itself. Gives the text, and the line at which it was cut."""
    store, index = writer.store, catalog.at(layout.INDEX)
    assert index
    page, settings = page_of(index), store.settings.index
    if not page.text.strip():
        return "", None
    head = (
        f"This is the index of your memory for this project, {store.folder.absolute(index.path)}. "
        "Open a note with the memd tool `show` (its id is the file's name without .md), and save one "
        "with `add` or `edit`.\n\n"
    )
    tail = "\n[The index goes on. The memd tool `list` shows every note.]"
    room -= len(head.encode()) + len(tail)
    cut = first_unloaded_line(page.text, settings.max_lines, settings.max_chars)
    lines = []
    for line in page.lines[:cut]:
        text = printable(with_eol(line.text, "\n"))
        if (room := room - len(text.encode())) < 0:
            break
        lines.append(text)
    whole = len(lines) == len(page.lines)
    return head + "".join(lines).strip() + ("" if whole else tail), None if whole else len(lines)
