"""Reads the values in a record's header.

Each key is parsed separately, because a third of stores have a header that is not valid YAML as a whole.
"""

from __future__ import annotations

import re
from typing import Any, Literal

from msgspec import Struct

from memd.markdown.dates import parse_date
from memd.markdown.fields import Field, Layout, children, find_layout
from memd.markdown.scalars import NULLS, read_value
from memd.markdown.text import printable, split_lines

NOTE_TYPES = ("user", "feedback", "project", "reference")
ANY_TYPE = f"(?:{'|'.join(NOTE_TYPES)})"
"""A pattern for any of them."""
RULE_TYPES = ("feedback", "user")
"""The types of note whose entry an agent obeys without opening the file."""

__all__ = ["Header", "Shape", "parse_date", "read_header"]

# "none": no header. "nested": `type` is under `metadata`. "flat": `type` is at the top level, or absent.
# "unknown": memd cannot safely edit the header, and `Header.problem` says why.
Shape = Literal["none", "flat", "nested", "unknown"]

# PyYAML takes seconds per megabyte, so values past this offset are read as plain text.
_MAX_YAML_OFFSET = 65_536
# A `type:` key inside another key's value: on an indented line, or in `{...}`.
_NESTED_TYPE = re.compile(r"(?:[\r\n][ \t]++(?:- )?|[{,][ \t]*+)[\"']?type[\"']?[ \t]*+:", re.I)
# The `key =` of a TOML line.
_TOML_PAIR = re.compile(r"[ \t]*+([\w-]++)[ \t]*+=")


class Header(Struct, frozen=True, gc=False):
    """A record's parsed header."""

    shape: Shape
    values: dict[str, Any]
    """The top-level keys and those under `metadata`, in lower case. `metadata` wins if both have a key."""
    problem: str | None = None
    """What is wrong with the header, in words for the user."""
    end: int = 0
    """The offset where the body starts."""
    nested: tuple[str, ...] = ()
    """The keys that are under `metadata`."""

    def get(self, key: str) -> str | None:
        """Return a key's value as a string, or None if it is missing, blank, null or a mapping.

        A list is joined with commas.
        """
        value = self.values.get(key.casefold())
        if isinstance(value, list):
            value = ", ".join(item for item in value if isinstance(item, str) and item not in NULLS)
        return value if isinstance(value, str) and value.strip() not in NULLS else None

    def flag(self, key: str) -> bool:
        """Return whether the key is set to `true`, `yes`, `on`, `y` or `1`."""
        return (self.get(key) or "").strip().casefold() in ("true", "yes", "on", "y", "1")


def read_header(text: str) -> Header:
    """Parse the header at the top of `text`. Never raises: errors are reported in `Header.problem`."""
    layout = find_layout(text)
    if layout is None:
        return Header("none", {})
    if layout.fence == "+++":
        return Header("unknown", _toml_values(text, layout), "the header is TOML, not YAML", layout.end)
    top: list[Field] = []
    nested: list[Field] = []
    for field in layout.fields:
        inside = children(text, field) if field.key == "metadata" else None
        if inside is None:
            top.append(field)
        else:
            nested += inside
    values: dict[str, Any] = {}
    problem = "the header has a line that is not `key: value`" if layout.stray else None
    for field in top + nested:
        key = printable(field.key)
        value, quoting_ok = read_value(
            key, text[field.value_start : field.end], use_yaml=field.end < _MAX_YAML_OFFSET
        )
        if value is not None or key not in values:
            values[key] = value
        if not quoting_ok:
            problem = f"the quoting of {key[:40]!r} in the header is broken"
    if not layout.end:
        return Header("unknown", values, "the header has no closing `---` line")
    if "type" not in values and any(_has_nested_type(text, field) for field in top + nested):
        return Header("unknown", values, "`type` is under a key other than `metadata`", layout.end)
    shape: Shape = "nested" if any(field.key == "type" for field in nested) else "flat"
    return Header(shape, values, problem, layout.end, tuple(field.key for field in nested))


def _has_nested_type(text: str, field: Field) -> bool:
    """Return whether the field's value is a mapping or a list with a `type` key somewhere inside."""
    raw = text[field.value_start : field.end]
    is_text = raw.lstrip().startswith(("|", ">", '"', "'")) or not (
        "\n" in raw or "\r" in raw or raw.lstrip().startswith("{")
    )
    return not is_text and _NESTED_TYPE.search(raw) is not None


def _toml_values(text: str, layout: Layout) -> dict[str, Any]:
    """Return a TOML header's one-line values. They are enough to list the file, and memd never edits them."""
    values = {}
    for line in split_lines(text[layout.inner : min(layout.close, _MAX_YAML_OFFSET)]):
        if pair := _TOML_PAIR.match(line):
            key = pair[1].casefold()
            values[key] = read_value(key, " " + line[pair.end() :].strip())[0]
    return values
