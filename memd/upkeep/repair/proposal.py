"""`compact --index`: check an index that an agent or a person wrote, and file all that it leaves out."""

from memd import phrases, protocol
from memd.errors import Invalid, OverBudget
from memd.limits import MARK, TARGET
from memd.markdown import sanitize, titles
from memd.markdown.text import with_eol
from memd.store.draft import Draft
from memd.store.index import (
    Index,
    Standing,
    Trim,
    file_earlier,
    link_overflow,
    listed_records,
    page_of,
    standings,
)
from memd.store.model import layout
from memd.store.plan import record_checks, text_checks
from memd.upkeep.repair import compact
from memd.upkeep.snapshot import UpkeepSnapshot

_NAMED = 5


def plan(text: str, if_rev: str | None, snapshot: UpkeepSnapshot) -> list[str]:
    """Make `text` the index. Raises if it is over budget, or drops what is pinned or kept."""
    draft = snapshot.draft
    # Whoever wrote the proposal was shown the index with its credentials redacted.
    text = sanitize.with_credentials(text, page_of(draft.index()).text)
    edit = protocol.Edit(id=layout.INDEX_ID, body=text, if_rev=if_rev)
    record_checks.checked_target(draft, edit)
    text_checks.check_secrets(edit, "".join(page_of(doc).text for doc in draft.pages()))
    if not text.strip():
        raise Invalid("the proposed index is empty", "Give the whole text of the new MEMORY.md.")
    old = Index(draft.base, draft.settings.index)
    new = old.with_text(_with_header(old, with_eol(text.removesuffix("\n") + "\n", old.page.eol)))
    if new.page.text == old.page.text:
        return []
    _check_size(new)
    trim = Trim(old, new)
    _check_kept(draft, trim)
    orphans = {doc.id for doc in snapshot.trace().orphans}

    draft.write_page(draft.index(), new.page)
    page = file_earlier(draft, old.outline, trim.left_out, new.page)
    link_overflow(draft)
    steps = ["replace the index with the proposed one"]
    for (source, target), count in trim.moves.items():
        steps.append(f"move {phrases.count(count, 'line')} from {_section(source)} to {_section(target)}")
    if page:
        steps.append(
            f"file the {phrases.count(trim.lines_left_out, 'line')} that it drops or rewords in {page}"
        )
    steps += compact.reindex_lost(snapshot, orphans)
    _check_size(Index.of(draft), ", with the line that leads to what it leaves out,")

    if dead := sorted(new.page.missing(draft) - old.page.missing(draft)):
        draft.warnings.append(
            f"the new index links to files that are not there: {phrases.first_few(dead, _NAMED)}"
        )
    if Index.of(draft).is_past_mark:
        draft.warnings.append(
            f"the new index is above {MARK}% of its budget, where the agent starts to trim it"
        )
    return steps


def _section(title: str) -> str:
    return f"“{titles.plain(title)}”" if title else "the top"


def _with_header(old: Index, text: str) -> str:
    """Put the old index's front matter above a proposal that has none, since `show` gives only the body."""
    header = old.outline.text(old.outline.root)
    has_own = text.startswith("---") or header.strip() in text
    return text if has_own or not header.startswith("---") else header + text


def _check_size(index: Index, counting: str = "") -> None:
    if not index.loads_whole:
        size, limit, aim = index.size, index.room(100), index.room(TARGET)
        raise OverBudget(
            f"the proposed index{counting} has {size.lines:,} lines and {size.chars:,} characters, and the "
            f"agent loads only {limit.lines:,} and {limit.chars:,}",
            f"Aim for {aim.lines:,} lines and {aim.chars:,} characters. memd keeps whatever you leave out.",
        )


def _check_kept(draft: Draft, trim: Trim) -> None:
    """Raise Invalid if a pinned record has no entry, or a kept section is not there word for word."""
    outline, missing = trim.old.outline, dict[str, None]()
    for item, standing in standings(draft, outline).items():
        if standing != Standing.PINNED:
            continue
        for doc in listed_records(draft, outline, item):
            if doc.header.flag("pinned") and not trim.new.mentions(doc):
                missing[f"the pinned entry of {doc.id}"] = None
    for node in trim.kept_left_out:
        missing[f"the kept text {titles.shorten(titles.plain(outline.text(node)), 80)!r}"] = None
    if missing:
        raise Invalid(
            f"the proposed index leaves out {phrases.first_few(list(missing), _NAMED)}",
            "Keep each pinned entry, and each section marked <!-- memd:keep --> word for word.",
        )
