"""Cuts the words that match a query out of a hit's text."""

import re
from collections.abc import Iterable, Sequence

from memd.markdown import words
from memd.search import keywords
from memd.search.passages import HEAD, Located

_CHARS = 200
_KEPT_CHARS = 70
"""A reply that is short of room cuts a snippet to about this length, so the matches must come early."""
_LEAD_CHARS = 20
_MARKED = re.compile("\x01(.*?)\x02")
_HIGHLIGHTS = " || ' ' || ".join(f"highlight(texts, {column}, char(1), char(2))" for column in range(4))


def snippet(located: Located, terms: Sequence[keywords.Term]) -> str:
    """Return the matching words of the best chunk, or those of the record's head if it has more."""
    if located.candidate.is_substitute:
        return ""  # The words that matched are those of a record that this one overrules.
    chunk = located.part
    in_chunk, in_head = _matches(located, chunk, terms), _matches(located, HEAD, terms)
    if (text := located.text(chunk)) and _weight(in_chunk) >= _weight(in_head):
        return _around(text, in_chunk)
    return _around(located.text(HEAD), in_head)


def _matches(located: Located, part: int, terms: Sequence[keywords.Term]) -> set[str]:
    """Return a part's words that match the query. FTS5 finds them, since only it knows their stems."""
    query = " OR ".join(term.query for term in keywords.scored(terms))
    sql = f"SELECT {_HIGHLIGHTS} FROM texts WHERE texts MATCH ? AND rowid = ?"
    found = located.search_index.db.query(sql, query, located.row(part)) if query else []
    return {word for (text,) in found for marked in _MARKED.findall(text) for word in marked.split()}


def _weight(matches: Iterable[str]) -> int:
    """Return the total length of these words, since a longer word is usually a rarer one."""
    return sum(map(len, {word.casefold() for word in matches}))


def _around(text: str, matches: set[str]) -> str:
    """Return the text from just before the place where the matches are densest."""
    pattern = "|".join(map(_pattern, sorted(matches, key=len, reverse=True)))
    found = {each.start(): each[0] for each in re.finditer(pattern, text)} if matches else {}

    def weight_from(start: int) -> int:
        return _weight(word for at, word in found.items() if start <= at < start + _KEPT_CHARS - _LEAD_CHARS)

    first = max(found, key=weight_from, default=0)
    start = min(first - _LEAD_CHARS, len(text) - _KEPT_CHARS)
    if start <= 0:
        return words.short(text, _CHARS)
    word_start = text.find(" ", start - 1, first) + 1
    return words.short(f"…{text[word_start or start :]}", _CHARS)


def _pattern(word: str) -> str:
    """Return a pattern for the word, alone or as a part of a camel-case name."""
    return "(?<![A-Za-z])" * word[0].islower() + re.escape(word) + "(?![a-z])"
