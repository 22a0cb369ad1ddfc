"""The checks of one file's text. Each returns a problem that `new` has and `old` had not, or None."""

from collections.abc import Iterator
from typing import NamedTuple

from memd import phrases
from memd.markdown import credentials, sanitize
from memd.markdown.blocks import literal_lines
from memd.markdown.text import Text, as_utf8, decode, split_lines
from memd.store.model import cues, validity
from memd.store.model.document import Doc

_NAMED = 5
_DATES = ("expires", "valid_until", "valid_from", "confirmed", "modified")
_NO_DATE = ("never", "none", "n/a", "true", "false", "yes", "no")


class File(NamedTuple):
    doc: Doc
    saved: Text


def new_secrets(text: str, existing: str) -> Iterator[credentials.Credential]:
    """Yield the credentials in `text` that `existing` does not have."""
    known: set[str] | None = None
    for found in credentials.find(text):
        # Scan `existing` only once: a search for each of many credentials would take quadratic time.
        if known is None:
            known = {existing[other.start : other.end] for other in credentials.find(existing)}
        value = text[found.start : found.end]
        if value not in known and value not in existing:
            yield found


def secret(new: File, old: File | None) -> str | None:
    text, existing = _unicode_text(new), _unicode_text(old) if old else ""
    # Most edits add a line or two, and need no search of the whole file.
    if old and not any(credentials.find(_new_lines(text, existing))):
        return None
    starts: dict[str, int] = {}
    for found in new_secrets(text, existing):
        starts.setdefault(found.name, found.start)
    places = [f"{name} on line {_line_at(text, start)}" for name, start in starts.items()]
    return f"holds what looks like {phrases.first_few(places, _NAMED)}" if places else None


def _new_lines(text: str, existing: str) -> str:
    return "\n".join(set(text.split("\n")).difference(existing.split("\n")))


def _unicode_text(file: File) -> str:
    """Return the text of a file as `fix` would convert it. A credential leaks in UTF-16 too."""
    saved = file.saved
    return decode(as_utf8(saved.encode(saved.text))).text if saved.binary else saved.text


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def hidden_text(new: File, old: File | None) -> str | None:
    if new.doc.role == "plain" or new.saved.problem:
        return None
    text = new.saved.text
    if old and next(sanitize.hidden_text(_new_lines(text, old.saved.text)), None) is None:
        return None
    if (start := next(sanitize.hidden_text(text), None)) is None:
        return None
    line = _line_at(text, start)
    return f"has invisible characters on line {line}, which can carry text that only an agent reads"


def encoding(new: File, old: File | None) -> str | None:
    if new.doc.role == "plain" or not new.saved.problem or (old and old.saved.problem):
        return None
    return f"{new.saved.problem}, and agents read only UTF-8"


def conflict_markers(new: File, old: File | None) -> str | None:
    if not _has_conflict_markers(new.saved.text) or (old and _has_conflict_markers(old.saved.text)):
        return None
    return "has git's conflict markers in it"


def _has_conflict_markers(text: str) -> bool:
    """Return whether the text has git's conflict markers, other than as an example in a code fence."""
    if "<<<<<<< " not in text:
        return False
    lines = split_lines(text)
    literal = literal_lines(lines)
    opened = False
    for index, line in enumerate(lines):
        if opened and line.rstrip("\r\n") == "=======":
            return True
        opened = opened or (line.startswith("<<<<<<< ") and index not in literal)
    return False


def header(new: File, old: File | None) -> str | None:
    if new.doc.role != "record" or (old and old.doc.header == new.doc.header):
        return None
    problem = _header_problem(new.doc)
    return None if old and problem == _header_problem(old.doc) else problem


def _header_problem(doc: Doc) -> str | None:
    if doc.header.problem:
        return f"has a broken header, so its name, description and type may be missed: {doc.header.problem}"
    for key, value in invalid_dates(doc).items():
        return f"has `{key}: {value[:60]}`, which is ignored: the date is invalid or ambiguous"
    return None


def invalid_dates(doc: Doc) -> dict[str, str]:
    """Return the values of the header's date keys that are not valid dates, by key."""
    stated = {key: doc.header.get(key) or "never" for key in _DATES}
    return {
        key: value
        for key, value in stated.items()
        if value.casefold() not in _NO_DATE and validity.header_date(doc, key) is None
    }


def broad_cues(new: File, old: File | None) -> str | None:
    known, stated = cues.stated_in(old.doc) if old else [], cues.stated_in(new.doc)
    faults = [
        f"{text[:60]!r} in `when`, which never applies: {fault}"
        for text in stated[: cues.MAX_CUES]
        if text not in known and (fault := cues.fault_of(text))
    ]
    if len(stated) > max(cues.MAX_CUES, len(known)):
        faults.append(f"more than {cues.MAX_CUES} items in `when`, and the rest never apply. Split the note")
    return f"has {'. It has '.join(faults[:3])}" if faults else None
