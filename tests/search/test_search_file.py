import contextlib
import sqlite3

import pytest

from memd.search.database import Database


def test_an_open_that_was_refused_is_made_again_from_the_start(tmp_path):
    with contextlib.closing(Database(str(tmp_path))) as db:
        with contextlib.closing(sqlite3.connect(db.path, isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                db.open()
        assert db.open()
        assert db.meta("seq") == (0,)
