"""Where a header and each of its keys lie in the text. Offsets only: header.py gives them meaning."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct

from memd.markdown.text import split_lines

_REMEMBERED_CHARS = 2000
_EOL = r"(?:\r\n?|\n)"
_BLANKS = r"(?:[ \t\ufeff]*+[\r\n])*+"
_OPEN = re.compile(rf"{_BLANKS}(#[ \t][^\r\n]*+{_BLANKS})?\ufeff?(---|\+\+\+)[ \t]*+{_EOL}")
_CLOSE = {
    "---": re.compile(rf"[\r\n]((?:---|\.\.\.)[ \t]*+(?:{_EOL}|\Z))"),
    "+++": re.compile(rf"[\r\n](\+\+\+[ \t]*+(?:{_EOL}|\Z))"),
}
_PARAGRAPH_END = re.compile(r"(?>\r\n?|\n)(?=[ \t]*+[\r\n])")
_TOML_KEY = re.compile(r"\s*+(?:[\w.\"-]++[ \t]*+=|\[[\w.]++\])")
# `type:project`, with no space, is a slip that people make. `https://` and `12:30` are not keys.
_KEY = re.compile(
    r"""([ \t]*+)(?:(\w[\w.-]*+(?: [\w.-]++){0,2})|"([^"]*+)"|'([^']*+)')[ \t]*+:"""
    r"(?:(?=\s|\Z)|(?<=type:)|(?<=name:)|(?<=description:))"
)
_FLOW_TOKEN = re.compile(r"""(?<![^\s:,\[{])(?:"(?:[^"\\]|\\.)*+"?|'(?:[^']|'')*+'?)|[\[\]{},]""", re.S)
_FLOW_KEY = re.compile(r"""\s*+((["']?)([\w.-]++)\2[ \t]*+:)""")
_OPENS_MAPPING = re.compile(r"[ \t]*+(?:(?:null|~)[ \t]*+)?(?:#[^\r\n]*+)?(?=[\r\n]|\Z)")
_TELLING_KEYS = frozenset({"name", "description", "type", "metadata", "title", "id"})


class Field(Struct):
    """One key. `start` is its line's start (in `{...}`, its own), and `end` its value's last character."""

    key: str
    indent: str
    start: int
    value_start: int
    end: int
    flow: bool = False


class Layout(Struct, frozen=True):
    """`inner` to `close` is what the fences enclose. The body starts at `end`, which is 0 if unclosed."""

    fence: str
    inner: int
    close: int
    end: int
    fields: list[Field]
    stray: bool = False


def fenced_top(text: str) -> str | None:
    """The text up to the end of its second `---`, if that is short. Most edits leave it as it is."""
    closing = _CLOSE["---"].search(text, 3, _REMEMBERED_CHARS) if text.startswith("---") else None
    return text[: closing.end()] if closing and closing.end() < _REMEMBERED_CHARS else None


def find_layout(text: str) -> Layout | None:
    """The header at the top of `text`, or None where there is none, or only a rule above prose."""
    layout = _remembered(top) if (top := fenced_top(text)) else None
    return layout if layout and layout.end else _find_layout(text)


@lru_cache(maxsize=256)
def _remembered(top: str) -> Layout | None:
    return _find_layout(top)


def _find_layout(text: str) -> Layout | None:
    opening = _OPEN.match(text)
    if opening is None:
        return None
    titled, fence, inner = opening[1] is not None, opening[2], opening.end()
    closing = _CLOSE[fence].search(text, inner - 1)
    if fence == "+++":
        if not _TOML_KEY.match(text, inner):
            return None
        return Layout(
            fence, inner, closing.start(1) if closing else inner, closing.end() if closing else 0, []
        )
    if closing is not None:
        fields, strays, prose = _read_fields(text, inner, closing.start(1), top=True)
        if not prose and _is_header(text, inner, closing.start(1), fields, strays, titled):
            return Layout(fence, inner, closing.start(1), closing.end(), fields, strays)
    gap = _PARAGRAPH_END.search(text, inner)
    stop = min(gap.end() if gap else len(text), closing.start(1) if closing else len(text))
    fields, strays, _ = _read_fields(text, inner, stop, top=True)
    if any(_tells(text, field) or (not strays and field.key in _TELLING_KEYS) for field in fields):
        return Layout(fence, inner, stop, 0, fields, strays)
    return None


def _tells(text: str, field: Field) -> bool:
    """A well-known key in lower case: prose says "Name: ..." too, but with a capital."""
    return field.key in _TELLING_KEYS and field.key in text[field.start : field.value_start]


def _is_header(text: str, inner: int, close: int, fields: list[Field], strays: bool, titled: bool) -> bool:
    if not fields:
        return not titled and not text[inner:close].strip()
    if any(_tells(text, field) for field in fields):
        return True
    if strays:
        return False
    if titled or fields[0].start != inner:
        return any(field.key in _TELLING_KEYS for field in fields) or all(
            text[field.start : field.value_start].islower() for field in fields
        )
    return True


def _read_fields(text: str, start: int, stop: int, *, top: bool) -> tuple[list[Field], bool, bool]:
    """The keys of one mapping, whether it has lines that are not YAML, and whether it ends in prose."""
    fields: list[Field] = []
    strays = prose = after_blank = False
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
            prose = prose and not _tells(text, fields[-1])
        elif content[0] == "#" and not (deeper and _in_scalar(text, fields[-1])):
            continue
        else:
            empty_above = bool(fields) and _OPENS_MAPPING.match(text, fields[-1].value_start) is not None
            if top and not deeper and content not in ("}", "]") and not (content[0] == "-" and empty_above):
                strays = True
                prose = prose or after_blank
            if fields:
                fields[-1].end = at + len(line)
        after_blank = False
    return fields, strays, prose


def _in_scalar(text: str, field: Field) -> bool:
    return text[field.value_start : field.value_start + 16].lstrip(" \t").startswith(("|", ">"))


def children(text: str, parent: Field) -> list[Field] | None:
    """The keys under `parent`, or None if its value is not a mapping."""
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
