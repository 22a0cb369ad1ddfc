"""Locates a header and its keys, as offsets into the text. header.py reads their values.

In Markdown `---` is also a horizontal rule, so these rules decide what is a header:
- The opening fence may follow blank lines and one `# Title` line.
- A fenced block is a header if it has a well-known key in lower case, or consists only of keys. If it follows
  a title or does not start with a key, one key must be well known, or all must be in lower case.
- If the closing fence is missing, or prose comes before it, the first paragraph is an unclosed header,
  provided that it has a well-known key.
- `+++` followed by a TOML key opens a TOML header, whose keys are not located.
"""

from __future__ import annotations

import re

from msgspec import Struct

from memd.markdown.text import split_lines

_EOL = r"(?:\r\n?|\n)"
_BLANK_LINES = r"(?:[ \t\ufeff]*+[\r\n])*+"
# The opening fence (group 2), after any blank lines and an optional `# Title` line (group 1).
_OPEN = re.compile(rf"{_BLANK_LINES}(#[ \t][^\r\n]*+{_BLANK_LINES})?\ufeff?(---|\+\+\+)[ \t]*+{_EOL}")
# The closing line (group 1) for each opening fence. YAML may also end with `...`.
_CLOSE = {
    "---": re.compile(rf"[\r\n]((?:---|\.\.\.)[ \t]*+(?:{_EOL}|\Z))"),
    "+++": re.compile(rf"[\r\n](\+\+\+[ \t]*+(?:{_EOL}|\Z))"),
}
# A line end that is followed by a blank line.
_PARAGRAPH_END = re.compile(r"(?>\r\n?|\n)(?=[ \t]*+[\r\n])")
# `key =` or `[table]`.
_TOML_KEY = re.compile(r"\s*+(?:[\w.\"-]++[ \t]*+=|\[[\w.]++\])")
# An indent (group 1), a key and its colon. The key is up to three words (2), or is quoted (3, 4). A space
# must follow the colon, so that `https://` and `12:30` are not keys. `type`, `name` and `description` are
# exempt, because `type:project` is a common typo.
_KEY = re.compile(
    r"""([ \t]*+)(?:(\w[\w.-]*+(?: [\w.-]++){0,2})|"([^"]*+)"|'([^']*+)')[ \t]*+:"""
    r"(?:(?=\s|\Z)|(?<=type:)|(?<=name:)|(?<=description:))"
)
# Inside `{a: 1, b: [2]}`: a quoted string, a bracket or a comma.
_FLOW_TOKEN = re.compile(r"""(?<![^\s:,\[{])(?:"(?:[^"\\]|\\.)*+"?|'(?:[^']|'')*+'?)|[\[\]{},]""", re.S)
# A key and its colon (group 1) inside `{...}`. Group 3 is the key without any quotes.
_FLOW_KEY = re.compile(r"""\s*+((["']?)([\w.-]++)\2[ \t]*+:)""")
# The rest of a key's line if it is empty, null or a comment, so that the value may be on the lines below.
_OPENS_MAPPING = re.compile(r"[ \t]*+(?:(?:null|~)[ \t]*+)?(?:#[^\r\n]*+)?(?=[\r\n]|\Z)")
_WELL_KNOWN_KEYS = frozenset({"name", "description", "type", "metadata", "title", "id"})


class Field(Struct):
    """The position of one key and its value."""

    key: str
    """In lower case, without quotes."""
    indent: str
    start: int
    """The start of the key's line or, inside `{...}`, of the key itself."""
    value_start: int
    """Just after the colon."""
    end: int
    """Just after the value's last character."""
    flow: bool = False
    """Whether the key is inside `{...}`, which YAML calls flow style."""


class Layout(Struct, frozen=True):
    """The position of a header and of its top-level keys."""

    fence: str
    """`---` for YAML, or `+++` for TOML."""
    inner: int
    """The start of the line after the opening fence."""
    close: int
    """The start of the closing fence or, if there is none, the end of the text that was read as keys."""
    end: int
    """Where the body starts, or 0 if the header is unclosed."""
    fields: list[Field]
    stray: bool = False
    """Whether some top-level line is not `key: value`."""


def find_layout(text: str) -> Layout | None:
    """Locate the header at the top of `text`. Return None if there is none, or only a horizontal rule."""
    opening = _OPEN.match(text)
    if opening is None:
        return None
    after_title, fence, inner = opening[1] is not None, opening[2], opening.end()
    closing = _CLOSE[fence].search(text, inner - 1)
    if fence == "+++":
        if not _TOML_KEY.match(text, inner):
            return None
        return Layout(
            fence, inner, closing.start(1) if closing else inner, closing.end() if closing else 0, []
        )
    if closing is not None:
        fields, has_stray, ends_in_prose = _read_fields(text, inner, closing.start(1), top=True)
        if not ends_in_prose and _is_header(text, inner, closing.start(1), fields, has_stray, after_title):
            return Layout(fence, inner, closing.start(1), closing.end(), fields, has_stray)
    # No closed header was found. The first paragraph may still be an unclosed one.
    gap = _PARAGRAPH_END.search(text, inner)
    stop = min(gap.end() if gap else len(text), closing.start(1) if closing else len(text))
    fields, has_stray, _ = _read_fields(text, inner, stop, top=True)
    if any(
        _is_lowercase_known_key(text, field) or (not has_stray and field.key in _WELL_KNOWN_KEYS)
        for field in fields
    ):
        return Layout(fence, inner, stop, 0, fields, has_stray)
    return None


def _is_lowercase_known_key(text: str, field: Field) -> bool:
    """Return whether the key is well known and written in lower case. Prose has "Name: ..." capitalised."""
    return field.key in _WELL_KNOWN_KEYS and field.key in text[field.start : field.value_start]


def _is_header(
    text: str, inner: int, close: int, fields: list[Field], has_stray: bool, after_title: bool
) -> bool:
    """Return whether the block between two fences is a header, by the rules at the top of this module."""
    if not fields:
        return not after_title and not text[inner:close].strip()
    if any(_is_lowercase_known_key(text, field) for field in fields):
        return True
    if has_stray:
        return False
    if after_title or fields[0].start != inner:
        return any(field.key in _WELL_KNOWN_KEYS for field in fields) or all(
            text[field.start : field.value_start].islower() for field in fields
        )
    return True


def _read_fields(text: str, start: int, stop: int, *, top: bool) -> tuple[list[Field], bool, bool]:
    """Locate the keys of the mapping between two offsets.

    Return the fields, whether any line is stray (not YAML), and whether the text ends in prose: a stray line
    after a blank one, with no well-known key below. Lines count as stray only at the `top` level.
    """
    fields: list[Field] = []
    has_stray = ends_in_prose = after_blank = False
    depth = 0
    offset = start
    for whole in split_lines(text[start:stop]):
        at, offset = offset, offset + len(whole)
        line = whole.rstrip()
        content = line.lstrip(" \t")
        indent = len(line) - len(content)
        if not content:
            after_blank = True
            continue
        deeper = bool(fields) and indent > depth
        if not deeper and (key := _KEY.match(line)):
            name = (key[2] or key[3] or key[4] or "").casefold()
            fields.append(Field(name, key[1], at, at + key.end(), at + len(line)))
            depth = indent
            ends_in_prose = ends_in_prose and not _is_lowercase_known_key(text, fields[-1])
        elif content[0] == "#" and not (deeper and _is_block_scalar(text, fields[-1])):
            continue
        else:
            # Any other line extends the field above. Unless indented, it is valid YAML only as a closing
            # bracket, or as a list item under a key that has no value on its line.
            empty_above = bool(fields) and _OPENS_MAPPING.match(text, fields[-1].value_start) is not None
            if top and not deeper and content not in ("}", "]") and not (content[0] == "-" and empty_above):
                has_stray = True
                ends_in_prose = ends_in_prose or after_blank
            if fields:
                fields[-1].end = at + len(line)
        after_blank = False
    return fields, has_stray, ends_in_prose


def _is_block_scalar(text: str, field: Field) -> bool:
    """Return whether the value starts with `|` or `>`. In such a value, a `#` line is not a comment."""
    return text[field.value_start : field.value_start + 16].lstrip(" \t").startswith(("|", ">"))


def children(text: str, parent: Field) -> list[Field] | None:
    """Return the keys under `parent`, or None if its value is neither a mapping nor empty."""
    raw = text[parent.value_start : parent.end]
    if raw.lstrip().startswith("{"):
        return _flow_fields(text, parent.value_start + raw.index("{"), parent.end)
    head = _OPENS_MAPPING.match(text, parent.value_start)
    if head is None:
        return None
    below = text[head.end() : parent.end].lstrip()
    if not below:
        return []
    if below.startswith("-"):
        return None
    fields, _, _ = _read_fields(text, head.end(), parent.end, top=False)
    return fields or None


def _flow_fields(text: str, brace: int, stop: int) -> list[Field] | None:
    """Return the keys of the `{...}` that opens at offset `brace`, or None if it is malformed."""
    fields = []
    depth, start = 0, brace + 1
    for token in _FLOW_TOKEN.finditer(text, brace, stop):
        mark = token[0]
        depth += (mark in ("{", "[")) - (mark in ("}", "]"))
        if depth == 0 or (depth == 1 and mark == ","):
            item = text[start : token.start()].rstrip()
            if key := _FLOW_KEY.match(text, start, token.start()):
                fields.append(Field(key[3].casefold(), "", key.start(1), key.end(), start + len(item), True))
            elif item:
                return None
            if depth == 0:
                return fields
            start = token.end()
    return None
