"""Finding and putting back the lines that a write erased, though its writer had never seen them.

Such a write is a merge that was never made: its base is the file as the writer knew it, and theirs is the
file as it was just before.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from memd.markdown.header import read_header
from memd.markdown.line import parse_line
from memd.markdown.patch import hunks_of
from memd.markdown.sanitize import sanitize
from memd.markdown.text import lines_of
from memd.store.draft import Draft
from memd.store.journal.history import History
from memd.store.journal.metadata import Overwrite
from memd.store.merge.lines import Policy, combined, merge_text
from memd.store.model.document import BOOKKEEPING_KEYS

_SHOWN_CHARS = 2000
"""Where agents cut a long line that they show."""
_CUT_MARK_CHARS = 60


def erased_lines(before: str, after: str) -> list[int]:
    """Return the numbers, from 0, of the lines that a write took away. Bookkeeping keys do not count."""
    staying, header = Counter(map(str.strip, lines_of(after))), read_header(before)
    header_lines = before.count("\n", 0, header.end)
    # Otherwise such a header would be put back with nothing in it.
    has_only_bookkeeping = not header.problem and header.values.keys() <= {*BOOKKEEPING_KEYS, "metadata"}
    erased = []
    for number, line in enumerate(map(str.strip, lines_of(before))):
        is_bookkeeping = number < header_lines and (
            has_only_bookkeeping or line.partition(":")[0].casefold() in BOOKKEEPING_KEYS
        )
        if staying[line]:
            staying[line] -= 1
        elif line and not is_bookkeeping:
            erased.append(number)
    return erased


def lost_lines(overwrite: Overwrite, before: str, now: str) -> list[str]:
    """Return those of the overwritten lines that the file's present text lacks. `before` had them all."""
    lines, missing = lines_of(before), set(erased_lines(before, now))
    return [lines[number] for number in overwrite["lines"] if number in missing]


def put_back(draft: Draft, history: History, id: str, overwrite: Overwrite, policy: Policy) -> None:
    """Merge the overwritten lines into the file as it is now. Under REFUSE, those in conflict stay out."""
    before, after = (history.at(seq).doc(id) for seq in (overwrite["seq"] - 1, overwrite["seq"]))
    now = draft.doc(id)
    if not before:
        return
    if not now:
        if policy is Policy.COMBINE:
            draft.put(before, allow_twin=True)
        return
    before_text, after_text = draft.text(before).text, draft.text(after).text if after else ""
    base = history.kept_text(id, overwrite["base"]) if overwrite["base"] else ""
    if not base and policy is Policy.REFUSE and not before.page:
        return  # Two notes with nothing in common are no more one note for being put together.
    known = _as_known(lines_of(base), lines_of(before_text), overwrite["lines"], lines_of(after_text))
    wanted = _ours_in_conflicts(known, after_text, before_text, policy)
    saved = draft.text(now)
    text = _ours_in_conflicts(after_text, saved.text, wanted, policy)
    # Lines that stand twice can line up wrongly. Putting some back must never take others.
    is_safe = set(lines_of(text)).issuperset(set(lines_of(saved.text)).intersection(lines_of(before_text)))
    if not is_safe and policy is Policy.COMBINE:
        text = combined(saved.text, wanted)
    if text != saved.text and (is_safe or policy is Policy.COMBINE):
        draft.write(id, now.path, saved.encode(text))


def _ours_in_conflicts(base: str, ours: str, theirs: str, policy: Policy) -> str:
    merged = merge_text(base, ours, theirs, policy)
    return merged.text if merged.lost is None else merged.lost


def _as_known(base: list[str], before: list[str], unseen: Collection[int], written: list[str]) -> str:
    """Return the file as its writer knew it: `base`, with the later changes that are not lost ones."""
    lost, present = {before[number] for number in unseen}, set(before)
    lines, done = list[str](), 0
    for hunk in hunks_of(base, before):
        added = before[hunk.new_start : hunk.new_stop]
        is_known = bool(added) and lost.isdisjoint(added)
        replaced = [] if is_known else [line for line in base[hunk.start : hunk.stop] if line not in present]
        lines += base[done : hunk.start] + replaced + added
        done = hunk.stop
    lines += base[done:]
    own = set(written).difference(before)
    known = (_as_shown(line, own) if line in lost else line for line in lines)
    return "".join(f"{line}\n" for line in known if line is not None)


def _as_shown(line: str, written: Collection[str]) -> str | None:
    """Return the written line that is `line` as it was shown, redacted or cut short, if there is one."""
    if (redacted := sanitize(line)) in written:
        return redacted
    cut = (other for other in written if len(other) <= _SHOWN_CHARS + _CUT_MARK_CHARS)
    is_long = len(line) > _SHOWN_CHARS
    return next((other for other in cut if is_long and other.startswith(line[:_SHOWN_CHARS])), None)


def gone_back(
    seq: int, before: str, after: str, earlier: Iterable[tuple[int, bool]], text_at: Callable[[int], str]
) -> Overwrite | None:
    """Return what the outside write `seq` overwrote, if it started from an older version than `before`.

    It did if it has none of the lines that were added since that version, is nearer to that version, and
    shows no sign of being an edit of those lines.
    `earlier` has the file's commits, newest first, each with whether someone other than the owner's editor
    made it.
    """
    erased, lines = erased_lines(before, after), [line.strip() for line in lines_of(before)]
    surviving = set(lines) - {lines[number] for number in erased} - {""}
    nearest, found = _distance(before, after), None
    newer, by_others, written = set(lines), set[str](), [line.strip() for line in lines_of(after)]
    for commit, is_by_other in earlier if erased else ():
        older_text = text_at(commit - 1)
        older = {line.strip() for line in lines_of(older_text)}
        if not older_text.strip() or not surviving.isdisjoint(newer - older):
            break
        if is_by_other:
            by_others |= newer - older
        distance = _distance(older_text, after)
        if distance < nearest and not _is_rewording(older, lines, written):
            lost = [number for number in erased if lines[number] in by_others]
            nearest, found = distance, Overwrite(seq=seq, base=commit - 1, lines=lost) if lost else None
        newer = older
    return found


def _is_rewording(older: set[str], before: list[str], written: list[str]) -> bool:
    """Return whether a write shows that it started from `before`, and not from the `older` version."""
    replaced, later = older.difference(before, [""]), set(before) - older
    if replaced and replaced.isdisjoint(written):
        return True  # An old copy would have brought these back.
    own = set(written).difference(older, before)
    return bool((_linked(later) - _linked(older)) & _linked(own))


def _linked(lines: Iterable[str]) -> set[str]:
    return {stem for line in lines for stem in parse_line(line).stems}


def _distance(one: str, other: str) -> int:
    """Return the length of the words that have to be typed or deleted to turn one text into the other."""
    words, other_words = Counter(one.split()), Counter(other.split())
    return sum(map(len, ((words - other_words) + (other_words - words)).elements()))
