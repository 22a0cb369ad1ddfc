"""Finding a phrase in Markdown, whatever its case, spacing or emphasis, and replacing it."""

import re
import unicodedata
from collections.abc import Iterator

from memd.markdown import inline, record
from memd.markdown.header import read_header
from memd.markdown.line import parse_line

_MARKUP = "*_`"
_NAMING_KEY = re.compile(r"[ \t]*(?:id|name|type|supersedes|superseded_by):")


class Phrase:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        forms = dict.fromkeys(unicodedata.normalize(form, self.text) for form in ("NFC", "NFD"))
        # "npm test" is not in "pnpm test", nor "port 80" in "port 8080".
        start = "(?<![A-Za-z0-9])" if re.match(r"[A-Za-z0-9]", self.text) else ""
        end = r"(?![A-Za-z0-9]|(?<=\d)\.\d)" if re.search(r"[A-Za-z0-9]\Z", self.text) else ""
        self._pattern = re.compile(f"{start}(?:{'|'.join(map(_words_pattern, forms))}){end}", re.IGNORECASE)

    def is_in(self, text: str) -> bool:
        return bool(self.text and self._pattern.search(text))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        return (found.span() for found in self._pattern.finditer(text) if self.text)

    def claims(self, text: str, *corrections: "Phrase") -> Iterator[tuple[int, int]]:
        """Like `spans`, without those that are part of a name, or of one of the `corrections`."""
        spans = list(self.spans(text))
        corrected = [
            span for other in corrections if spans and self.is_in(other.text) for span in other.spans(text)
        ]
        for start, end in spans:
            offset = text.rfind("\n", 0, start) + 1
            line = text[offset : text.find("\n", start) + 1 or None]
            targets = [
                (offset + p.target_span[0], offset + p.target_span[1]) for p in parse_line(line).pointers
            ]
            is_name = _NAMING_KEY.match(line) and start < read_header(text).end
            is_name = is_name or _is_part_of_a_name(text[offset:start], text[end : end + 2])
            if not is_name and not any(
                first <= start and end <= last for first, last in (*corrected, *targets)
            ):
                yield start, end

    def replaced(self, text: str, new: str, eol: str, *corrections: "Phrase") -> str:
        """Return a file's text with `new` in place of each claim. Its header stays valid YAML."""
        header, kept = read_header(text), (Phrase(new), *corrections)
        body = self._replaced(text[header.end :], new, kept)
        values = {
            key: changed
            for key, value in header.values.items()
            if isinstance(value, str) and not _NAMING_KEY.match(f"{key}:")
            if (changed := self._replaced(value, new, kept)) != value
        }
        text = text[: header.end] + body
        return record.set_keys(text, values, eol) if values and not header.problem else text

    def _replaced(self, text: str, new: str, kept: "tuple[Phrase, ...]") -> str:
        for start, end in reversed(list(self.claims(text, *kept))):
            before, old, after = text[:start], text[start:end], text[end:]
            # A mark that opens or closes inside the phrase has its partner outside.
            for mark in re.findall(f"[{_MARKUP}]+", old) if not set(_MARKUP) & set(self.text) else ():
                if after.startswith(mark):
                    after = after.removeprefix(mark)
                elif before.endswith(mark):
                    before = before.removesuffix(mark)
                elif old.count(mark) % 2:
                    after = mark + after
            is_label = re.match(r"[^\[\]\n]*\]\(", after)
            text = before + (inline.escape(new, also="[]") if is_label else new) + after
        return text


def _is_part_of_a_name(before: str, after: str) -> bool:
    """Return whether what stands between these is in an identifier, a file's name or a URL."""
    word = before.rpartition(" ")[2][-2000:]
    return "://" in word or bool(
        re.fullmatch(r"[A-Za-z0-9][-_.]", word[-2:]) or re.fullmatch(r"[-_.][A-Za-z0-9]", after)
    )


def _words_pattern(text: str) -> str:
    """Any punctuation may be escaped, and the words may be on two lines, though in one paragraph."""
    words = (
        "".join(char if char.isalnum() else rf"\\?{re.escape(char)}" for char in word)
        for word in text.split()
    )
    return rf"[{_MARKUP}]*+(?:[^\S\n]*+\n(?:[^\S\n]|>)*+|[^\S\n]++)[{_MARKUP}]*?".join(words)


def line_at(text: str, span: tuple[int, int]) -> tuple[int, str]:
    """Return the number, from 0, of the line on which a span starts, and the lines that it covers."""
    start, end = text.rfind("\n", 0, span[0]) + 1, text.find("\n", span[1] - 1)
    return text.count("\n", 0, start), text[start : None if end < 0 else end].rstrip("\r")
