import contextlib
import sqlite3

import pytest

from memd.errors import Unavailable
from memd.search import database, index
from memd.search.database import Database
from tests.sandbox import wait_for
from tests.search.searcher import Searcher


def test_an_open_that_was_refused_is_made_again_from_the_start(tmp_path):
    with contextlib.closing(Database(str(tmp_path))) as db:
        with contextlib.closing(sqlite3.connect(db.path, isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                db.open()
        assert db.open()
        assert db.meta("seq") == (0,)


def test_an_sqlite_without_fts5_is_named_as_the_cause(rig, monkeypatch):
    # SQLite reports a module by the name that it was asked for.
    monkeypatch.setattr(database, "_SCHEMA", database._SCHEMA.replace("USING fts5", "USING fts5_missing"))
    with Searcher(rig) as searcher, pytest.raises(Unavailable, match="FTS5 module"):
        searcher.search("anything")


def test_a_search_leaves_the_records_of_a_large_repair_to_the_background(make_rig, monkeypatch):
    monkeypatch.setattr(index, "_LARGE_REPAIR", 2)
    rig = make_rig({f"n{n}.md": "walrus\n" for n in range(3)})
    with Searcher(rig) as searcher:
        searcher.ids("walrus")
        rig.repair("migrate")
        rig.edit("n0", append="narwhal")
        searched = rig.store.attached(index.Index)
        assert searched.catch_up() and len(searched.postponed) == 3
        assert searcher.ids("narwhal") == ["n0"] and len(searcher.ids("walrus")) == 3
        wait_for(lambda: searched.db.meta("seq") == (rig.store.seq,))
