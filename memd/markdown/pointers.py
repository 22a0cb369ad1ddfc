"""Pointers: the references to files in one line of Markdown, and the files that they mean.

Paths are POSIX strings, relative to the store. A pointer can only resolve to a path whose `stem_of`
is among its `stems`, so a page finds the pointers to a file without resolving the others.
"""

from __future__ import annotations

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import Literal, Protocol
from urllib.parse import unquote

from msgspec import Struct

from memd.markdown.inline import PUNCTUATION, CodeSpans, unescape

Kind = Literal["link", "wiki", "name", "stem", "url"]

_MAX_TARGET = 1024
_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Combining marks are not `\w`, yet are part of a name.
_NAME_CHAR = r"[\w./~%+@\u0300-\u036f\u0900-\u0e7f\u3099\u309a-]"
_TOKEN = re.compile(
    rf"""(?P<escape>\\{PUNCTUATION})
    |(?P<ticks>`+)
    |(?P<comment><!--)
    |(?P<wiki>\[\[[^\[\]]++\]\](?!\())
    |(?P<open>!?\[)
    |(?P<close>\])
    |(?P<pipe>\|)
    |(?P<url>://[^\s<>\[\]()`\\|]*+)
    |(?<!{_NAME_CHAR})(?<![^\W_]\\)(?:
        (?P<name>{_NAME_CHAR}+?\.(?i:md)(?![A-Za-z0-9_/]|[.-][A-Za-z0-9]))
        |(?P<stem>(?:user|feedback|project|reference)[_-][\w-]++(?![/*]|\.\w))
    )""",
    re.X,
)
_DESTINATION = re.compile(
    r"""\([ \t]*+(?:
        <(?P<angled>[^<>]*+)>(?:[ \t]++(?:"[^"]*+"|'[^']*+'))?[ \t]*+
        |(?P<plain>(?:[^()\\]|\\.|\((?:[^()\\]|\\.|\([^()]*+\))*+\))*+)
    )\)""",
    re.X,
)
_LINK_TITLE = re.compile(r"""[ \t](?:"[^"]*+"|'[^']*+')\Z""")
_URL = re.compile(r"(?!file:)[a-z][a-z0-9+-]++:(?://|(?<=mailto:)|(?<=tel:)|(?<=data:))|//|#|\Z", re.I)
_ANCHOR = re.compile(r"[^\s#]*+")
_CODE_NAME = re.compile(r"([^#*<>\[\]|]+\.md)(?:#\S*|:\d[\d-]*)?", re.I)
_CODE_STEM = re.compile(r"[^\W_]++(?:[_-]++[^\W_]++)++")
# These scripts put no space between a word and the file name after it.
_AFTER_CJK = re.compile(rf"[{_CJK}]([!-.0-~][!-~]*+)\Z")
_NEEDS_ENCODING = re.compile(r"""[\s%#?()<>\[\]\\`|"'*:&\x00-\x1f\x7f-\x9f\udc80-\udcff]""")
_FOLD = str.maketrans("_ ", "--")


@lru_cache(maxsize=1024)
def stem_of(path: str) -> str:
    """The file's name without `.md`, with Unicode form, case, `-`, `_` and space folded."""
    return _fold_case(path.rpartition("/")[2]).removesuffix(".md").translate(_FOLD)


def _fold_case(path: str) -> str:
    if path.isascii():
        return path.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", path).casefold())


def encode_target(path: str) -> str:
    """`path` as a link's destination. Letters of any script stay readable."""
    return _NEEDS_ENCODING.sub(
        lambda char: "".join(f"%{byte:02X}" for byte in char[0].encode("utf-8", "surrogateescape")), path
    )


class Files(Protocol):
    """The files of a store."""

    def has(self, path: str, /) -> bool: ...

    def named(self, stem: str, /) -> Collection[str]:
        """The paths whose `stem_of` is `stem`."""


class FileSet:
    """`Files` over a fixed list of paths."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = frozenset(paths)
        self._by_stem: dict[str, list[str]] = {}
        for path in self._paths:
            self._by_stem.setdefault(stem_of(path), []).append(path)

    def has(self, path: str) -> bool:
        return path in self._paths

    def named(self, stem: str) -> Collection[str]:
        return self._by_stem.get(stem, ())


class Pointer(Struct, frozen=True, gc=False):
    """One reference. Spans are offsets in its line: `start` to `end` has brackets or backticks too."""

    kind: Kind
    start: int
    end: int
    target_span: tuple[int, int]
    label_span: tuple[int, int] | None
    anchor: str
    spellings: tuple[str, ...]
    stems: tuple[str, ...]

    @property
    def path(self) -> str:
        """The target as written, decoded and without its anchor."""
        return self.spellings[0]

    @property
    def is_link(self) -> bool:
        return self.kind in ("link", "wiki", "url")

    def resolve(self, page_path: str, files: Files) -> str | None:
        """The file meant. An exact path wins over one in another letter case or Unicode form."""
        if self.kind == "url":
            return None
        # The commonest case by far, which the candidates below would also find first.
        if "/" not in page_path and self.path.endswith(".md") and files.has(self.path):
            return self.path
        tried = []
        for candidate in self._candidates(posixpath.dirname(page_path)):
            if files.has(candidate):
                return candidate
            tried.append(candidate)
        namesakes = sorted(path for stem in self.stems for path in files.named(stem))
        by_stem = self.kind in ("wiki", "stem")
        for candidate in tried if namesakes else ():
            for path in namesakes:
                if _loosely(path, by_stem) == _loosely(candidate, by_stem):
                    return path
        if by_stem and namesakes and "/" not in self.path:
            return min(namesakes, key=lambda path: path.count("/"))
        return None

    def _candidates(self, folder: str) -> Iterator[str]:
        for spelling in self.spellings:
            bases = [posixpath.join(folder, spelling), spelling.lstrip("/")]
            _, memory, tail = f"/{spelling}".rpartition("/memory/")
            for base in [*bases, tail] if memory else bases:
                path = posixpath.normpath(base)
                if not _leaves_store(path) and not base.endswith("/"):
                    if path[-3:].lower() != ".md":
                        yield path + ".md"
                    yield path

    def local_path(self, page_path: str) -> str | None:
        """Where a relative Markdown link leads, file or folder, whether or not anything is there."""
        if self.kind != "link" or self.path.startswith(("~", "$")) or re.search(r"[*<>{}]|:/", self.path):
            return None
        path = posixpath.normpath(posixpath.join(posixpath.dirname(page_path), self.path))
        return None if _leaves_store(path) else path

    def missing(self, page_path: str, files: Files) -> str | None:
        """The `.md` file that this link names and the store lacks. Its folder may be missing too."""
        path = self.local_path(page_path)
        if path is None or path[-3:].lower() != ".md" or self.resolve(page_path, files) is not None:
            return None
        return path


def _leaves_store(path: str) -> bool:
    return path in (".", "..") or path.startswith(("/", "../"))


def _loosely(path: str, by_stem: bool) -> str:
    return _fold_case(path).translate(_FOLD) if by_stem else _fold_case(path)


class Scan(Struct, frozen=True):
    """`pipes` could divide table cells. `open_comment` is where an unclosed comment starts."""

    pointers: list[Pointer]
    pipes: list[int]
    comments: list[tuple[int, int]]
    open_comment: int | None


def scan(line: str, start: int = 0) -> Scan:
    """Read one line from `start`, in linear time. Links to the web come as pointers of kind "url"."""
    pointers: list[Pointer] = []
    pipes: list[int] = []
    comments: list[tuple[int, int]] = []
    brackets: list[int] = []
    open_comment = None
    spans = CodeSpans(line)
    at = start
    while token := _TOKEN.search(line, at):
        begin, at, group = token.start(), token.end(), token.lastgroup
        found = None
        if group == "ticks":
            if end := spans.end(begin, at - begin):
                found, at = _in_code(line, begin, at - begin, end), end
        elif group == "comment" and open_comment is None:
            close = line.find("-->", begin + 2)
            if close < 0:
                open_comment = begin
            else:
                at = close + 3
                comments.append((begin, at))
        elif group == "open":
            brackets.append(begin)
        elif group == "close" and brackets:
            opened = brackets.pop()
            if destination := _DESTINATION.match(line, at):
                at = destination.end()
                if line[opened] == "[":
                    found = _link(line, opened, begin, destination)
                    brackets.clear()
                while pointers and pointers[-1].start > opened:
                    pointers.pop()
                while pipes and pipes[-1] > opened:
                    pipes.pop()
        elif group == "pipe":
            pipes.append(begin)
        elif group == "wiki":
            found = _wikilink(line, begin, at)
        elif group == "name":
            found = _bare_name(line, begin, at)
        elif group == "stem":
            found = _pointer("stem", begin, at, (begin, at), None, "", token[0])
        if found is not None:
            pointers.append(found)
    return Scan(pointers, pipes, comments, open_comment)


def _pointer(
    kind: Kind,
    start: int,
    end: int,
    target: tuple[int, int],
    label: tuple[int, int] | None,
    anchor: str,
    *spellings: str,
) -> Pointer | None:
    if not spellings[0] or len(spellings[0]) > _MAX_TARGET:
        return None
    unique = tuple(dict.fromkeys(spellings))
    stems = tuple(dict.fromkeys(stem_of(posixpath.normpath(spelling)) for spelling in unique))
    return Pointer(kind, start, end, target, label, anchor, unique, stems)


def _link(line: str, start: int, close: int, destination: re.Match[str]) -> Pointer | None:
    group = "plain" if destination["angled"] is None else "angled"
    raw, at = destination[group].rstrip(), destination.start(group)
    if group == "plain" and (title := _LINK_TITLE.search(raw)):
        raw = raw[: title.start()].rstrip()
    label, end = (start + 1, close), destination.end()
    if _URL.match(raw):
        return Pointer("url", start, end, (at, at + len(raw)), label, "", (raw,), ())
    # In `C#.md` the mark is part of the name.
    whole = raw[-3:].lower() == ".md" and ".md#" not in raw.lower()
    target, _, anchor = (raw, "", "") if whole else raw.partition("#")
    path = unescape(target)
    decoded = unquote(path.replace("\\", "/"), errors="surrogateescape")
    return _pointer("link", start, end, (at, at + len(target)), label, anchor, decoded, path)


def _wikilink(line: str, start: int, end: int) -> Pointer | None:
    inner, bar, alias = line[start + 2 : end - 2].partition("|")
    target, _, anchor = inner.removesuffix("\\").partition("#")
    label = (end - 2 - len(alias), end - 2) if bar else None
    return _pointer("wiki", start, end, (start + 2, start + 2 + len(target)), label, anchor, target.strip())


def _bare_name(line: str, start: int, stop: int) -> Pointer | None:
    name, end, anchor = line[start:stop], stop, ""
    if line.startswith("#", stop) and (found := _ANCHOR.match(line, stop + 1, stop + 200)):
        anchor = re.split(r"[^\w-]", found[0], maxsplit=1)[0]
        end += len(anchor) + 1
    spellings = [unquote(name, errors="surrogateescape"), name]
    if not name.isascii() and (tail := _AFTER_CJK.search(name[-_MAX_TARGET:])):
        spellings.append(tail[1])
    return _pointer("name", start, end, (start, stop), None, anchor, *spellings)


def _in_code(line: str, start: int, width: int, end: int) -> Pointer | None:
    code = line[start + width : end - width]
    at = start + width + len(code) - len(code.lstrip())
    code = code.strip()
    if len(code) > _MAX_TARGET:
        return None
    if name := _CODE_NAME.fullmatch(code):
        if "://" in code:
            return None
        path = name[1].replace("\\", "/")
        return _pointer("name", start, end, (at, at + len(path)), None, code.partition("#")[2], path)
    if _CODE_STEM.fullmatch(code):
        return _pointer("stem", start, end, (at, at + len(code)), None, "", code)
    return None
