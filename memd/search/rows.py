"""Converts a record to rows of the search index, and writes them."""

import math
import re
import sqlite3
from typing import NamedTuple

from msgspec import json

from memd.markdown import words
from memd.markdown.pointers import Pointer
from memd.markdown.text import printable
from memd.search import chunks, inflections, links
from memd.search.database import PART_BITS
from memd.store.model import validity
from memd.store.model.document import Doc, digest

_HEAD_CHARS = 1000
_ENTRY_CHARS = 30_000
_JOINER = re.compile(r"(?<=[^\W_])[_-](?=[^\W_])")

TitleAndHook = tuple[str, str] | None


class Rows(NamedTuple):
    doc: Doc
    state: str
    retired: bool
    texts: list[tuple[str, str, str, str]]
    """Title, hook, keywords and body of each part."""
    written: list[str]
    """The text of each part, as a model and a person read it."""
    links: list[Pointer]


def fingerprint(doc: Doc, title_and_hook: TitleAndHook, retired: bool) -> str:
    """Return a hash that changes whenever the record must be indexed again."""
    return digest(ascii((doc.hash, doc.path, doc.touched, title_and_hook, retired)).encode())


def head_of(doc: Doc, title_and_hook: TitleAndHook) -> tuple[str, str, str]:
    """Return the record's head: its title, hook and keywords.

    The header's name and description are left out if they mostly repeat other text, as they often do.
    """
    title, hook = title_and_hook or (doc.header.get("title") or "", doc.header.get("hook") or "")
    get = doc.header.get
    name = words.short(get("name") or doc.id, _HEAD_CHARS)
    return (
        _join_distinct(title, name if " " in name else _JOINER.sub(" ", name)),
        _join_distinct(get("description"), hook),
        _join_distinct(get("keywords"), get("subject")),
    )


def _join_distinct(*texts: str | None) -> str:
    """Return the texts joined together, without any that mostly repeats the words of the earlier ones."""
    kept: list[str] = []
    seen: set[str] = set()
    for text in (words.short(text, _HEAD_CHARS) for text in texts if text):
        own = set(words.terms(text))
        if 3 * len(own - seen) > len(own):
            kept.append(text)
        seen |= own
    return ". ".join(kept)


def describe(doc: Doc, title_and_hook: TitleAndHook, data: bytes, *, retired: bool = False) -> Rows:
    """Return the rows for a record, a guide or a plain file whose content is `data`."""
    lines = [] if doc.role == "plain" and doc.problem else chunks.body_lines(data, doc.header.end)
    if doc.role != "record":
        return describe_text(doc, fingerprint(doc, title_and_hook, retired), lines)
    body = [chunk.text for chunk in chunks.split(lines)]
    head = head_of(doc, title_and_hook)
    # Words that the head leaves out as near repeats must still be found.
    get = doc.header.get
    stated = (*(title_and_hook or ()), printable(doc.id), get("name"), get("subject"))
    all_stated = " ".join(words.short(text, _ENTRY_CHARS) for text in stated if text)
    rest = words.content_words(" ".join([all_stated, *words.camel_case_parts(all_stated).values()]))
    title, hook, keywords = map(words.searchable, head)
    known = set(words.content_words(f"{title} {hook} {keywords}"))
    hook = " ".join([hook, *(word for word in rest if word not in known)])
    return Rows(
        doc,
        fingerprint(doc, title_and_hook, retired),
        retired,
        [(title, hook, keywords, ""), *(("", "", "", words.searchable(text)) for text in body)],
        [". ".join(filter(None, head)), *body],
        [] if retired else links.outgoing(doc, lines),
    )


def describe_text(doc: Doc, state: str, lines: list[str]) -> Rows:
    """Return the rows for a file that is no record, and of which only these lines are searched."""
    written = ["", *(chunk.text for chunk in chunks.split(lines))]
    return Rows(doc, state, False, [("", "", "", words.searchable(text)) for text in written], written, [])


def put(db: sqlite3.Connection, rows: Rows) -> None:
    """Insert or replace a record's rows. A part whose text is unchanged keeps its vector."""
    doc = rows.doc
    # Only the dates are indexed. Whether a record is superseded depends on other files, so a query checks it.
    ends = validity.ends(doc)
    values = (
        *(rows.state, links.name_of(doc), (doc.type or "").casefold(), doc.touched),
        validity.header_date(doc, "valid_from"),
        ends,
        -math.inf if rows.retired else ends,
        rows.retired,
        doc.role,
    )
    vectors: dict[str, bytes] = {}
    if n := _number(db, doc.id):
        vectors = dict(db.execute("SELECT digest, data FROM vectors WHERE n = ?", (n,)))
        _delete(db, n)
    n = db.execute(
        "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (n, doc.id, *values)
    ).lastrowid
    assert n
    db.executemany(
        "INSERT INTO texts (rowid, title, hook, keywords, body, written) VALUES (?, ?, ?, ?, ?, ?)",
        [(n << PART_BITS | part, *columns, rows.written[part]) for part, columns in enumerate(rows.texts)],
    )
    inflections.add(db, rows.written)
    db.execute("UPDATE meta SET texts = texts + ?", (len(rows.texts),))
    db.executemany(
        "INSERT INTO links VALUES (?, ?, ?)",
        [(n, stem, json.encode(link)) for link in rows.links for stem in link.stems],
    )
    for part, text in enumerate(rows.written):
        key = digest(text.encode())
        if key in vectors:
            db.execute("INSERT INTO vectors VALUES (?, ?, ?, ?)", (n, part, key, vectors[key]))
        elif text:
            db.execute("INSERT INTO pending VALUES (?, ?, ?, ?)", (n, part, key, text))
            db.execute("REPLACE INTO waiting VALUES (?)", (n,))


def remove(db: sqlite3.Connection, id: str) -> None:
    if n := _number(db, id):
        _delete(db, n)


def _number(db: sqlite3.Connection, id: str) -> int | None:
    row = db.execute("SELECT n FROM records WHERE id = ?", (id,)).fetchone()
    return int(row[0]) if row else None


def _delete(db: sqlite3.Connection, n: int) -> None:
    span = (n << PART_BITS, (n + 1) << PART_BITS)
    count = db.execute("DELETE FROM texts WHERE rowid >= ? AND rowid < ?", span).rowcount
    db.execute("UPDATE meta SET texts = texts - ?", (count,))
    for table in ("records", "links", "pending", "waiting"):
        db.execute(f"DELETE FROM {table} WHERE n = ?", (n,))
    if db.execute("DELETE FROM vectors WHERE n = ?", (n,)).rowcount:
        db.execute("REPLACE INTO moved (n) VALUES (?)", (n,))
