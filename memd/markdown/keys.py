"""Sets and removes header keys, changing as little of the text as possible.

Keys match in any letter case, both at the top level and under `metadata`. An edit raises Invalid if the
header's shape is "unknown", or if the result would no longer parse as a header.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from memd.errors import Invalid
from memd.markdown.fields import Field, Layout, children, find_layout
from memd.markdown.header import read_header
from memd.markdown.scalars import write_value

# The keys that belong at the top level. Other keys go under `metadata`.
TOP_LEVEL = ("name", "description")

# The limit for one call, because the header is parsed again for each key.
_MAX_KEYS = 200
# A valid key: a letter or `_`, then up to 99 letters, digits, `_` or `-`.
_PLAIN_WORD = re.compile(r"[^\W\d][\w-]{0,99}")
_REST_OF_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)?")
# The ` null` or ` ~` of an empty `metadata:`.
_NULL = re.compile(r"[ \t]++(?:null|~)")
_COMMA = re.compile(r"\s*+,[ \t]*+")


def check_key(key: str) -> None:
    """Raise Invalid unless `key` can be set in a header."""
    if not isinstance(key, str) or not _PLAIN_WORD.fullmatch(key):
        raise Invalid(
            f"{str(key)[:60]!r} cannot be a header key",
            "Use one word that starts with a letter and has only letters, digits, _ and -.",
        )
    if key.casefold() == "metadata":
        raise Invalid(
            "`metadata` only groups other keys, so it cannot be set or removed",
            "Name a key inside `metadata`.",
        )


def set_keys(text: str, values: Mapping[str, Any], eol: str) -> str:
    """Return `text` with these keys set, adding a header if there is none.

    An existing key is changed in place. A new key goes under `metadata`, except for `name`, `description`
    and, in a flat header, `type`.
    """
    _check_count(len(values))
    serialized = {}
    for key, value in values.items():
        check_key(key)
        serialized[key] = write_value(key, value)
    if not serialized:
        return text
    shape = _editable_shape(text)
    if shape == "none":
        text = f"---{eol}---{eol}{eol if text else ''}{text}"
    top_level = (*TOP_LEVEL, "type") if shape == "flat" else TOP_LEVEL
    for key, value in serialized.items():
        layout = _closed_layout(text)
        found = _occurrences(text, layout, key)
        for field in reversed(found):
            text = f"{text[: field.value_start]} {value}{text[field.end :]}"
        if found:
            continue
        if key.casefold() in top_level:
            text = _add_top_level(text, layout, f"{key.casefold()}: {value}", eol)
        else:
            text = _add_nested(text, layout, f"{key}: {value}", eol)
    _closed_layout(text)
    return text


def add_nested_key(text: str, key: str, value: Any, eol: str) -> str:
    """Add a key under `metadata`, and leave alone a top-level key of that name with another meaning."""
    _editable_shape(text)
    return _add_nested(text, _closed_layout(text), f"{key}: {write_value(key, value)}", eol)


def unset_keys(text: str, keys: Iterable[str]) -> str:
    """Return `text` without these keys, at either level. A key that is absent is ignored."""
    keys = list(keys)
    _check_count(len(keys))
    for key in keys:
        check_key(key)
    if not keys or _editable_shape(text) == "none":
        return text
    original = text
    for key in keys:
        layout = _closed_layout(text)
        to_remove = _occurrences(text, layout, key)
        parent = _metadata(layout)
        inside = children(text, parent) if parent else None
        if parent and inside and all(field.key == key.casefold() and not field.flow for field in inside):
            # Nothing will be left under `metadata:`, so remove that line too.
            to_remove.append(
                Field(parent.key, parent.indent, parent.start, parent.value_start, parent.value_start)
            )
        for field in sorted(to_remove, key=lambda field: -field.start):
            text = _remove_field(text, field)
    _check_other_keys_unchanged(original, text, keys)
    return text


def _check_other_keys_unchanged(before: str, after: str, keys: Iterable[str]) -> None:
    """Raise Invalid if removing `keys` changed the value of any other key.

    In a header that is not valid YAML, a stray line may become part of another key once its key is gone.
    """
    _closed_layout(after)
    old, new = read_header(before).values, read_header(after).values
    for key in sorted((old.keys() | new.keys()) - {"metadata", *map(str.casefold, keys)}):
        if old.get(key) != new.get(key):
            raise Invalid(
                f"the change would also alter {key[:40]!r}, since the header is not well formed",
                "Fix the header by hand, then try again.",
            )


def _check_count(count: int) -> None:
    if count > _MAX_KEYS:
        raise Invalid(
            f"{count} header keys were given in one change, and the limit is {_MAX_KEYS}",
            "Put the data in the body.",
        )


def _editable_shape(text: str) -> str:
    """Return the header's shape. Raise Invalid if memd cannot safely edit it."""
    header = read_header(text)
    if header.shape == "unknown":
        raise Invalid(
            f"cannot change a header key: {header.problem}", "Fix the header by hand, then try again."
        )
    return header.shape


def _closed_layout(text: str) -> Layout:
    """Return the header's layout. Raise Invalid if the edits so far have left no closed header."""
    layout = find_layout(text)
    if layout is None or not layout.end:
        raise Invalid(
            "the change would leave a header that memd cannot recognise", "Edit the header by hand instead."
        )
    return layout


def _metadata(layout: Layout) -> Field | None:
    return next((field for field in reversed(layout.fields) if field.key == "metadata"), None)


def _occurrences(text: str, layout: Layout, key: str) -> list[Field]:
    """Return every field with this key, at the top level or under `metadata`."""
    found = []
    for field in layout.fields:
        inside = (children(text, field) or []) if field.key == "metadata" else [field]
        found += [each for each in inside if each.key == key.casefold()]
    return found


def _next_line(text: str, offset: int) -> int:
    rest = _REST_OF_LINE.match(text, offset)
    return rest.end() if rest else offset


def _add_top_level(text: str, layout: Layout, pair: str, eol: str) -> str:
    """Insert the line `pair` (`key: value`) before `metadata`, or else at the end of the header."""
    parent = _metadata(layout)
    at = parent.start if parent else layout.close
    indent = (parent or layout.fields[-1]).indent if layout.fields else ""
    return f"{text[:at]}{indent}{pair}{eol}{text[at:]}"


def _add_nested(text: str, layout: Layout, pair: str, eol: str) -> str:
    """Insert `pair` (`key: value`) as the last key under `metadata`, creating `metadata` if needed."""
    parent = _metadata(layout)
    if parent is None:
        indent = layout.fields[-1].indent if layout.fields else ""
        return _add_top_level(text, layout, f"metadata:{eol}{indent}  {pair}", eol)
    inside = children(text, parent)
    if inside is None:
        # `metadata` is not a mapping here. The top level will do, since keys are read from both levels.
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


def _remove_field(text: str, field: Field) -> str:
    """Remove a field's lines or, inside `{...}`, the field and one comma next to it."""
    if not field.flow:
        return text[: field.start] + text[_next_line(text, field.end) :]
    if comma := _COMMA.match(text, field.end):
        return text[: field.start] + text[comma.end() :]
    before = text[: field.start].rstrip()
    return (before[:-1] if before.endswith(",") else text[: field.start]) + text[field.end :]
