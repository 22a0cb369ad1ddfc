"""What an agent's tool has written, found in history once the tool has ended, and what that erased unseen.

This needs no lease and no knowledge of the tool, so it holds however long the tool took. Only a store's
writer thread uses it.
"""

import re
from pathlib import Path
from typing import NamedTuple

from memd import phrases
from memd.errors import MemdError
from memd.hooks.events import Event
from memd.hooks.seen_files import Seen, key_of
from memd.markdown import titles
from memd.markdown.line import parse_line
from memd.markdown.patch import hunks_of
from memd.markdown.pointers import stem_of
from memd.markdown.sanitize import sanitize
from memd.markdown.text import decode, lines_of
from memd.store import CommitJob, History, Store, merge, metadata
from memd.store.draft import Draft, Stale
from memd.store.model.commit import Author
from memd.store.model.lease import LeaseCredentials
from memd.store.writer import holding, overwriting
from memd.store.writer.loop import Writer

_WRITES_SEARCHED = 50
_QUOTED_LINES, _QUOTED_CHARS = 12, 300
_PUT_BACK_TIMEOUT = 300.0


class OwnWrite(NamedTuple):
    """One commit of the tool's, as it concerns one file."""

    id: str
    seq: int
    before: str
    after: str


class OwnWrites:
    """Remembers, for each file of one store, the last commit that a tool has reported as its own."""

    def __init__(self, store: Store) -> None:
        self._reported: dict[str, int] = {}

    def close(self) -> None:
        self._reported.clear()

    def find(
        self, writer: Writer, event: Event, path: str, since: int | None, author: Author
    ) -> list[OwnWrite]:
        """Return the tool's commits of `path` after commit `since`, oldest first, and credit them to it.

        `since` is None if the hook before the tool did not reach memd.
        """
        state, history = writer.state, writer.state.history()
        id = doc.id if (doc := state.catalog.at(path)) else history.id_for(path)
        if not id or (since is None and not event.surely_wrote):
            return []
        first = max(since or 0, self._reported.get(id, 0), 1)
        writes = history.writes_of(id, after=first, limit=_WRITES_SEARCHED)
        direct = [write for write in writes if write.source in ("agent", "outside")]
        seqs = [write.seq for write in direct if write.source == "agent" and write.actor == author.actor]
        # A write that came after the tool's lease had ended was recorded as nobody's, or as another's.
        if direct and not seqs and (direct[0].source == "outside" or event.surely_wrote):
            holding.credit(state, direct[0].seq, id, author)
            writer.recorder.note_session(author.actor)
            seqs = [direct[0].seq]
        if not event.command:  # A file tool writes once, so an earlier write under its lease was an editor's.
            for seq in seqs[1:]:
                state.journal.credit(seq, None, {})
            del seqs[1:]
        if seqs:
            self._reported[id] = seqs[0]
        return [OwnWrite(id, seq, *texts(history, id, seq)) for seq in reversed(seqs)]


def texts(history: History, id: str, seq: int) -> tuple[str, str]:
    before, after = (decode(history.bytes_at(id, at) or b"").text for at in (seq - 1, seq))
    return before, after


def unseen_erased(
    event: Event, seen: Seen, in_store: frozenset[int], write: OwnWrite, at_start: str
) -> metadata.Overwrite | None:
    """Return what a write erased that its writer had not seen, in this file or elsewhere `in_store`.

    `at_start` is the file when its tool began.
    """
    lines, known = lines_of(write.before), seen.lines | in_store
    unseen = [n for n in merge.erased_lines(write.before, write.after) if key_of(lines[n]) not in known]
    if not unseen:
        return None
    # An edit names the text that it replaces, so it takes nothing blindly from the file as it found it.
    meant = set(lines_of(at_start)) if event.names_what_it_replaces else set()
    meant |= _typed_over(event.command, seen, lines, lines_of(write.after))
    meant |= _gone_with_other_files(event, lines)
    unseen = [number for number in unseen if lines[number] not in meant]
    return metadata.Overwrite(seq=write.seq, base=seen.seq, lines=unseen) if unseen else None


def _gone_with_other_files(event: Event, lines: list[str]) -> set[str]:
    """Return the lines that a command has moved to another file, and the entries of notes that it removed."""
    found = set[str]()
    for file in set(event.command_files).difference(event.paths):
        try:
            found.update(lines_of(decode(Path(file).read_bytes()).text))
        except OSError:
            found.update(line for line in lines if parse_line(line).stems == (stem_of(file),))
    return found


def _typed_over(command: str, seen: Seen, old: list[str], new: list[str]) -> set[str]:
    """Return the lines from which a shell command took only words that it spells out, as `sed` may."""
    found = set()
    for hunk in hunks_of(old, new) if command else ():
        removed, added = old[hunk.start : hunk.stop], new[hunk.new_start : hunk.new_stop]
        found |= {line for line in removed if _spells_out(command, line)}
        for line, edited in zip(removed, added, strict=True) if len(removed) == len(added) else ():
            words, new_words = re.split(r"(\W)", line), re.split(r"(\W)", edited)
            parts = ["".join(words[part.start : part.stop]) for part in hunks_of(words, new_words)]
            # A line that the session has seen before comes from its old copy, and is no edit of this one.
            if key_of(edited) not in seen.lines and all(_spells_out(command, part) for part in parts):
                found.add(line)
    return found


def _spells_out(command: str, text: str) -> bool:
    text = text.strip()
    return not text or (text in command and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", command)))


def put_back(
    store: Store,
    writer: Writer,
    write: OwnWrite,
    overwrite: metadata.Overwrite,
    now_as: LeaseCredentials | None,
) -> str:
    """Note what a write erased, merge it back, and return what to tell the session.

    With `now_as`, which holds the tool's lease, the merge is committed at once. Otherwise it waits for the
    lease to end. The note stays for the audit until the lines are back.
    """
    state, id = writer.state, write.id
    overwriting.note(state, id, write.seq, overwrite)
    left: list[str] = []

    def plan(draft: Draft) -> None:
        merge.put_back(draft, state.history(), id, overwrite, merge.Policy.REFUSE)
        doc = draft.doc(id)
        left[:] = merge.lost_lines(overwrite, write.before, draft.text(doc).text if doc else "")

    def narrow_the_note() -> None:
        lines = lines_of(write.before)
        numbers = [number for number in overwrite["lines"] if lines[number] in left]
        overwriting.note(state, id, write.seq, overwrite | {"lines": numbers} if numbers else None)

    lost = merge.lost_lines(overwrite, write.before, write.after)
    author = Author("memd", "upkeep", f"put back what commit {write.seq} erased unseen")
    job = CommitJob(plan=plan, author=author, after_commit=narrow_the_note, timeout=_PUT_BACK_TIMEOUT)
    if now_as:
        job.credentials = now_as
        if isinstance(writer.committer.run([job])[job], Exception):
            left[:] = lost
    else:
        try:
            plan(writer.recorder.draft())
        except (Stale, MemdError):  # The file is changing again, so it is unknown how much will fit.
            left[:] = lost
        store.commit(job)
    doc = state.catalog.doc(id)
    return _notice(
        id, doc.path if doc else None, [line for line in lost if line not in left], left, store.info.name
    )


def _notice(id: str, path: str | None, back: list[str], left: list[str], store: str) -> str:
    told = []
    if back:
        told.append(
            f"that write erased lines of {path} that you had not seen, so memd puts them back. "
            f"Read the file before you remove them:\n{_quoted(back)}"
        )
    if left:
        restore = phrases.command("restore", id, "--lost", about=id, store=store)
        what = (
            f"lines of {path} that you had not seen, and they do not fit your text"
            if path
            else f"{id}, unread"
        )
        told.append(f"that write erased {what}. Keep what still holds, or run `{restore}`:\n{_quoted(left)}")
    return "\nmemd: ".join(told)


def _quoted(lines: list[str]) -> str:
    shown = [titles.shorten(sanitize(line), _QUOTED_CHARS) for line in sanitize("\n".join(lines)).split("\n")]
    more = [f"... and {len(shown) - _QUOTED_LINES} more"] if len(shown) > _QUOTED_LINES else []
    return "\n".join([*shown[:_QUOTED_LINES], *more])
