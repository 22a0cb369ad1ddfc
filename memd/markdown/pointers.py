"""Finds the pointers in one line of Markdown, and resolves them to the files of a store.

A pointer is of one of these kinds:
- "link": `[Title](notes/a.md)`
- "wiki": `[[a]]` or `[[a|Title]]`
- "name": a file name such as `a.md` or `@./a.md`, bare or in a code span
- "stem": a file name without `.md`: bare if it starts with a record type (`feedback_tests`), or any words
  joined by `_` or `-` in a code span
- "url": a link to the web or to an anchor, which never resolves to a file

Paths are POSIX strings, relative to the store. A pointer can only resolve to a file whose `stem_of` or alias
is among its `stems`, so a page can find the pointers to one file without resolving all the others. A file's
alias is the stem of the `name` in its header, and only a wikilink goes by it.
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

from memd.markdown.header import ANY_TYPE
from memd.markdown.inline import PUNCTUATION, CodeSpans, unescape
from memd.markdown.text import CJK

Kind = Literal["link", "wiki", "name", "stem", "url"]

_MAX_TARGET = 1024
# A character of a bare file name. Combining marks are listed because `\w` does not match them.
_NAME_CHAR = r"[\w./~%+@\u0300-\u036f\u0900-\u0e7f\u3099\u309a-]"
# The next piece of syntax that `scan` acts on. The less obvious groups:
# - wiki: `[[...]]`, unless a `(` follows, which makes it the label of a link.
# - url: the rest of a bare URL, consumed so that no file name is found inside it.
# - name: `notes/a.md`, but not `a.mdx` or `a.md.bak`.
# - stem: `feedback_tests`, but not `user_data/`, `user_*` or `user_data.py`.
# A name or a stem cannot start in the middle of a word, or after the `\` of a Windows path.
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
        |(?P<stem>{ANY_TYPE}[_-][\w-]++(?![/*]|\.\w))
    )""",
    re.X,
)
# The part of a link after its label: `(<a b.md> "title")`, or `(a.md)` with up to two levels of nested
# parentheses. `plain` includes any title.
_DESTINATION = re.compile(
    r"""\([ \t]*+(?:
        <(?P<angled>[^<>]*+)>(?:[ \t]++(?:"[^"]*+"|'[^']*+'))?[ \t]*+
        |(?P<plain>(?:[^()\\]|\\.|\((?:[^()\\]|\\.|\([^()]*+\))*+\))*+)
    )\)""",
    re.X,
)
# The ` "title"` at the end of `a.md "title"`.
_LINK_TITLE = re.compile(r"""[ \t](?:"[^"]*+"|'[^']*+')\Z""")
# A destination that is not a file: `https://x`, `mailto:x`, `//host`, `#anchor`, or nothing at all.
_URL = re.compile(r"(?!file:)[a-z][a-z0-9+-]++:(?://|(?<=mailto:)|(?<=tel:)|(?<=data:))|//|#|\Z", re.I)
_ANCHOR = re.compile(r"[^\s#]*+")
# A code span that is a file name (group 1): `a.md`, `a.md#part` or `a.md:10-20`.
_CODE_NAME = re.compile(r"([^#*<>\[\]|]+\.md)(?:#\S*|:\d[\d-]*)?", re.I)
# A code span that may be a name without `.md`: two or more words joined by `_` or `-`.
_CODE_STEM = re.compile(r"[^\W_]++(?:[_-]++[^\W_]++)++")
# The ASCII end of a name such as `详见a.md`.
# Chinese, Japanese and Korean text may run into a file name without a space.
_AFTER_CJK = re.compile(rf"[{CJK}]([!-.0-~][!-~]*+)\Z")
# A character that has a meaning in a URL or in Markdown, a control character, or an undecodable byte.
_NEEDS_ENCODING = re.compile(r"""[\s%#?()<>\[\]\\`|"'*:&\x00-\x1f\x7f-\x9f\udc80-\udcff]""")
_FOLD = str.maketrans("_ ", "--")


@lru_cache(maxsize=1024)
def stem_of(path: str) -> str:
    """Return a file's stem: its name without `.md`, normalised so that similar spellings are equal.

    Case and Unicode form are folded, and `_` and space become `-`: `notes/My_Note.md` has the stem `my-note`.
    """
    return _fold_case(path.rpartition("/")[2]).removesuffix(".md").translate(_FOLD)


def _fold_case(path: str) -> str:
    if path.isascii():
        return path.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", path).casefold())


def encode_target(path: str) -> str:
    """Percent-encode `path` for use as a link's destination. Letters of any script are left readable."""
    return _NEEDS_ENCODING.sub(
        lambda char: "".join(f"%{byte:02X}" for byte in char[0].encode("utf-8", "surrogateescape")), path
    )


def relative(page_path: str, path: str) -> str:
    """Return `path`, which may lead out of the store, relative to the folder of the page at `page_path`."""
    # Stand-ins for the store's parents, since a `..` above the root would be dropped.
    root = "/?" * path.count("..")
    return posixpath.relpath(f"{root}/{path}", f"{root}/{posixpath.dirname(page_path)}")


def link_to(page_path: str, path: str, label: str, anchor: str) -> str:
    """Return a Markdown link from the page to `path`. `label` must already be escaped."""
    fragment = f"#{encode_target(anchor)}" if anchor else ""
    return f"[{label}]({encode_target(relative(page_path, path))}{fragment})"


class Files(Protocol):
    """The set of files that pointers are resolved against."""

    @property
    def folder_name(self) -> str:
        """The name of the store's folder, or "" if it is not known."""

    def has(self, path: str, /) -> bool: ...

    def named(self, stem: str, /) -> Collection[str]:
        """Return the paths whose `stem_of` is `stem`."""

    def aliased(self, stem: str, /) -> Collection[str]:
        """Return the paths whose alias is `stem`."""

    def alias_of(self, path: str, /) -> str | None: ...


class FileSet:
    """An implementation of `Files` for a fixed list of paths, which have no aliases."""

    def __init__(self, paths: Iterable[str], folder_name: str = "") -> None:
        self.folder_name = folder_name
        self._paths = frozenset(paths)
        self._by_stem: dict[str, list[str]] = {}
        for path in self._paths:
            self._by_stem.setdefault(stem_of(path), []).append(path)

    def has(self, path: str) -> bool:
        return path in self._paths

    def named(self, stem: str) -> Collection[str]:
        return self._by_stem.get(stem, ())

    def aliased(self, stem: str) -> Collection[str]:
        return ()

    def alias_of(self, path: str) -> str | None:
        return None


class Pointer(Struct, frozen=True, gc=False):
    """One reference to a file. All positions are offsets in its line.

    `start` to `end` covers the whole pointer, including its brackets or backticks.
    """

    kind: Kind
    start: int
    end: int
    target_span: tuple[int, int]
    """The path, without its anchor."""
    label_span: tuple[int, int] | None
    """The link's text, or the wikilink's alias."""
    anchor: str
    """The text after `#`, or ""."""
    spellings: tuple[str, ...]
    """The paths that the target may mean, likeliest first: `a%20b.md` is `a b.md`, or else literal."""
    stems: tuple[str, ...]
    """The `stem_of` of each spelling."""

    @property
    def path(self) -> str:
        """The target, decoded and without its anchor, but not resolved."""
        return self.spellings[0]

    @property
    def is_link(self) -> bool:
        """Whether the pointer uses link syntax, as opposed to a bare name or stem."""
        return self.kind in ("link", "wiki", "url")

    def resolve(self, page_path: str, files: Files) -> str | None:
        """Return the path of the file that this pointer means on the page at `page_path`, or None.

        An exact path wins over one that differs in case or Unicode form. Failing both, a wikilink or a stem
        that names no folder means the least nested file with that stem. Last, a wikilink may be an alias.
        """
        if self.kind == "url":
            return None
        # Fast path for the commonest case. The search below would find the same file.
        if "/" not in page_path and self.path.endswith(".md") and files.has(self.path):
            return self.path
        tried = []
        for candidate in self._candidates(posixpath.dirname(page_path), files.folder_name):
            if files.has(candidate):
                return candidate
            tried.append(candidate)
        same_stem = sorted(path for stem in self.stems for path in files.named(stem))
        by_stem = self.kind in ("wiki", "stem")
        for candidate in tried if same_stem else ():
            for path in same_stem:
                if _comparison_key(path, by_stem) == _comparison_key(candidate, by_stem):
                    return path
        if by_stem and same_stem and "/" not in self.path:
            return min(same_stem, key=lambda path: path.count("/"))
        return min(files.aliased(self.stems[0]), default=None) if self.kind == "wiki" else None

    def _candidates(self, folder: str, store_name: str) -> Iterator[str]:
        """Yield the paths to try, in order, each with and without an added `.md`.

        A spelling is taken relative to the page's `folder`, then to the store, and then as whatever follows
        `/memory/` or the store's name in it. That covers `~/project/memory/a.md` and `memory-bank/a.md`.
        """
        for spelling in self.spellings:
            bases = [posixpath.join(folder, spelling), spelling.lstrip("/")]
            for name in filter(None, ("memory", store_name)):
                _, found, tail = f"/{spelling}".rpartition(f"/{name}/")
                bases += [tail] if found else []
            for base in bases:
                path = posixpath.normpath(base)
                if not _leaves_store(path) and not base.endswith("/"):
                    if path[-3:].lower() != ".md":
                        yield path + ".md"
                    yield path

    def local_path(self, page_path: str) -> str | None:
        """Return the path that a relative Markdown link names, whether or not a file or folder is there.

        Return None for other kinds of pointer, and for paths outside the store.
        """
        # Skip home paths, variables, globs, placeholders such as `<name>`, and `C:/` or `file:/` paths.
        if self.kind != "link" or self.path.startswith(("~", "$")) or re.search(r"[*<>{}]|:/", self.path):
            return None
        path = posixpath.normpath(posixpath.join(posixpath.dirname(page_path), self.path))
        return None if _leaves_store(path) else path

    def missing(self, page_path: str, files: Files) -> str | None:
        """Return the path of the `.md` file that this link names, if it does not exist, and else None.

        The file's folder may be missing too.
        """
        path = self.local_path(page_path)
        if path is None or path[-3:].lower() != ".md" or self.resolve(page_path, files) is not None:
            return None
        return path


def _leaves_store(path: str) -> bool:
    return path in (".", "..") or path.startswith(("/", "../"))


def _comparison_key(path: str, by_stem: bool) -> str:
    """Fold the case and Unicode form of `path` and, with `by_stem`, also `_`, `-` and space."""
    return _fold_case(path).translate(_FOLD) if by_stem else _fold_case(path)


class Scan(Struct, frozen=True):
    """What `scan` found in one line. All positions are offsets in that line."""

    pointers: list[Pointer]
    pipes: list[int]
    """Each `|` that could separate table cells."""
    comments: list[tuple[int, int]]
    """The span of each complete `<!-- ... -->`."""
    open_comment: int | None
    """The start of a comment that this line does not close."""


def scan(line: str, start: int = 0) -> Scan:
    """Find the pointers, pipes and comments in one line, from offset `start` on, in linear time."""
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
                # Pointers and pipes inside the label of a link or an image are only text.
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
    """Build a `Pointer` and its stems. Return None if the target is empty or too long."""
    if not spellings[0] or len(spellings[0]) > _MAX_TARGET:
        return None
    unique = tuple(dict.fromkeys(spellings))
    stems = tuple(dict.fromkeys(stem_of(posixpath.normpath(spelling)) for spelling in unique))
    return Pointer(kind, start, end, target, label, anchor, unique, stems)


def _link(line: str, start: int, close: int, destination: re.Match[str]) -> Pointer | None:
    """Parse the `[label](destination)` whose `[` is at `start` and whose `]` is at `close`."""
    group = "plain" if destination["angled"] is None else "angled"
    raw, at = destination[group].rstrip(), destination.start(group)
    if group == "plain" and (title := _LINK_TITLE.search(raw)):
        raw = raw[: title.start()].rstrip()
    label, end = (start + 1, close), destination.end()
    if _URL.match(raw):
        return Pointer("url", start, end, (at, at + len(raw)), label, "", (raw,), ())
    # In `C#.md` the `#` is part of the name, and starts no anchor.
    whole = raw[-3:].lower() == ".md" and ".md#" not in raw.lower()
    target, _, anchor = (raw, "", "") if whole else raw.partition("#")
    path = unescape(target)
    decoded = unquote(path.replace("\\", "/"), errors="surrogateescape")
    return _pointer("link", start, end, (at, at + len(target)), label, anchor, decoded, path)


def _wikilink(line: str, start: int, end: int) -> Pointer | None:
    """Parse `[[target#anchor|alias]]`. In a table, the bar has a backslash before it."""
    inner, bar, alias = line[start + 2 : end - 2].partition("|")
    target, _, anchor = inner.removesuffix("\\").partition("#")
    label = (end - 2 - len(alias), end - 2) if bar else None
    return _pointer("wiki", start, end, (start + 2, start + 2 + len(target)), label, anchor, target.strip())


def _bare_name(line: str, start: int, stop: int) -> Pointer | None:
    """Parse a file name in running text, with any `#anchor` after it."""
    name, end, anchor = line[start:stop], stop, ""
    if line.startswith("#", stop) and (found := _ANCHOR.match(line, stop + 1, stop + 200)):
        anchor = re.split(r"[^\w-]", found[0], maxsplit=1)[0]
        end += len(anchor) + 1
    spellings = [unquote(name, errors="surrogateescape"), name]
    if not name.isascii() and (tail := _AFTER_CJK.search(name[-_MAX_TARGET:])):
        spellings.append(tail[1])
    return _name_pointer(start, end, (start, stop), anchor, *spellings)


def _name_pointer(
    start: int, end: int, target: tuple[int, int], anchor: str, *spellings: str
) -> Pointer | None:
    """Build a file name's pointer. Agents write `@a.md` for `a.md`, but a name may start with `@` too."""
    if spellings[0].startswith("@"):
        target, spellings = (target[0] + 1, target[1]), (spellings[0][1:], *spellings)
    return _pointer("name", start, end, target, None, anchor, *spellings)


def _in_code(line: str, start: int, width: int, end: int) -> Pointer | None:
    """Parse a code span that holds only a file name or a stem. `width` is the number of backticks."""
    code = line[start + width : end - width]
    at = start + width + len(code) - len(code.lstrip())
    code = code.strip()
    if len(code) > _MAX_TARGET:
        return None
    if name := _CODE_NAME.fullmatch(code):
        if "://" in code:
            return None
        path = name[1].replace("\\", "/")
        return _name_pointer(start, end, (at, at + len(path)), code.partition("#")[2], path)
    if _CODE_STEM.fullmatch(code):
        return _pointer("stem", start, end, (at, at + len(code)), None, "", code)
    return None
