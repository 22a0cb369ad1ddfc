"""Edits to JSON text that keep every other byte. Cutting what was appended gives back the text as it was."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Keys = tuple[str | int, ...]

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class BadSettingsFile(Exception):
    """A settings file cannot be used. The reason never quotes it, since it may hold secrets."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")


class _Span(NamedTuple):
    key: str | int
    start: int
    """Of the key, in an object."""
    value: int
    end: int


def parse(text: str) -> dict[str, Any]:
    try:
        data: dict[str, Any] = json.loads(text)
    except json.JSONDecodeError as error:
        raise BadSettingsFile(error.lineno, f"not valid JSON ({error.msg.removesuffix(' at')})") from None
    except (ValueError, RecursionError):
        raise BadSettingsFile(1, "a value is too long or too deeply nested") from None
    expect(text, (), data, dict)
    return data


def expect(text: str, keys: Keys, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        name = f"`{'.'.join(map(str, keys))}`" if keys else "the file"
        line = text.count("\n", 0, _find(text, keys).value) + 1
        raise BadSettingsFile(line, f"{name} must be {'a list' if kind is list else 'an object'}")


def add(text: str, keys: Keys, value: object) -> str:
    """Add the last of `keys`, and any missing object above it. A number appends to a list."""
    parent = _find(text, ())
    while found := _child(text, parent, keys[0]):
        parent, keys = found, keys[1:]
    for key in reversed(keys[1:]):
        value = {key: value} if isinstance(key, str) else [value]
    label = f"{json.dumps(keys[0])}: " if isinstance(keys[0], str) else ""
    unit = _indent_unit(text)
    if siblings := list(_children(text, parent)):
        last = siblings[-1]
        gap = text[len(text[: last.start].rstrip()) : last.start]
        return f"{text[: last.end]},{gap}{label}{_render(value, gap, unit)}{text[last.end :]}"
    outer = "" if unit is None else "\n" + _margin(text, parent.start)
    gap = outer + (unit or "")
    return f"{text[: parent.value + 1]}{gap}{label}{_render(value, gap, unit)}{outer}{text[parent.end - 1 :]}"


def replace(text: str, keys: Keys, value: object) -> str:
    span = _find(text, keys)
    gap = text[len(text[: span.start].rstrip()) : span.start]
    return text[: span.value] + _render(value, gap, _indent_unit(text)) + text[span.end :]


def cut(text: str, keys: Keys, kept: Mapping[str, str]) -> str:
    """Also cut each container that this leaves empty, unless `kept` has its text from `empty_containers`."""
    parent = _find(text, keys[:-1])
    siblings = list(_children(text, parent))
    if len(siblings) == 1:
        if len(keys) > 1 and _name(keys[:-1]) not in kept:
            return cut(text, keys[:-1], kept)
        return text[: parent.value] + kept.get(_name(keys[:-1]), "{}") + text[parent.end :]
    at = max(number for number, each in enumerate(siblings) if each.key == keys[-1])
    if at:
        return text[: siblings[at - 1].end] + text[siblings[at].end :]
    return text[: siblings[0].start] + text[siblings[1].start :]


def empty_containers(text: str, candidates: list[Keys]) -> dict[str, str]:
    """The text of each of `candidates` that is there, and is an empty container."""
    found = {}
    for keys in candidates:
        try:
            span = _find(text, keys)
        except KeyError:
            continue
        if not text[span.value + 1 : span.end - 1].strip():
            found[_name(keys)] = text[span.value : span.end]
    return found


def _name(keys: Keys) -> str:
    return "/" + "/".join(map(str, keys))


def _find(text: str, keys: Keys) -> _Span:
    span = _Span("", _skip(text, 0), _skip(text, 0), len(text.rstrip()))
    for key in keys:
        if not (child := _child(text, span, key)):
            raise KeyError(key)
        span = child
    return span


def _child(text: str, parent: _Span, key: str | int) -> _Span | None:
    # Of two equal keys, the agents read the last.
    return {each.key: each for each in _children(text, parent)}.get(key)


def _children(text: str, parent: _Span) -> Iterator[_Span]:
    start, number = _skip(text, parent.value + 1), 0
    while start < parent.end - 1:
        key, value = number, start
        if text[parent.value] == "{":
            key, after = _DECODER.raw_decode(text, start)
            value = _skip(text, _skip(text, after) + 1)
        end = _DECODER.raw_decode(text, value)[1]
        yield _Span(key, start, value, end)
        start, number = _skip(text, _skip(text, end) + 1), number + 1


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _indent_unit(text: str) -> str | None:
    """None for a file that is written on one line."""
    if first := re.search(r'\n([ \t]*)"', text):
        return first[1]
    return None if '"' in text else "  "


def _render(value: object, gap: str, unit: str | None) -> str:
    """`gap` is the white space before the member."""
    if "\n" not in gap:
        return json.dumps(value, ensure_ascii=False)
    margin = gap.rpartition("\n")[2]
    return json.dumps(value, ensure_ascii=False, indent=unit).replace("\n", "\n" + margin)
