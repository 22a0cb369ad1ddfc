"""Edit JSON text without changing any other byte. `cut` after `add` restores the original text exactly.

Comments and trailing commas count as white space, and are kept.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

Keys = tuple[str | int, ...]
"""The path to a value: an object key or a list index for each level."""

_SPACE = re.compile(r"[ \t\r\n]*")
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"|(//[^\r\n]*|/\*.*?\*/)', re.S)
_STRING_OR_TRAILING_COMMA = re.compile(r'"(?:[^"\\\n]|\\.)*+"|(,)(?=\s*+[]}])')
_DECODER = json.JSONDecoder()


class BadSettingsFile(Exception):
    """A settings file cannot be used. The reason never quotes the file, which may hold secrets."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


class _Span(NamedTuple):
    """The offsets in the text of one member of an object or list."""

    key: str | int
    start: int
    """Where the member starts: at its key in an object, and at its value in a list."""
    value: int
    """Where its value starts."""
    end: int


def parse(text: str, *, comments: bool = False, trailing_commas: bool = False) -> dict[str, Any]:
    """Return the file's top-level object, or raise BadSettingsFile."""
    plain = _blanked(text) if trailing_commas else _without(_STRING_OR_COMMENT, text) if comments else text
    try:
        data: dict[str, Any] = json.loads(plain)
    except json.JSONDecodeError as error:
        raise BadSettingsFile(error.lineno, f"not valid JSON ({error.msg.removesuffix(' at')})") from None
    except (ValueError, RecursionError):
        raise BadSettingsFile(1, "a value is too long or too deeply nested") from None
    expect(text, (), data, dict)
    return data


def expect(text: str, keys: Keys, value: object, kind: type) -> None:
    """Raise BadSettingsFile, with the line number, unless `value` (found at `keys`) is a `kind`."""
    if not isinstance(value, kind):
        name = f"`{'.'.join(map(str, keys))}`" if keys else "the file"
        line = text.count("\n", 0, _find(text, keys).value) + 1
        raise BadSettingsFile(line, f"{name} must be {'a list' if kind is list else 'an object'}")


def add(text: str, keys: Keys, value: object) -> str:
    """Add `value` at `keys`, creating any missing parents. A list index appends to its list."""
    parent = _find(text, ())
    while found := _child(text, parent, keys[0]):
        parent, keys = found, keys[1:]
    for key in reversed(keys[1:]):
        value = {key: value} if isinstance(key, str) else [value]
    label = f"{json.dumps(keys[0])}: " if isinstance(keys[0], str) else ""
    unit = _indent_unit(text)
    if siblings := list(_children(text, parent)):
        last = siblings[-1]
        gap = _gap_before(text, last.start)
        return f"{text[: last.end]},{gap}{label}{_render(value, gap, unit)}{text[last.end :]}"
    outer = "" if unit is None else "\n" + _margin(text, parent.start)
    gap = outer + (unit or "")
    inside = text[parent.value + 1 : parent.end - 1]
    end = (inside if inside.strip() else outer) + text[parent.end - 1 :]
    return f"{text[: parent.value + 1]}{gap}{label}{_render(value, gap, unit)}{end}"


def replace(text: str, keys: Keys, value: object) -> str:
    """Replace the value at `keys`, following the file's indentation."""
    span = _find(text, keys)
    gap = _gap_before(text, span.start)
    return text[: span.value] + _render(value, gap, _indent_unit(text)) + text[span.end :]


def cut(text: str, keys: Keys, kept: Mapping[str, str]) -> str:
    """Remove the value at `keys`, and each parent that this leaves empty.

    A parent that is in `kept`, the result of `empty_containers`, is restored to its old text instead.
    """
    parent = _find(text, keys[:-1])
    siblings = list(_children(text, parent))
    at = max(number for number, each in enumerate(siblings) if each.key == keys[-1])
    start, end = siblings[at].start, siblings[at].end
    before = text[: start - len(_gap_before(text, start))]
    if len(siblings) == 1:
        if (comma := _without(_STRING_OR_COMMENT, text).find(",", end, parent.end)) >= 0:
            return cut(text[:comma] + text[comma + 1 :], keys, kept)
        if before[parent.value + 1 :].strip() or text[end : parent.end - 1].strip():  # It has a comment.
            return _joined(before, text[end:])
        if len(keys) > 1 and _path_name(keys[:-1]) not in kept:
            return cut(text, keys[:-1], kept)
        return text[: parent.value] + kept.get(_path_name(keys[:-1]), "{}") + text[parent.end :]
    if at == len(siblings) - 1:
        comma = _blanked(text).index(",", siblings[at - 1].end)
        return _joined(text[:comma] + before[comma + 1 :], text[end:])
    comma = _blanked(text).index(",", end)
    return text[:start] + (text[end:comma] + text[comma + 1 :]).lstrip()


def _joined(before: str, after: str) -> str:
    """Join two texts, and keep a line comment at the end of the first from swallowing the second."""
    is_swallowed = _blanked(before + "x").endswith(" ") and not after.startswith(("\r", "\n"))
    return before + "\n" * is_swallowed + after


def _gap_before(text: str, at: int) -> str:
    """Return the white space before offset `at`."""
    return text[len(text[:at].rstrip()) : at]


@lru_cache(maxsize=4)
def _blanked(text: str) -> str:
    """Return the text as plain JSON, with the same offsets."""
    return _without(_STRING_OR_TRAILING_COMMA, _without(_STRING_OR_COMMENT, text))


def _without(pattern: re.Pattern[str], text: str) -> str:
    """Return the text with a space in place of each character of the pattern's group."""
    return pattern.sub(lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], text)


def empty_containers(text: str, candidates: list[Keys]) -> dict[str, str]:
    """Return the text of each of `candidates` that exists and is an empty object or list, by its path."""
    found = {}
    for keys in candidates:
        try:
            span = _find(text, keys)
        except KeyError:
            continue
        if not text[span.value + 1 : span.end - 1].strip():
            found[_path_name(keys)] = text[span.value : span.end]
    return found


def _path_name(keys: Keys) -> str:
    return "/" + "/".join(map(str, keys))


def _find(text: str, keys: Keys) -> _Span:
    text = _blanked(text)
    span = _Span("", _skip_space(text, 0), _skip_space(text, 0), len(text.rstrip()))
    for key in keys:
        if not (child := _child(text, span, key)):
            raise KeyError(key)
        span = child
    return span


def _child(text: str, parent: _Span, key: str | int) -> _Span | None:
    # If a key appears twice, the last one wins, as it does for the agents.
    return {each.key: each for each in _children(text, parent)}.get(key)


def _children(text: str, parent: _Span) -> Iterator[_Span]:
    text = _blanked(text)
    start, number = _skip_space(text, parent.value + 1), 0
    while start < parent.end - 1:
        key, value = number, start
        if text[parent.value] == "{":
            key, after = _DECODER.raw_decode(text, start)
            value = _skip_space(text, _skip_space(text, after) + 1)
        end = _DECODER.raw_decode(text, value)[1]
        yield _Span(key, start, value, end)
        start, number = _skip_space(text, _skip_space(text, end) + 1), number + 1


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _margin(text: str, at: int) -> str:
    """Return the indentation of the line that holds offset `at`."""
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _indent_unit(text: str) -> str | None:
    """Return one level of the file's indentation, or None if the file is written on one line."""
    if first := re.search(r'\n([ \t]*)"', _blanked(text)):
        return first[1]
    return None if '"' in text else "  "


def _render(value: object, gap: str, unit: str | None) -> str:
    """Return `value` as JSON in the file's style. `gap` is the white space before the member."""
    if "\n" not in gap:
        return json.dumps(value, ensure_ascii=False)
    margin = gap.rpartition("\n")[2]
    return json.dumps(value, ensure_ascii=False, indent=unit).replace("\n", "\n" + margin)
