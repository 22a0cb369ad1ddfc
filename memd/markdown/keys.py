"""Setting and unsetting header keys, each by the smallest splice."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from memd.errors import Invalid
from memd.markdown.fields import Field, Layout, children, find_layout
from memd.markdown.header import read_header
from memd.markdown.scalars import write_value

TOP_LEVEL = ("name", "description")

# Each key costs one reading of the header.
_MAX_KEYS = 200
_PLAIN_WORD = re.compile(r"[^\W\d][\w-]{0,99}")
_REST_OF_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)?")
_NULL = re.compile(r"[ \t]++(?:null|~)")
_COMMA = re.compile(r"\s*+,[ \t]*+")


def check_key(key: str) -> None:
    if not isinstance(key, str) or not _PLAIN_WORD.fullmatch(key):
        raise Invalid(
            f"{str(key)[:60]!r} cannot be a header key",
            "Use one word of letters, digits, _ and -, that starts with a letter.",
        )
    if key.casefold() == "metadata":
        raise Invalid("`metadata` holds the other keys, and has no value itself", "Name a key inside it.")


def set_keys(text: str, values: Mapping[str, Any], eol: str) -> str:
    """Change each key where it is. A new one goes under `metadata`, except `name` and `description`."""
    _check_count(len(values))
    written = {}
    for key, value in values.items():
        check_key(key)
        written[key] = write_value(key, value)
    if not written:
        return text
    shape = _editable_shape(text)
    if shape == "none":
        text = f"---{eol}---{eol}{eol if text else ''}{text}"
    top_level = (*TOP_LEVEL, "type") if shape == "flat" else TOP_LEVEL
    for key, value in written.items():
        layout = _layout(text)
        found = _occurrences(text, layout, key)
        for field in reversed(found):
            text = f"{text[: field.value_start]} {value}{text[field.end :]}"
        if found:
            continue
        if key.casefold() in top_level:
            text = _add_top_level(text, layout, f"{key.casefold()}: {value}", eol)
        else:
            text = _add_nested(text, layout, f"{key}: {value}", eol)
    _layout(text)
    return text


def add_nested_key(text: str, key: str, value: Any, eol: str) -> str:
    """Add a key under `metadata` beside a top-level one of that name, which means something else."""
    _editable_shape(text)
    return _add_nested(text, _layout(text), f"{key}: {write_value(key, value)}", eol)


def unset_keys(text: str, keys: Iterable[str]) -> str:
    """Remove each key, at both levels. One that is not there is no error."""
    keys = list(keys)
    _check_count(len(keys))
    for key in keys:
        check_key(key)
    if not keys or _editable_shape(text) == "none":
        return text
    original = text
    for key in keys:
        layout = _layout(text)
        doomed = _occurrences(text, layout, key)
        parent = _metadata(layout)
        inside = children(text, parent) if parent else None
        if parent and inside and all(field.key == key.casefold() and not field.flow for field in inside):
            doomed.append(
                Field(parent.key, parent.indent, parent.start, parent.value_start, parent.value_start)
            )
        for field in sorted(doomed, key=lambda field: -field.start):
            text = _cut(text, field)
    _check_others(original, text, keys)
    return text


def _check_others(before: str, after: str, keys: Iterable[str]) -> None:
    """In a header that is not YAML, a stray line may join another key once its own has gone."""
    _layout(after)
    old, new = read_header(before).values, read_header(after).values
    for key in sorted((old.keys() | new.keys()) - {"metadata", *map(str.casefold, keys)}):
        if old.get(key) != new.get(key):
            raise Invalid(
                f"the change would also alter {key[:40]!r}, since the header is not well formed",
                "Mend the header by hand, then try again.",
            )


def _check_count(count: int) -> None:
    if count > _MAX_KEYS:
        raise Invalid(
            f"{count} header keys were named at once, and the limit is {_MAX_KEYS}",
            "Put the data in the body.",
        )


def _editable_shape(text: str) -> str:
    header = read_header(text)
    if header.shape == "unknown":
        raise Invalid(f"cannot change a key: {header.problem}", "Mend the header by hand, then try again.")
    return header.shape


def _layout(text: str) -> Layout:
    layout = find_layout(text)
    if layout is None or not layout.end:
        raise Invalid("what is left would no longer read as a header", "Edit the header by hand instead.")
    return layout


def _metadata(layout: Layout) -> Field | None:
    return next((field for field in reversed(layout.fields) if field.key == "metadata"), None)


def _occurrences(text: str, layout: Layout, key: str) -> list[Field]:
    found = []
    for field in layout.fields:
        inside = (children(text, field) or []) if field.key == "metadata" else [field]
        found += [each for each in inside if each.key == key.casefold()]
    return found


def _next_line(text: str, offset: int) -> int:
    rest = _REST_OF_LINE.match(text, offset)
    return rest.end() if rest else offset


def _add_top_level(text: str, layout: Layout, pair: str, eol: str) -> str:
    parent = _metadata(layout)
    at = parent.start if parent else layout.close
    indent = (parent or layout.fields[-1]).indent if layout.fields else ""
    return f"{text[:at]}{indent}{pair}{eol}{text[at:]}"


def _add_nested(text: str, layout: Layout, pair: str, eol: str) -> str:
    parent = _metadata(layout)
    if parent is None:
        indent = layout.fields[-1].indent if layout.fields else ""
        return _add_top_level(text, layout, f"metadata:{eol}{indent}  {pair}", eol)
    inside = children(text, parent)
    if inside is None:
        # The author uses `metadata` for something else, and every key is also read at the top level.
        return _add_top_level(text, layout, pair, eol)
    if inside and inside[-1].flow:
        return f"{text[: inside[-1].end]}, {pair}{text[inside[-1].end :]}"
    if not inside and text[parent.value_start : parent.end].lstrip().startswith("{"):
        at = text.index("{", parent.value_start) + 1
        return f"{text[:at]}{pair}{text[at:]}"
    at = _next_line(text, parent.end)
    indent = inside[-1].indent if inside else parent.indent + "  "
    text = f"{text[:at]}{indent}{pair}{eol}{text[at:]}"
    null = _NULL.match(text, parent.value_start)
    return text[: null.start()] + text[null.end() :] if null else text


def _cut(text: str, field: Field) -> str:
    if not field.flow:
        return text[: field.start] + text[_next_line(text, field.end) :]
    if comma := _COMMA.match(text, field.end):
        return text[: field.start] + text[comma.end() :]
    before = text[: field.start].rstrip()
    return (before[:-1] if before.endswith(",") else text[: field.start]) + text[field.end :]
