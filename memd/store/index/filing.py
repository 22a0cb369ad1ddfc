"""Filing what has left the index: word for word, in its old order and under its old headings, on one page.

No note is made or changed. An entry whose note is still listed is filed inside a code fence, where it
can be read and searched, but is no second entry.
"""

import itertools
from collections.abc import Collection

from memd import times
from memd.config.settings import IndexSettings
from memd.markdown import credentials, entries, titles
from memd.markdown.blocks import fence_of
from memd.markdown.budget import Size, units
from memd.markdown.inline import escape, unescape
from memd.markdown.outline import Node, Outline
from memd.markdown.page import EARLIER, Entry, Page
from memd.markdown.text import with_eol
from memd.store.draft import Draft
from memd.store.index import overflow
from memd.store.index.loading import Index, page_of
from memd.store.index.standing import records_of
from memd.store.model import layout

_FENCE = "````"
_LINK_PERCENT = 2
"""How much of the budget the line that links the page may spend on the page's headings."""


def described_link_size(settings: IndexSettings) -> Size:
    """Return the most that the line that links the page takes after `file_moved`."""
    return Size(1, overflow.LINK_SIZE.chars + settings.max_chars * _LINK_PERCENT // 100)


def file_moved(draft: Draft, old: Outline, nodes: Collection[Node]) -> None:
    """File what memd has moved out or shortened for lack of room. The draft has the new index already."""
    loose = [node for node in nodes if not old.headings(node)]
    headed = [node for node in nodes if old.headings(node)]
    overflow.add_moved(draft, _excerpt(draft, old, loose), _excerpt(draft, old, headed))
    _note_overflowed(draft, nodes)
    overflow.link_overflow(draft)
    _describe_link(draft)


def file_earlier(draft: Draft, old: Outline, nodes: Collection[Node], rewritten: Page) -> str | None:
    """File what an agent or a person has taken out, and return the page's path if there was anything.

    `rewritten` is the index as they left it. The draft has that or a later one, which this does not change.
    A credential is not filed, since taking it out may have been the very purpose.
    """
    _retire_overflow_entries(draft)
    if not nodes:
        return None
    _note_overflowed(draft, nodes)
    moved = (overflow.split_earlier(page_of(doc))[0] for doc in draft.pages()[1:])
    text = credentials.redact(_excerpt(draft, old, nodes, rewritten, *moved))
    return overflow.add_earlier(draft, f"{EARLIER}{_today(draft)}\n\n{text}")


def _note_overflowed(draft: Draft, nodes: Collection[Node]) -> None:
    index = page_of(draft.index())
    docs = (doc for node in sorted(nodes, key=lambda node: node.start) for doc in records_of(draft, node))
    draft.overflowed |= {doc.id: None for doc in docs if not index.entry(doc.path, draft)}


def _today(draft: Draft) -> str:
    return times.iso(draft.now)[:10]


def _excerpt(draft: Draft, old: Outline, nodes: Collection[Node], *others: Page) -> str:
    if not nodes:
        return ""
    # The blank line keeps a first line of dashes from starting a header.
    page = Page.parse(overflow.FIRST_OVERFLOW, "\n" + with_eol(old.excerpt(nodes), "\n"), "\n")
    text = _fenced(draft, page, _still_listed(draft, page, *others)).text
    # A fence or comment that is never closed would swallow the rest of the page.
    if page.blocks and not page.blocks[-1].closed:
        text += (fence_of(page.lines[page.blocks[-1].start].text) or "-->") + "\n"
    return text.lstrip("\n")


def _still_listed(draft: Draft, page: Page, *others: Page) -> list[Entry]:
    """Return the page's entries for records that the index or `others` list, if their line has no other."""
    pages = (page_of(draft.index()), *others)
    listed = {(entry.target, entry.anchor) for each in pages for entry in each.entries(draft)}
    found = []
    for _, group in itertools.groupby(page.entries(draft), key=lambda entry: entry.line):
        on_line = list(group)
        are_records = all(entry.target and layout.role_of(entry.target) == "record" for entry in on_line)
        if are_records and all((entry.target, entry.anchor) in listed for entry in on_line):
            found.append(on_line[-1])
    return found


def _fenced(draft: Draft, page: Page, old_entries: list[Entry]) -> Page:
    """Return the page with a code fence around each run of these entries' lines."""
    runs: list[list[int]] = []
    for entry in old_entries:
        if runs and runs[-1][1] == entry.line:
            runs[-1][1] = entry.end_line
        else:
            runs.append([entry.line, entry.end_line])
    opening = f"{_FENCE}earlier wording, until {_today(draft)}"
    lines = [line.text.rstrip("\r\n") for line in page.lines]
    for start, stop in reversed(runs):
        lines[start:stop] = [opening, *lines[start:stop], _FENCE]
    return page.with_text("".join(line + page.eol for line in lines))


def _retire_overflow_entries(draft: Draft) -> None:
    """Leave no entry on an overflow page for a record that the index now lists."""
    same = {entry.text for entry in page_of(draft.index()).entries(draft)}
    for doc in draft.pages()[1:]:
        page = page_of(doc)
        if not (copies := _still_listed(draft, page)):
            continue
        repeats = [each for each in copies if each.text in same and page.children_end(each) == each.end_line]
        page = entries.take_entries(page, repeats)
        draft.write_page(doc, _fenced(draft, page, _still_listed(draft, page)))


def _describe_link(draft: Draft) -> None:
    """Make memd's own line in the index say what the first overflow page has."""
    index, first = Index.of(draft), draft.at(overflow.FIRST_OVERFLOW)
    at = next((n for n, line in enumerate(index.page.lines) if overflow.is_link_line(line.text)), None)
    if at is None or not first:
        return
    topics = _topics(index, Outline(overflow.split_earlier(page_of(first))[0], draft))
    room = described_link_size(index.settings).chars - units(
        f"{overflow.DESCRIBED_LINK}; and 1,000,000 more\n"
    )
    named: list[str] = []
    for topic in topics:
        if units("; ".join([*named, topic])) <= room:
            named.append(topic)
    if named:
        more = f"; and {len(topics) - len(named):,} more" if len(named) < len(topics) else ""
        line = overflow.DESCRIBED_LINK + "; ".join(named) + more
        draft.write_page(draft.index(), entries.replace_lines(index.page, (at, at + 1, [line])))


def _topics(index: Index, page: Outline) -> list[str]:
    """Return the page's headings, each whole, and say which of their sections start in the index."""
    in_index = {node.title for node in index.outline.nodes if node.kind == "heading"}
    topics: dict[str, None] = {}
    for item in page.items:
        if page.text(item).startswith(f"{_FENCE}earlier wording"):
            topics = {"the whole text of the entries that end in “…”": None} | topics
            continue
        headings = page.headings(item)
        # The outermost heading that the index lacks says the most.
        new = next((each for each in headings if each.title not in in_index), None)
        if new:
            topics[f"“{_plain(new)}”"] = None
        elif headings:
            topics[f"the rest of “{_plain(headings[-1])}”"] = None
    return list(topics)


def _plain(heading: Node) -> str:
    return escape(titles.without_links(unescape(heading.title)))
