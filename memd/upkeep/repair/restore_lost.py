"""`restore --lost`: bring back what a `lost` finding names, and keep what has been written since."""

from collections.abc import Collection

from memd import protocol, results
from memd.errors import NotFound
from memd.markdown.merge import lines_of, merge_record
from memd.markdown.patch import hunks_of
from memd.markdown.text import decode, split_lines
from memd.phrases import Hint
from memd.store import Drop, History, Past, Store, writes
from memd.store.draft import Draft
from memd.store.index import insert_entry, page_of
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.upkeep.repair import run as repairs
from memd.upkeep.snapshot import Progress, UpkeepSnapshot

_SAME_EVENT_SECONDS = 10.0


def restore_lost(
    store: Store, params: protocol.RestoreLost, progress: Progress | None = None
) -> results.Repaired:
    writes.check_writable(store)
    id = params.id and store.id_for(params.id)

    def plan(snapshot: UpkeepSnapshot) -> list[str]:
        found = [lost for lost in snapshot.lost() if id in (None, lost.id)]
        if id and not found:
            raise NotFound(f"{id[:200]} has no lost finding", Hint(["audit"], " lists what was lost."))
        history = store.history()
        for lost in found:
            if lost.path == layout.INDEX:
                _restore_store(snapshot.draft, history, lost.drops)
            else:
                _restore_note(snapshot.draft, history, lost.drops[0])
        return [f"undo: {lost.message}" for lost in found]

    request = writes.job_for(params, lambda _: None, ["restore_lost", id], "restore what was lost")
    request.keeps_ages = True
    return repairs.run(store, plan, request, params.store, progress)


def _restore_note(draft: Draft, history: History, drop: Drop) -> None:
    now, old, cut = (
        draft.doc(drop.id),
        history.at(drop.seq - 1).doc(drop.id),
        history.at(drop.seq).doc(drop.id),
    )
    assert now and old and old.data and cut
    data, touched = old.data, old.touched
    if now.hash != cut.hash:
        text = decode(draft.read(now))
        if merged := merge_record(decode(cut.data or b"").text, decode(data).text, text.text):
            data, touched = text.encode(merged), now.touched
        else:
            draft.warnings.append(f"later changes to {now.path} did not fit, and are in its history")
    draft.write(now.id, now.path, data, touched=touched)


def _restore_store(draft: Draft, history: History, drops: list[Drop]) -> None:
    """Bring back the removed notes, and the lines that left the pages with them."""
    pasts = {drop.id: history.at(drop.seq - 1) for drop in drops if drop.is_removal}
    docs = [doc for id, past in pasts.items() if (doc := past.doc(id))]
    # A tidy-up may drop the entries first, and the files afterwards.
    losses = history.trail().losses([doc for doc in docs if not pasts[doc.id].entry(doc)])
    listed = pasts.copy()
    for doc in docs:
        draft.put(doc, allow_twin=True)
        if (earlier := losses.get(doc.id)) and earlier[0].entry:
            listed[doc.id] = history.at(earlier[0].seq - 1)
    # A removal is recorded a moment late, and so after an edit of the index that went with it.
    edits = history.select(id=layout.INDEX_ID, by=drops[0].actor, since=drops[0].time - _SAME_EVENT_SECONDS)
    firsts = [drops[0].seq, *(past.seq + 1 for past in listed.values()), *(edit["seq"] for edit in edits)]
    start = history.at(max(1, min(firsts) - 1))
    for page in start.pages():
        is_cut = any(drop.id == page.id for drop in drops)
        _put_lines_back(draft, start, page, None if is_cut else {doc.path for doc in docs})
    for doc in docs:
        if not draft.entry(doc) and (located := listed[doc.id].entry(doc)):
            insert_entry(draft, doc, located.entry.text)


def _put_lines_back(draft: Draft, past: Past, old: Doc, paths: Collection[str] | None) -> None:
    """Put the entries of these paths, or else all lines, back where they were. Later lines stay."""
    page = page_of(old)
    wanted, unwanted = set[int](), set[int]()
    for entry in page.entries(past):
        doc = draft.at(entry.target or "")
        is_wanted = doc and not draft.entry(doc) and (paths is None or doc.path in paths)
        (wanted if is_wanted else unwanted).update(range(entry.line, entry.end_line))
    mentions = {line for path in paths or () for line, _ in page.pointers_to(path, past)}
    if not (now := draft.doc(old.id)):
        if wanted:
            draft.put(old)
        return
    current = page_of(now)
    old_lines, lines = lines_of(page.text), split_lines(current.text)
    present = set(lines_of(current.text)) - {""}
    for hunk in reversed(hunks_of(old_lines, lines_of(current.text))):
        gone = range(hunk.start, hunk.stop)
        if hunk.new_start == hunk.new_stop:  # Otherwise a line that mentions a note may only be reworded.
            wanted |= mentions.intersection(gone)
        if paths is None or not wanted.isdisjoint(gone):
            back = [n for n in gone if n in wanted or not (n in unwanted or old_lines[n] in present)]
            if back and hunk.new_start and not lines[hunk.new_start - 1].endswith(("\r", "\n")):
                lines[hunk.new_start - 1] += current.eol
            lines[hunk.new_start : hunk.new_start] = [old_lines[n] + current.eol for n in back]
    draft.write_text(now, "".join(lines))
