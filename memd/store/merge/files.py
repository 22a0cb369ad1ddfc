"""Merging the bytes of one file that both sides have."""

from typing import NamedTuple

from memd.markdown import record
from memd.markdown.header import read_header
from memd.markdown.text import Text, decode, eol_of, line_end, split_lines
from memd.store.index import FIRST_OVERFLOW, is_link_line
from memd.store.merge.headers import merge_headers
from memd.store.merge.lines import Lister, Merged, Policy, combined, lists_nothing, merge_text
from memd.store.model.layout import Role


class MergedFile(NamedTuple):
    data: bytes
    lost: bytes | None = None
    """Our version, if it lost a conflict."""


def merge_file(
    base: bytes | None,
    ours: bytes,
    theirs: bytes,
    role: Role,
    policy: Policy,
    lister: Lister = lists_nothing,
) -> MergedFile:
    """`base` is None if both sides added the file."""
    if ours in (base, theirs):
        return MergedFile(theirs)
    if theirs == base:
        return MergedFile(ours)
    old, mine, other = decode(base or b""), decode(ours), decode(theirs)
    merged: Merged | None
    if mine.binary or other.binary or _would_mix_encodings(old, mine, other):
        merged = None
    elif role in ("index", "overflow"):
        merged = _merge_page(None if base is None else old.text, mine.text, other.text, policy, lister)
    elif role == "plain":
        merged = merge_text(old.text, mine.text, other.text, policy)
    else:
        merged = _merge_note(None if base is None else old.text, mine, other, policy)
    if not merged:
        return MergedFile(theirs, ours)
    bom = mine.bom if other.bom == old.bom else other.bom
    lost = None if merged.lost is None else bom + merged.lost.encode(errors="surrogateescape")
    return MergedFile(bom + merged.text.encode(errors="surrogateescape"), lost)


def _would_mix_encodings(base: Text, ours: Text, theirs: Text) -> bool:
    """Return whether one side is not UTF-8, and the other has new lines that only UTF-8 can hold."""
    if bool(ours.problem) == bool(theirs.problem):
        return False
    clean, old_lines = theirs if ours.problem else ours, set(split_lines(base.text))
    return not all(line.isascii() or line in old_lines for line in split_lines(clean.text))


def _merge_page(base: str | None, ours: str, theirs: str, policy: Policy, lister: Lister) -> Merged:
    if base is None or not base.strip():
        return Merged(_with_one_link(combined(ours, theirs)))
    text, lost = merge_text(
        base, ours, theirs, policy, lambda line: {FIRST_OVERFLOW} if is_link_line(line) else lister(line)
    )
    return Merged(_with_one_link(text), lost and _with_one_link(lost))


def _with_one_link(text: str) -> str:
    """Return a page with only the first of its links to the overflow."""
    lines = split_lines(text)
    links = [index for index, line in enumerate(lines) if line.startswith("- ") and is_link_line(line)]
    return "".join(line for index, line in enumerate(lines) if index not in links[1:])


def _merge_note(base: str | None, ours: Text, theirs: Text, policy: Policy) -> Merged | None:
    """Return None on a conflict, since the copy is then our file as it is."""
    (old_header, old_body), (our_header, our_body), (their_header, their_body) = (
        _split(text) for text in (base or "", ours.text, theirs.text)
    )
    eol = ours.eol if base and theirs.eol == eol_of(base) else theirs.eol
    header = merge_headers(old_header, our_header, their_header, eol, policy)
    mine, other = record.body_of(ours.text), record.body_of(theirs.text)
    if base is not None:
        body, lost = merge_text(old_body, our_body, their_body, policy)
    elif other.startswith(mine) or mine.startswith(other):
        body, lost = their_body if other.startswith(mine) else our_body, None
    elif policy is Policy.COMBINE:
        body, lost = combined(our_body, their_body), None
    else:
        return None
    if header is None or lost is not None:
        return None
    if header and body and not line_end(header):
        header += eol
    return Merged(header + body)


def _split(text: str) -> tuple[str, str]:
    """Return a note's header and the rest."""
    end = read_header(text).end
    return text[:end], text[end:]
