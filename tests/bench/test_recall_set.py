"""The benchmark's labelled set is what it claims to be, and its arithmetic is right."""

import re
import sqlite3
from contextlib import closing

import pytest

from bench.measure import BenchError
from bench.recall import labelled, trial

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


def test_recall_is_the_share_of_wanted_records_in_the_first_five():
    assert trial.recall(list("abcdef"), frozenset("aefz")) == 0.5


def test_the_leads_error_is_that_of_the_paired_differences():
    outcome = trial.summarise(9, [1, 0, 0, 1], [1, 1, 0, 1])
    assert outcome.keyword == pytest.approx((0.5, 0.288675))
    assert outcome.hybrid == outcome.lead._replace(value=0.75) == (0.75, 0.25)
    assert outcome.lead.value == 0.25


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_queries_are_read_as_people_save_them(tmp_path, encoding):
    (tmp_path / "q").write_bytes('\r\n{"query": "café", "ids": ["a"]}\r\n'.encode(encoding))
    assert labelled.queries(tmp_path / "q") == [("café", {"a"})]


@pytest.mark.parametrize("line", ["{", "[]", '{"query": "q", "ids": "a"}', '{"query": "q", "ids": []}'])
def test_a_bad_query_is_named_by_its_line(tmp_path, line):
    (tmp_path / "q").write_text(f"\n{line}")
    with pytest.raises(BenchError, match="line 2"):
        labelled.queries(tmp_path / "q")
