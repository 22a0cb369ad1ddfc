"""Reads and edits the text of one record.

Each edit takes the whole decoded text, and returns it with only the affected span changed. `eol` is the line
end to use for new lines.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from memd import phrases
from memd.errors import Invalid, NotFound
from memd.markdown.blocks import headings, literal_lines
from memd.markdown.fields import find_layout
from memd.markdown.keys import TOP_LEVEL, check_key, set_keys, unset_keys
from memd.markdown.scalars import bare_or_quoted, write_value
from memd.markdown.text import line_end, printable, split_lines, with_eol

__all__ = [
    "SCHEMA",
    "append",
    "body_of",
    "new_record",
    "replace",
    "section_of",
    "set_body",
    "set_keys",
    "unset_keys",
]

# The version of the header format, which new records store as `metadata.schema`.
SCHEMA = 1

_BLANK_LINE = re.compile(r"[ \t]*+(?:\r\n?|\n)")
# The most occurrences that an error message counts, and the most headings that a hint lists.
_MAX_COUNTED = 100
_MAX_LISTED = 30


def _body_span(text: str) -> tuple[int, int]:
    """Return the offsets where the header ends and where the body starts, skipping one blank line."""
    layout = find_layout(text)
    end = layout.end if layout else 0
    blank = _BLANK_LINE.match(text, end) if end else None
    return end, blank.end() if blank else end


def body_of(text: str) -> str:
    """Return the text after the header and its blank line, with "\\n" line ends."""
    return with_eol(text[_body_span(text)[1] :], "\n")


def section_of(body: str, heading: str) -> str:
    """Return a heading and its text, up to the next heading of the same or a higher level.

    Case and spacing are ignored, and `heading` may include its `#` marks. Raise NotFound if none matches.
    """
    lines = split_lines(body)
    found = headings(lines, literal_lines(lines))
    marks = len(heading.strip()) - len(heading.strip().lstrip("#"))
    unmarked = _fold(heading.strip()[marks:])
    exact = _fold(heading)
    matches = (
        [each for each in found if _fold(each.title) == exact]
        or [each for each in found if _fold(each.title) == unmarked and each.level == marks]
        or [each for each in found if _fold(each.title).strip("*_`") == unmarked.strip("*_`")]
    )
    if not matches:
        names = phrases.first_few([repr(printable(each.title[:80])) for each in found], _MAX_LISTED)
        hint = f"Its headings are {names}." if found else "It has no headings. Read the whole note."
        raise NotFound(f"the note has no section {heading[:80]!r}", hint)
    first = matches[0]
    after = (each.line for each in found if each.line > first.line and each.level <= first.level)
    stop = next(after, len(lines))
    while not lines[stop - 1].strip():
        stop -= 1
    return "".join(lines[first.line : stop])


def _fold(title: str) -> str:
    """Normalise a heading's Unicode form, case and spacing for comparison."""
    return " ".join(unicodedata.normalize("NFC", title).casefold().split())


def append(text: str, addition: str, eol: str) -> str:
    """Like `add_lines`, for a record: the addition never becomes its header."""
    return _keep_headerless(text, add_lines(text, addition, eol), eol)


def add_lines(text: str, addition: str, eol: str) -> str:
    """Return `text` with `addition` appended on a new line, and ending in a newline."""
    addition = with_eol(addition, eol)
    result = text + (eol if text and not line_end(text) else "") + addition
    return result if line_end(addition) else result + eol


def _keep_headerless(before: str, after: str, eol: str) -> str:
    """Return `after`, with an empty header above it if the edit made the body look like a header.

    Otherwise body text could set header keys.
    """
    if find_layout(after) is not None and find_layout(before) is None:
        return f"---{eol}---{eol}{eol}{after}"
    return after


def replace(text: str, old: str, new: str, eol: str) -> str:
    """Replace the single occurrence of `old` in the body or, if the body has none, in the header.

    Any kind of line end matches any other. Raise Invalid if `old` is missing or occurs more than once.
    """
    if not old:
        raise Invalid("the text to replace is empty", "Give the exact text to replace, or append instead.")
    needle, lf_text = with_eol(old, "\n"), with_eol(text, "\n")
    at = lf_text.find(needle, _body_span(lf_text)[0])
    if at < 0:
        at = lf_text.find(needle)
    if at < 0:
        raise Invalid(
            "the text to replace is not in the note",
            "Read the note again, and copy the text exactly.",
            count=0,
        )
    count, other = 1, lf_text.find(needle, at + 1)
    while other >= 0 and count < _MAX_COUNTED:
        count, other = count + 1, lf_text.find(needle, other + 1)
    if count > 1:
        raise Invalid(
            f"the text to replace occurs {'more than ' if other >= 0 else ''}{count} times",
            "Include more of the text around it, so that it occurs once.",
            count=count,
        )
    if eol == "\n" and "\r" not in text:
        return text[:at] + with_eol(new, eol) + text[at + len(needle) :]
    start, stop = _original_offset(text, at), _original_offset(text, at + len(needle))
    return text[:start] + _keep_line_ends(text[start:stop], with_eol(new, "\n"), eol) + text[stop:]


def _original_offset(text: str, offset: int) -> int:
    """Convert an offset in `with_eol(text, "\\n")` to the matching offset in `text`, which may have CRLFs."""
    at = text.find("\r\n")
    while 0 <= at < offset:
        offset += 1
        at = text.find("\r\n", at + 2)
    return offset


def _keep_line_ends(old: str, new: str, eol: str) -> str:
    """Return `new` with `eol` line ends, as the replacement for `old`.

    If `old` has other line ends, the unchanged lines at its start and its end keep theirs.
    """
    if with_eol(old, eol) == old:
        return with_eol(new, eol)
    old_lines, new_lines = split_lines(old), split_lines(new)
    result = [with_eol(line, eol) for line in new_lines]
    shared = min(len(old_lines), len(new_lines))
    for indexes in (range(shared), range(-1, -shared - 1, -1)):
        for index in indexes:
            if with_eol(old_lines[index], "\n") != new_lines[index]:
                break
            result[index] = old_lines[index]
    joined = "".join(result)
    # A kept "\r" before a new "\n" would merge two line ends into one CRLF.
    return joined if with_eol(joined, "\n") == new else with_eol(new, eol)


def set_body(text: str, body: str, eol: str) -> str:
    """Replace the body and keep the header. A file that ended in a newline still does."""
    end, start = _body_span(text)
    head, old, body = text[:start], text[start:], with_eol(body, "\n")
    if body == with_eol(old, "\n"):
        return text
    if body and not body.endswith("\n") and (not old or line_end(old)):
        body += "\n"
    if end and start == end and (not old or _BLANK_LINE.match(body)):
        # The header has no blank line after it. Add one, so that a blank first line stays part of the body,
        # and a first body is set apart.
        head += eol if line_end(head) else eol * 2
    return _keep_headerless(text, head + _keep_line_ends(old, body, eol), eol)


def new_record(
    *,
    id: str,
    description: str,
    type: str | None,
    author: str,
    confirmed: str,
    body: str,
    extra: Mapping[str, Any],
) -> str:
    """Return the text of a new record, with "\\n" line ends. A key in `extra` overrides a standard key."""
    values: dict[str, Any] = {"name": id, "description": description}
    if type:
        values["type"] = type
    values |= {"id": id, "schema": SCHEMA, "author": author, "confirmed": confirmed}
    spelling = {key: key for key in values}
    for key, value in extra.items():
        check_key(key)
        values[spelling.setdefault(key.casefold(), key)] = value
    lines = ["---"]
    for key, value in values.items():
        bare = key in ("name", "type") and isinstance(value, str)
        written = bare_or_quoted(value) if bare else write_value(key, value)
        lines.append(f"{'' if key in TOP_LEVEL else '  '}{key}: {written}")
        if key == "description":
            lines.append("metadata:")
    body = with_eol(body, "\n")
    return "\n".join([*lines, "---", "", body if not body or body.endswith("\n") else body + "\n"])
