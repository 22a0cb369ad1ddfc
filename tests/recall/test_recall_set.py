"""The benchmark's labelled set is what it claims to be, and its arithmetic is right."""

import re
import sqlite3
from contextlib import closing

from bench.recall import labelled

FUNCTION_WORDS = {
    "a",
    "and",
    "are",
    "at",
    "before",
    "by",
    "for",
    "from",
    "in",
    "is",
    "no",
    "off",
    "on",
    "the",
    "to",
    "with",
}


def test_the_set_is_large_enough_and_each_label_exists():
    notes, queries = labelled.notes(), labelled.queries()
    ids = {note.id for note in notes}
    assert len(ids) == len(notes) >= 110
    assert len({query.text for query in queries}) == len(queries) >= 60
    assert {id for query in queries for id in query.ids} <= ids
    assert {note.type for note in notes} == {"feedback", "project", "reference", "user"}
    assert [note.id for note in notes if len(note.body.split()) < 40] == []


def test_no_query_has_a_word_of_its_targets_title_or_id_in_any_form():
    shared = []
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create virtual table titles using fts5(id, title, tokenize=porter)")
        db.executemany("insert into titles values (?, ?)", [(n.id, n.title) for n in labelled.notes()])
        for query in labelled.queries():
            for word in set(re.findall(r"[^\W_]+", query.text.lower())) - FUNCTION_WORDS:
                found = db.execute("select id from titles where titles match ?", [f'"{word}"'])
                shared += [(id, word) for (id,) in found if id in query.ids]
    assert shared == []
