"""A record's header, read line by line, because a third of stores have one that is not valid YAML."""

from __future__ import annotations

import re
from typing import Any, Literal

from msgspec import Struct

from memd.markdown.dates import parse_date
from memd.markdown.fields import Field, Layout, children, find_layout
from memd.markdown.scalars import NULLS, read_value
from memd.markdown.text import printable, split_lines

__all__ = ["Header", "Shape", "parse_date", "read_header"]

Shape = Literal["none", "flat", "nested", "unknown"]

# PyYAML takes seconds per megabyte, so values past this offset are read as plain text.
_YAML_REACH = 65_536
_BURIED_TYPE = re.compile(r"(?:[\r\n][ \t]++(?:- )?|[{,][ \t]*+)[\"']?type[\"']?[ \t]*+:", re.I)
_TOML_PAIR = re.compile(r"[ \t]*+([\w-]++)[ \t]*+=")


class Header(Struct, frozen=True, gc=False):
    """`values` merges the top level with `metadata`, which wins. The body starts at offset `end`."""

    shape: Shape
    values: dict[str, Any]
    problem: str | None = None
    end: int = 0
    nested: tuple[str, ...] = ()
    """The keys that stand under `metadata`."""

    def get(self, key: str) -> str | None:
        """The value as a string that says something, or None. A list is joined with commas."""
        value = self.values.get(key.casefold())
        if isinstance(value, list):
            value = ", ".join(item for item in value if isinstance(item, str) and item not in NULLS)
        return value if isinstance(value, str) and value.strip() not in NULLS else None

    def flag(self, key: str) -> bool:
        return (self.get(key) or "").strip().casefold() in ("true", "yes", "on", "y", "1")


def read_header(text: str) -> Header:
    """Never raises: what cannot be read is told in `problem`."""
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
        value, sound = read_value(key, text[field.value_start : field.end], use_yaml=field.end < _YAML_REACH)
        if value is not None or key not in values:
            values[key] = value
        if not sound:
            problem = f"the quoting of {key[:40]!r} in the header is broken"
    if not layout.end:
        return Header("unknown", values, "the header has no closing `---` line")
    if "type" not in values and any(_buries_type(text, field) for field in top + nested):
        return Header("unknown", values, "`type` is under a key other than `metadata`", layout.end)
    shape: Shape = "nested" if any(field.key == "type" for field in nested) else "flat"
    return Header(shape, values, problem, layout.end, tuple(field.key for field in nested))


def _buries_type(text: str, field: Field) -> bool:
    raw = text[field.value_start : field.end]
    is_text = raw.lstrip().startswith(("|", ">", '"', "'")) or not (
        "\n" in raw or "\r" in raw or raw.lstrip().startswith("{")
    )
    return not is_text and _BURIED_TYPE.search(raw) is not None


def _toml_values(text: str, layout: Layout) -> dict[str, Any]:
    """The one-line values: enough to list the file, which memd will not edit."""
    values = {}
    for line in split_lines(text[layout.inner : min(layout.close, _YAML_REACH)]):
        if pair := _TOML_PAIR.match(line):
            key = pair[1].casefold()
            values[key] = read_value(key, " " + line[pair.end() :].strip())[0]
    return values
