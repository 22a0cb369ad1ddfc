"""Copying the history of some files from another store's journal. Only the writer thread may call this.

The copies are commits with the source "merge", which keep their time, actor and reason. A last commit puts
each file back as this store has it, so the store's latest state does not change, and no file is written.
"""

import itertools
from collections.abc import Mapping

from memd.store.journal import delta, versions
from memd.store.journal.database import Journal, to_json

_ROWS = """SELECT seq, time, actor, reason, id, hash, touched, depth, head, tail, middle
           FROM versions JOIN commits USING (seq) WHERE seq > ? AND seq <= ? AND ids != '[]' ORDER BY seq"""
_ADD_COMMIT = "INSERT INTO commits VALUES (?, ?, ?, ?, 'merge', ?, NULL, NULL, NULL)"
_ADD_VERSION = "INSERT INTO versions VALUES (?, ?, ?, ?, ?, 0, ?, ?, ?, ?)"
_COMMITS_PER_QUERY = 500


def copy_history(
    journal: Journal,
    source: Journal,
    source_seq: int,
    names: Mapping[str, tuple[str, str]],
    now: int,
    reason: str,
) -> int:
    """Copy the versions that `journal` does not have yet, in one transaction. Returns its last commit.

    `names` has the id and path here of each file to copy, by its id in `source`. `now` is in microseconds.
    """
    start, _ = journal.last_commit()
    copied = set(
        journal.query("SELECT id, time FROM versions JOIN commits USING (seq) WHERE source = 'merge'")
    )
    chunks = (
        source.query(_ROWS, at, min(at + _COMMITS_PER_QUERY, source_seq))
        for at in range(0, source_seq, _COMMITS_PER_QUERY)
    )
    rows = (
        row
        for chunk in chunks
        for row in chunk
        if row[4] in names and (names[row[4]][0], row[1]) not in copied
    )
    seq, begun = start, dict[str, str]()
    with journal.transaction() as db:
        for (old_seq, *who), group in itertools.groupby(rows, lambda row: row[:4]):
            seq, ids = seq + 1, []
            for *_, old_id, hash, touched, depth, head, tail, middle in group:
                (id, path), stored = names[old_id], delta.Delta(depth, head, tail, middle)
                if id not in begun:  # The version that the delta needs is not here.
                    stored = delta.whole(versions.recorded_bytes(source, old_id, old_seq) or b"")
                db.execute(_ADD_VERSION, (id, seq, path, hash, touched, *stored))
                begun[id] = path
                ids.append(id)
            db.execute(_ADD_COMMIT, (seq, *who, to_json(ids)))
        if begun:
            seq += 1
            db.execute(_ADD_COMMIT, (seq, now, "memd", reason, "[]"))
        for id, path in begun.items():
            last = journal.query("SELECT id, max(seq), path, hash, touched FROM versions WHERE id = ?", id)[0]
            own = versions.Row(*last) if last[3] else versions.Row(id, 0, path, None, now / 1e6)
            data = versions.bytes_of(journal, own) if own.hash else b""
            db.execute(_ADD_VERSION, (id, seq, own.path, own.hash, own.touched, *delta.whole(data)))
    return seq
