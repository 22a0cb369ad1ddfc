"""Reads and writes a single header value.

Reading is lenient, because headers are often not valid YAML: scalars stay strings, and a value that does not
parse is kept as text. Writing is strict, so that every YAML parser reads back the same value.
"""

from __future__ import annotations

import json
import math
import re
from typing import Any

from memd.errors import Invalid
from memd.markdown.text import printable, with_eol

NULLS = frozenset({"", "~", "null", "Null", "NULL"})

# These keys hold free text, so `#`, `[` and `{` in their values are not YAML syntax.
_PROSE_KEYS = frozenset({"name", "description", "title"})
_MAX_DEPTH = 16
# At most one word, then a comment: `project  # why`. After several words, a `#` is taken as text.
_WORD_AND_COMMENT = re.compile(r"(?:([^\s#]\S*+)[ \t]++)?#(?:[ \t].*)?")
# `[[note]]`, which YAML would read as a list inside a list.
_WIKILINK = re.compile(r"\[\[[^\[\],\"']*+\]\]")
# The first line of a block scalar: `|`, `>-` or `|2  # comment`.
_BLOCK_SCALAR = re.compile(r"[|>][-+1-9]{0,2}(?:[ \t]++#.*)?")
# The start of a list (`- item`) or of a mapping (`key: value`).
_COLLECTION = re.compile(r"-(?:\s|$)|[\w\"'][\w\"'.-]*+:(?:\s|$)")
# Characters that `json.dumps` leaves as they are, but that YAML needs escaped.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
# One word that does not start with a digit or a hyphen.
_WORD = re.compile(r"[^\W\d][\w-]*")
# Words that YAML reads as null or as a boolean unless they are quoted.
_YAML_KEYWORDS = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})


def read_value(key: str, raw: str, *, use_yaml: bool = True) -> tuple[Any, bool]:
    """Parse `raw`, the text after a key's colon. Return the value, and whether its quoting is valid.

    The value is a string, a list, a dict or None. With `use_yaml=False` the slow YAML parser is skipped.
    """
    raw = printable(with_eol(raw, "\n"))
    first, _, below = raw.partition("\n")
    first = first.strip()
    if key not in _PROSE_KEYS and "#" in first and (word := _WORD_AND_COMMENT.fullmatch(first)):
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
    # The value did not parse, so keep its text, without the outer quotes.
    if quoted and len(text) > 1 and text.endswith(lead):
        text = text[1:-1]
    elif quoted and text.count(lead) == 1:
        text = text[1:]
    return text, not quoted


def _is_structured(key: str, first: str, text: str) -> bool:
    """Return whether the value is a block scalar, a list or a mapping, and so needs the YAML parser.

    `first` is the value's first line, and `text` is all its lines joined.
    """
    if _BLOCK_SCALAR.fullmatch(first):
        return True
    if key in _PROSE_KEYS:
        return False
    if text[0] in "[{":
        return not _WIKILINK.fullmatch(text)
    return not first and (text[0] == "#" or _COLLECTION.match(text) is not None)


def _read_yaml(raw: str) -> Any:
    """Parse `raw` as one YAML value, or raise ValueError.

    The value is built from parser events, so that scalars stay strings, tags are ignored, and aliases (which
    can expand exponentially) are refused.
    """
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
    """Return `text` as a double-quoted YAML string on one line."""
    return _UNPRINTABLE.sub(lambda char: f"\\u{ord(char[0]):04x}", json.dumps(text, ensure_ascii=False))


def bare_or_quoted(text: str) -> str:
    """Return `text` unquoted if YAML 1.1 and 1.2 both read it back as the same string, and else quoted."""
    plain = _WORD.fullmatch(text) and text.casefold() not in _YAML_KEYWORDS and not text.startswith("_")
    return text if plain else quote(text)


def write_value(key: str, value: Any) -> str:
    """Return `value` as one line of YAML. `key` is only for the error message.

    Strings are always quoted, because an agent's YAML parser may turn a bare one into a date or a number.
    """
    if isinstance(value, list | tuple):
        return "[" + ", ".join(quote(_scalar_text(key, item)) for item in value) + "]"
    return quote(value) if isinstance(value, str) else _scalar_text(key, value)


def _scalar_text(key: str, value: Any) -> str:
    """Return the unquoted text of a string, number, boolean or None. Raise Invalid for any other value."""
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, int):
        return json.dumps(value)
    if isinstance(value, float) and math.isfinite(value):
        # YAML 1.1 reads 1e+20 as a string, and 1.0e+20 as a number.
        return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
    raise Invalid(
        f"the value of {key!r} is of a kind that a header cannot store",
        "Give a string, a finite number, true or false, or a flat list of those.",
    )
