"""One header value: read as its author meant it, written so that any YAML reader agrees."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from memd.errors import Invalid
from memd.markdown.text import printable, with_eol

NULLS = frozenset({"", "~", "null", "Null", "NULL"})

_PROSE_KEYS = frozenset({"name", "description", "title"})
_MAX_DEPTH = 16
_COMMENTED_WORD = re.compile(r"(?:([^\s#]\S*+)[ \t]++)?#(?:[ \t].*)?")
_WIKILINK = re.compile(r"\[\[[^\[\],\"']*+\]\]")
_BLOCK = re.compile(r"[|>][-+1-9]{0,2}(?:[ \t]++#.*)?")
_COLLECTION = re.compile(r"-(?:\s|$)|[\w\"'][\w\"'.-]*+:(?:\s|$)")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_WORD = re.compile(r"[^\W\d][\w-]*")
_RETYPED = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})


def read_value(key: str, raw: str, *, use_yaml: bool = True) -> tuple[Any, bool]:
    """The value in `raw`, which is all that follows the colon, and whether its quoting is sound."""
    raw = printable(with_eol(raw, "\n"))
    first, _, below = raw.partition("\n")
    first = first.strip()
    if key not in _PROSE_KEYS and "#" in first and (word := _COMMENTED_WORD.fullmatch(first)):
        first = word[1] or ""
    text = first
    if below:
        text = " ".join(filter(None, (part.strip() for part in [first, *below.split("\n")])))
    if text in NULLS:
        return None, True
    lead = text[0]
    quoted = lead in "\"'"
    if quoted and text.find(lead, 1) == len(text) - 1 and "\\" not in text and not below:
        return text[1:-1], True
    if lead == '"':
        try:
            return printable(json.loads(raw)), True
        except ValueError:
            pass
    if use_yaml and (quoted or _is_structured(key, first, text)):
        try:
            return _read_yaml(raw), True
        except ValueError:
            pass
    if quoted and len(text) > 1 and text.endswith(lead):
        text = text[1:-1]
    elif quoted and text.count(lead) == 1:
        text = text[1:]
    return text, not quoted


def _is_structured(key: str, first: str, text: str) -> bool:
    if _BLOCK.fullmatch(first):
        return True
    if key in _PROSE_KEYS:
        return False
    if text[0] in "[{":
        return not _WIKILINK.fullmatch(text)
    return not first and (text[0] == "#" or _COLLECTION.match(text) is not None)


def _read_yaml(raw: str) -> Any:
    """Built from events, so that no scalar is retyped, no tag is obeyed and no alias multiplies."""
    import yaml

    stack: list[list[Any]] = [[]]
    try:
        for event in yaml.parse(f"k:{raw}\n", Loader=yaml.BaseLoader):
            if isinstance(event, yaml.AliasEvent) or len(stack) > _MAX_DEPTH:
                raise ValueError
            if isinstance(event, yaml.ScalarEvent):
                value = event.value.rstrip("\n") if event.style in ("|", ">") else event.value
                # YAML's escapes can spell a character as two surrogates.
                stack[-1].append(value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append([])
            elif isinstance(event, yaml.CollectionEndEvent):
                items = stack.pop()
                if isinstance(event, yaml.MappingEndEvent):
                    stack[-1].append(dict(zip(map(str, items[::2]), items[1::2], strict=True)))
                else:
                    stack[-1].append(items)
    except (yaml.YAMLError, OverflowError):
        raise ValueError from None
    if len(stack[0]) != 1 or list(stack[0][0]) != ["k"]:
        raise ValueError
    return stack[0][0]["k"]


def quote(text: str) -> str:
    """A double-quoted scalar on one line."""
    return _UNPRINTABLE.sub(lambda char: f"\\u{ord(char[0]):04x}", json.dumps(text, ensure_ascii=False))


def bare_or_quoted(text: str) -> str:
    """Bare only where YAML 1.1 and 1.2 both read back the same string."""
    plain = _WORD.fullmatch(text) and text.casefold() not in _RETYPED and not text.startswith("_")
    return text if plain else quote(text)


def write_value(key: str, value: Any) -> str:
    """`value` on one line. Strings are quoted, because agents retype bare ones."""
    if isinstance(value, list | tuple):
        return "[" + ", ".join(quote(_item(key, item)) for item in value) + "]"
    return quote(value) if isinstance(value, str) else _item(key, value)


def _item(key: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, int):
        return json.dumps(value)
    if isinstance(value, float) and math.isfinite(value):
        # YAML 1.1 takes 1e+20 for a string unless it has a point.
        return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
    raise Invalid(
        f"the value of {key!r} cannot go in a header",
        "Give a string, a finite number, true or false, or a flat list of those.",
    )
