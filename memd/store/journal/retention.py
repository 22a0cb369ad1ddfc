"""Taking versions out of the journal: the oldest by pruning, and one record's by `purge`."""

import sqlite3
from collections.abc import Iterator

from memd import limits, results
from memd.errors import NotFound
from memd.markdown import entries
from memd.markdown.page import Page
from memd.markdown.pointers import FileSet
from memd.markdown.text import decode
from memd.store.journal import delta, versions
from memd.store.journal.database import to_json
from memd.store.model.document import digest
from memd.store.store import Store
from memd.store.writer import backups

_STORE_VERSION = "UPDATE versions SET depth = ?, head = ?, tail = ?, middle = ? WHERE id = ? AND seq = ?"
_SLACK = 1.125
"""So that a journal at its limit is not pruned after every commit."""
_RETRY_SECONDS = 30.0
"""A commit's key goes with it, and a client may still be retrying one that is this young."""


def keep_within_size(store: Store, left: int) -> int:
    """Prune now if the journal has outgrown its limit, which a busy one does long before the hourly job.

    Gives the size that pruning left, to pass as `left` next time: each file's last versions may not fit.
    """
    used = _used_bytes(store)
    if used <= _SLACK * max(left, store.settings.history.max_mb * 2**20):
        return min(left, used)
    prune(store, spare=_last_before(store, _RETRY_SECONDS))
    return _used_bytes(store)


def _last_before(store: Store, seconds: float) -> int:
    cutoff = int((store.clock.now() - seconds) * 1e6)
    return int(store.journal.query("SELECT coalesce(max(seq), 0) FROM commits WHERE time < ?", cutoff)[0][0])


def prune(store: Store, *, spare: int | None = None) -> int:
    """Drop what is older than the settings keep, then more while the journal is too large, up to `spare`."""
    journal, settings = store.journal, store.settings.history
    last = store.seq if spare is None else spare
    done = journal.notes("store").get("horizon", 0)
    horizon = max(_last_before(store, settings.keep), done)
    pruned = _prune_to(store, horizon) if horizon > done else 0
    step = max(1, (store.seq - horizon) // 8)
    while horizon < last and _used_bytes(store) > settings.max_mb * 2**20:
        horizon = min(last, horizon + step)
        pruned += _prune_to(store, horizon)
    if pruned:
        journal.erase_freed_space()
    return pruned


def _used_bytes(store: Store) -> int:
    used = """SELECT (page_count - freelist_count) * page_size
              FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(store.journal.query(used)[0][0])


def _prune_to(store: Store, horizon: int) -> int:
    """Keep each file's version at `horizon`, all later ones, and its last few however old."""
    pruned = 0
    crowded = store.journal.query(
        "SELECT id FROM versions GROUP BY id HAVING count(*) > ?", limits.KEPT_VERSIONS
    )
    with store.journal.transaction() as db:
        for (id,) in crowded:
            nth = "SELECT seq FROM versions WHERE id = ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
            (last_few,) = db.execute(nth, (id, limits.KEPT_VERSIONS - 1)).fetchone()
            at_horizon = "SELECT coalesce(max(seq), 0) FROM versions WHERE id = ? AND seq <= ?"
            (current,) = db.execute(at_horizon, (id, horizon)).fetchone()
            pruned += _drop_before(store, db, id, min(last_few, current))
        if pruned:
            db.execute(
                "DELETE FROM commits WHERE seq < ? AND seq NOT IN (SELECT seq FROM versions)", (horizon,)
            )
            db.execute("REPLACE INTO notes VALUES ('store', 'horizon', ?)", (to_json(horizon),))
    return pruned


def _drop_before(store: Store, db: sqlite3.Connection, id: str, seq: int) -> int:
    """The version at `seq` becomes the first, and so has to be stored whole."""
    if not db.execute("SELECT 1 FROM versions WHERE id = ? AND seq < ?", (id, seq)).fetchone():
        return 0
    data = versions.recorded_bytes(store.journal, id, seq) or b""
    db.execute(_STORE_VERSION, (*delta.whole(data), id, seq))
    db.execute("UPDATE versions SET cut = 1 WHERE id = ? AND seq = ?", (id, seq))
    return db.execute("DELETE FROM versions WHERE id = ? AND seq < ?", (id, seq)).rowcount


def purge(store: Store, id: str) -> results.Purged:
    journal = store.journal
    rows = journal.query("SELECT seq, path FROM versions WHERE id = ? ORDER BY seq", id)
    if not rows:
        raise NotFound(f"history has no record {id[:200]!r}", "`memctl history` shows the ids.")
    # A displaced file holds a past version too.
    if store.unsettled:
        store.record()
    backups.reap(store)
    rows = journal.query("SELECT seq, path FROM versions WHERE id = ? ORDER BY seq", id)

    doc = store.catalog.doc(id)
    with journal.transaction() as db:
        erased = _drop_before(store, db, id, rows[-1][0])
        if not (doc and doc.page):
            for page_id in versions.Archive(journal).page_ids:
                _scrub_page(db, page_id, {path for _, path in rows}, store.catalog.title_and_hook(doc))
        # A reason may quote the text, and a fingerprint lets a guess at it be checked.
        forget = "UPDATE commits SET reason = '', key = NULL, fingerprint = NULL, result = NULL"
        db.execute(f"{forget} WHERE seq > 1 AND instr(ids, ?)", (to_json(id),))
        db.executemany(
            "DELETE FROM notes WHERE kind = 'clobbered' AND key = ?", {(path,) for _, path in rows}
        )

    store.drop_derived()
    warnings = []
    if not journal.erase_freed_space():
        warnings.append(
            "another program has the journal open, so its log may still hold the text: purge again"
        )
    if any(swap.id == id for swap, _ in store.displaced):
        warnings.append("a hidden copy of an earlier version stays in the store until its writer closes it")
    if journal.notes("sync"):
        warnings.append("what was pushed stays in the remote's history, and the next sync fetches that again")
    if doc:
        warnings.append(f"{doc.path} is unchanged, and its current text stays in the journal")
    return {"id": id, "versions": erased, "warnings": warnings}


def _versions(db: sqlite3.Connection, id: str) -> Iterator[tuple[int, str, bytes | None]]:
    data = bytearray()
    columns = "seq, path, hash, depth, head, tail, middle"
    for seq, path, hash, *stored in db.execute(
        f"SELECT {columns} FROM versions WHERE id = ? ORDER BY seq", (id,)
    ).fetchall():
        delta.apply(data, delta.Delta(*stored))
        yield seq, path, bytes(data) if hash else None


def _scrub_page(db: sqlite3.Connection, id: str, paths: set[str], current: tuple[str, str] | None) -> None:
    """Take the record's entries out of a page's past versions, but for those that read as it does now."""
    files = FileSet(paths)
    (last,) = db.execute("SELECT max(seq) FROM versions WHERE id = ?", (id,)).fetchone()
    base, depth, rewriting = b"", 0, False
    for seq, path, data in _versions(db, id):
        scrubbed = (
            data if data is None or seq == last else _without_entries(path, data, paths, files, current)
        )
        if scrubbed is not None and (rewriting or scrubbed != data):
            stored = delta.encode(scrubbed, base, depth) if rewriting and base else delta.whole(scrubbed)
            db.execute(_STORE_VERSION, (*stored, id, seq))
            db.execute("UPDATE versions SET hash = ? WHERE id = ? AND seq = ?", (digest(scrubbed), id, seq))
            depth, rewriting = stored.depth, True
        base = scrubbed or b""


def _without_entries(
    page_path: str, data: bytes, paths: set[str], files: FileSet, current: tuple[str, str] | None
) -> bytes:
    text = decode(data)
    page = Page.parse(page_path, text.text, text.eol)
    for path in paths:
        while entry := next((e for e in page.entries_for(path, files) if (e.title, e.hook) != current), None):
            page = entries.drop_entry(page, entry)
    return text.encode(page.text)
