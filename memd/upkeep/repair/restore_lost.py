"""`restore --lost`: bring back what a `lost` or `clobbered` finding names, and keep later changes."""

from collections import Counter
from collections.abc import Mapping

from memd import phrases, protocol, results
from memd.errors import NotFound
from memd.markdown import relink
from memd.markdown.page import Page
from memd.markdown.patch import hunks_of
from memd.markdown.text import as_utf8, decode, lines_of
from memd.phrases import Hint
from memd.store import Drop, History, Past, Store, metadata, writes
from memd.store.draft import Draft
from memd.store.index import page_of
from memd.store.merge import Policy, merge, put_back, units_of
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc, describe
from memd.upkeep.repair import run as repairs
from memd.upkeep.snapshot import Progress, UpkeepSnapshot

_SAME_EVENT_SECONDS = 10.0


def restore_lost(
    store: Store, params: protocol.RestoreLost, progress: Progress | None = None
) -> results.Repaired:
    writes.check_writable(store)
    id = params.id and store.id_for(params.id)

    restored: list[str] = []

    def plan(snapshot: UpkeepSnapshot) -> list[str]:
        found = [lost for lost in snapshot.lost() if id in (None, lost.id)]
        overwritten = [lost for lost in snapshot.find_overwrites(snapshot.draft) if id in (None, lost.id)]
        if id and not (found or overwritten):
            raise NotFound(
                f"{id[:200]} has no lost or clobbered finding", Hint(["audit"], " lists what was lost.")
            )
        history = store.history()
        for lost in found:
            if lost.path == layout.INDEX:
                _restore_store(snapshot.draft, history, lost.drops)
            else:
                _restore_note(snapshot.draft, history, lost.drops[0])
        steps = [f"undo: {lost.message}" for lost in found]
        restored[:] = [lost.id for lost in overwritten]
        # The same write may be both, and then its lines are back already. An entry follows its note.
        for is_page in (False, True):
            for write in reversed(snapshot.find_overwrites(snapshot.draft)):
                if layout.is_reserved(write.id) == is_page and (not id or write.id == id):
                    put_back(snapshot.draft, history, write.id, write.overwrite, Policy.COMBINE)
                    steps.append(f"put {phrases.count(len(write.lines), 'line')} back into {write.path}")
                    restored.append(write.id)
        return steps

    request = writes.job_for(params, lambda _: None, ["restore_lost", id], "restore what was lost")
    request.keeps_ages = True
    done = repairs.run(store, plan, request, params.store, progress)
    if restored:  # Whoever removes these lines from now on has seen them.
        store.save_metadata(metadata.OVERWRITES, dict.fromkeys(restored))
    return done


def _restore_note(draft: Draft, history: History, drop: Drop) -> None:
    outcome = merge(draft, history.at(drop.seq), history.at(drop.seq - 1), [drop.id], Policy.COMBINE)
    if outcome.conflicts:
        draft.warnings.append(f"later changes to {drop.path} did not fit, and are in its history")


def _restore_store(draft: Draft, history: History, drops: list[Drop]) -> None:
    """Bring back the removed notes, and the lines that left the pages with them."""
    pasts = {drop.id: history.at(drop.seq - 1) for drop in drops if drop.is_removal}
    docs = [doc for id, past in pasts.items() if (doc := past.doc(id))]
    for doc in docs:
        draft.put(doc, allow_twin=True)
    # A tidy-up may drop the entries first, and the files afterwards.
    losses = history.trail().losses([doc for doc in docs if not pasts[doc.id].entry(doc)])
    # A removal is recorded a moment late, and so after an edit of the index that went with it.
    edits = history.select(id=layout.INDEX_ID, by=drops[0].actor, since=drops[0].time - _SAME_EVENT_SECONDS)
    first = min(
        drops[0].seq,
        *(edit["seq"] for edit in edits),
        *(found[0].seq for found in losses.values() if found and found[0].entry),
        history.seq,
    )
    cuts = {drop.seq for drop in drops if not drop.is_removal}
    for seq in history.page_changes_since(max(2, first)):
        _undo_lost_lines(draft, history.at(seq - 1), history.at(seq), docs, is_cut=seq in cuts)


def _undo_lost_lines(draft: Draft, before: Past, after: Past, docs: list[Doc], *, is_cut: bool) -> None:
    """Merge back the lines that one commit took from the pages: all, or those that went with these notes."""
    old_lines, new_lines = _all_lines(before), _all_lines(after)
    gone, stems = old_lines - new_lines, {stem for doc in docs for stem in doc.stems}
    base, theirs, ids = draft.child(), draft.child(), []
    for old_doc in before.pages():
        new_doc = after.doc(old_doc.id)
        if new_doc and new_doc.data and new_doc.problem:
            new_doc = describe(new_doc.id, new_doc.path, as_utf8(new_doc.data), draft.now)
        saved = decode((new_doc.data or b"") if new_doc else b"")
        old, new = page_of(old_doc), [] if saved.problem else lines_of(saved.text)
        if is_cut:
            lines = _as_it_was(old, new, _changed_entries(draft, before, after, old), gone)
        elif any(gone[line.text.rstrip("\r\n")] for line in old.lines if stems.intersection(line.stems)):
            lines = _with_pointers_back(draft, old, new, [doc.path for doc in docs], gone)
        else:
            continue
        text = "".join(line + old.eol for line in lines)
        data = draft.text(old_doc).encode(_relinked(draft, before, old.with_text(text)).text)
        base.apply_unchecked({old_doc.id: new_doc})
        theirs.apply_unchecked({old_doc.id: describe(old_doc.id, old_doc.path, data, draft.now)})
        ids.append(old_doc.id)
    if ids:
        merge(draft, base, theirs, ids, Policy.COMBINE)


def _all_lines(view: View) -> Counter[str]:
    return Counter(line for doc in view.pages() for line in lines_of(page_of(doc).text))


def _changed_entries(draft: Draft, before: Past, after: Past, page: Page) -> dict[int, list[str]]:
    """Return, by line, what stands for each entry that the cut reworded, or whose note has gone since."""
    changed: dict[int, list[str]] = {}
    for entry in page.entries(before):
        then = before.at(entry.target or "")
        if not then or not draft.doc(then.id):
            changed |= {line: [] for line in range(entry.line, page.children_end(entry))}
        elif (located := after.entry(then)) and located.entry.text != entry.text:
            is_on_this_page = located.page.path == page.path
            changed |= {line: [] for line in range(entry.line, entry.end_line)}
            changed[entry.line] = lines_of(located.entry.text) if is_on_this_page else []
    return changed


def _as_it_was(old: Page, new: list[str], changed: Mapping[int, list[str]], gone: Counter[str]) -> list[str]:
    """Return the lines of a page that was cut, and after them what the cut added."""
    lines, staying = list[str](), set(new)
    for index, line in enumerate(lines_of(old.text)):
        is_on_other_page = bool(line.strip()) and not gone[line] and line not in staying
        lines += changed.get(index, [] if is_on_other_page else [line])
    had, added, gap = set(lines), list[str](), list[str]()
    for unit in units_of("\n".join(new)):
        if had.issuperset(unit.split("\n")) or not unit.strip():
            gap = [] if unit.strip() else [""]
        else:
            added += gap + unit.split("\n")
            gap = []
    return lines + added


def _with_pointers_back(
    draft: Draft, old: Page, new: list[str], paths: list[str], gone: Counter[str]
) -> list[str]:
    """Return the lines `new`, with each passage of `old` that was deleted along with a pointer to `paths`."""
    pointers = [
        (index, pointer, path, None) for path in paths for index, pointer in old.pointers_to(path, draft)
    ]
    old_lines, unlinked = lines_of(old.text), lines_of(relink.fix_dead(old, pointers, draft, draft).text)
    pointing, entry_lines, other_entry_lines = {index for index, *_ in pointers}, set[int](), set[int]()
    for entry in old.entries(draft):
        span = range(entry.line, old.children_end(entry))
        (entry_lines if entry.target in paths else other_entry_lines).update(span)
    lines, done = list[str](), 0
    for hunk in hunks_of(old_lines, new):
        removed, added = range(hunk.start, hunk.stop), new[hunk.new_start : hunk.new_stop]
        # `fix` keeps the words of a dead link's line. Any other new line may be a rewording of a mention.
        twins = {unlinked[index] for index in pointing.intersection(removed)}.intersection(added)
        is_wanted = (
            twins or not entry_lines.isdisjoint(removed) or (not added and pointing.intersection(removed))
        )
        lines += new[done : hunk.new_start]
        for index in removed if is_wanted else ():
            if gone[old_lines[index]] and (index in entry_lines or index not in other_entry_lines):
                lines.append(old_lines[index])
        lines += [line for line in added if line not in twins]
        done = hunk.new_stop
    return lines + new[done:]


def _relinked(draft: Draft, before: Past, page: Page) -> Page:
    """Return a page of an earlier time with its pointers leading to where the files are now."""
    for path in page.targets(before):
        then = before.at(path)
        if then and (now := draft.doc(then.id)) and now.path != path:
            page = relink.move_pointers(page, path, now.path, before)
    return page
