"""Deleting versions from the journal: the oldest by pruning, and one record's by `purge`.

Only the writer thread may call these.
"""

import sqlite3
from collections.abc import Collection, Iterator

from memd import limits
from memd.config.settings import HistorySettings
from memd.markdown import entries
from memd.markdown.page import Entry, Page
from memd.markdown.pointers import FileSet
from memd.markdown.text import decode
from memd.store.journal import delta, metadata, origins, versions
from memd.store.journal.database import Journal, to_json
from memd.store.journal.history import first_since
from memd.store.model.catalog import Catalog
from memd.store.model.document import describe, digest

_STORE_VERSION = "UPDATE versions SET depth = ?, head = ?, tail = ?, middle = ? WHERE id = ? AND seq = ?"
_AGES_KEPT = 100
_SLACK = 1.125
"""How far a journal may exceed its size limit, so that it is not pruned after every commit."""
_RETRY_SECONDS = 30.0
"""A commit this young is not pruned for size: its idempotency key would go too, and a retry may be coming."""


def keep_within_size(journal: Journal, settings: HistorySettings, seq: int, now: float, floor: int) -> int:
    """Prune if the journal has outgrown its size limit, which a busy one does long before the hourly job.

    Returns the size in bytes to pass as `floor` next time. Each file's last versions are never pruned, and
    if they alone exceed the limit, pruning again is useless until the journal has grown past that size.
    """
    used = _used_bytes(journal)
    if used <= _SLACK * max(floor, settings.max_mb * 2**20):
        return min(floor, used)
    _prune_for_size(journal, settings, seq, _last_older_than(journal, _RETRY_SECONDS, now))
    return _used_bytes(journal)


def add_age(journal: Journal, seq: int, seconds: float, keep: float) -> int:
    """Note that memd has seen this much time pass. Return the last commit that it has seen grow `keep` old.

    The date is no evidence of age: a machine may start with its clock a year ahead.
    """
    ages = [(commit, age + seconds) for commit, age in journal.metadata(metadata.STORE).get("ages", [])]
    if not ages or (ages[-1][0] < seq and ages[-1][1] >= keep / _AGES_KEPT):
        ages.append((seq, 0.0))
    old = max((commit for commit, age in ages if age >= keep), default=0)
    journal.save_metadata(metadata.STORE, {"ages": [pair for pair in ages if pair[0] >= old]})
    return old


def prune(journal: Journal, settings: HistorySettings, seq: int, now: float, seen_old: int) -> int:
    """Drop the versions that are too old, then more while the journal is too large. Returns how many.

    `seq` is the latest commit, and `seen_old` the last that is known to be old whatever the date.
    """
    too_old = min(seen_old, _last_older_than(journal, settings.keep, now))
    return _prune_for_size(journal, settings, seq, seq, at_least=too_old)


def _prune_for_size(
    journal: Journal, settings: HistorySettings, seq: int, last: int, at_least: int = 0
) -> int:
    """Prune up to commit `at_least`, and on towards commit `last` while the journal is too large."""
    old_horizon = journal.metadata(metadata.STORE).get("horizon", 0)
    horizon = max(at_least, old_horizon)
    pruned = _prune_to(journal, horizon) if horizon > old_horizon else 0
    step = max(1, (seq - horizon) // 8)
    while horizon < last and _used_bytes(journal) > settings.max_mb * 2**20:
        horizon = min(last, horizon + step)
        pruned += _prune_to(journal, horizon)
    if pruned:
        journal.erase_freed_space()
    return pruned


def _last_older_than(journal: Journal, seconds: float, now: float) -> int:
    """Return the last commit of that age that follows no younger one, which shows that its date is wrong."""
    young = first_since(journal, now - seconds, now) or 2**62
    last = "SELECT coalesce(max(seq), 0) FROM commits WHERE time < ? AND seq < ?"
    return int(journal.query(last, int((now - seconds) * 1e6), young)[0][0])


def _used_bytes(journal: Journal) -> int:
    used = """SELECT (page_count - freelist_count) * page_size
              FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(journal.query(used)[0][0])


def _prune_to(journal: Journal, horizon: int) -> int:
    """Keep each file's version at `horizon`, all later ones, and its last few however old. Drop the rest."""
    pruned = 0
    crowded = journal.query("SELECT id FROM versions GROUP BY id HAVING count(*) > ?", limits.KEPT_VERSIONS)
    with journal.transaction() as db:
        for (id,) in crowded:
            nth = "SELECT seq FROM versions WHERE id = ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
            (last_few,) = db.execute(nth, (id, limits.KEPT_VERSIONS - 1)).fetchone()
            at_horizon = "SELECT coalesce(max(seq), 0) FROM versions WHERE id = ? AND seq <= ?"
            (current,) = db.execute(at_horizon, (id, horizon)).fetchone()
            pruned += _drop_before(journal, db, id, min(last_few, current))
        if pruned:
            db.execute(
                "DELETE FROM commits WHERE seq < ? AND seq NOT IN (SELECT seq FROM versions)", (horizon,)
            )
            journal.put_metadata(metadata.STORE, {"horizon": horizon})
    return pruned


def _drop_before(journal: Journal, db: sqlite3.Connection, id: str, seq: int) -> int:
    """Delete a file's versions before `seq`, and return how many there were."""
    if not db.execute("SELECT 1 FROM versions WHERE id = ? AND seq < ?", (id, seq)).fetchone():
        return 0
    origins.keep(journal, id)
    # The version at `seq` becomes the first, so it can no longer be stored as a delta.
    data = versions.recorded_bytes(journal, id, seq) or b""
    db.execute(_STORE_VERSION, (*delta.whole(data), id, seq))
    db.execute("UPDATE versions SET cut = 1 WHERE id = ? AND seq = ?", (id, seq))
    return db.execute("DELETE FROM versions WHERE id = ? AND seq < ?", (id, seq)).rowcount


def purge(journal: Journal, id: str, catalog: Catalog) -> int:
    """Erase a file's past versions, and its past entries from the index's history. Returns how many."""
    doc = catalog.doc(id)
    rows = journal.query("SELECT seq, path FROM versions WHERE id = ? ORDER BY seq", id)
    paths = {path for _, path in rows}
    with journal.transaction() as db:
        names = (describe(id, path, data, 0).alias for _, path, data in _versions(db, id) if data)
        aliases = {alias for alias in names if not (alias and catalog.named(alias))} | {None}
        files = [_PastFile(paths, alias, catalog.folder_name) for alias in aliases]
        erased = _drop_before(journal, db, id, rows[-1][0])
        if not (doc and doc.page):
            for page_id in versions.Archive(journal).page_ids:
                _scrub_page(db, page_id, _Scrubber(files, catalog.title_and_hook(doc)))
        # A reason may quote the text, and a fingerprint would confirm a guess at the text.
        forget = "UPDATE commits SET reason = '', key = NULL, fingerprint = NULL, result = NULL"
        db.execute(f"{forget} WHERE seq > 1 AND instr(ids, ?)", (to_json(id),))
        journal.put_metadata(metadata.CLOBBERED, dict.fromkeys(paths))
        journal.put_metadata(metadata.OVERWRITES, {id: None})
    return erased


def purge_all(journal: Journal, seq: int) -> int:
    """Erase all but the files as they are at the latest commit `seq`. Returns how many versions went."""
    latest = journal.query("SELECT id, max(seq), hash FROM versions GROUP BY id")
    with journal.transaction() as db:
        erased = sum(_drop_before(journal, db, id, last) for id, last, _ in latest)
        db.execute("DELETE FROM versions WHERE hash IS NULL")
        db.execute("DELETE FROM commits WHERE seq < ? AND seq NOT IN (SELECT seq FROM versions)", (seq,))
        db.execute("UPDATE commits SET reason = '', key = NULL, fingerprint = NULL, result = NULL")
        journal.put_metadata(metadata.STORE, {"horizon": seq})
        journal.put_metadata(metadata.CLOBBERED, dict.fromkeys(journal.metadata(metadata.CLOBBERED)))
        journal.put_metadata(metadata.OVERWRITES, dict.fromkeys(journal.metadata(metadata.OVERWRITES)))
    return erased


def _versions(db: sqlite3.Connection, id: str) -> Iterator[tuple[int, str, bytes | None]]:
    """Yield the seq, path and bytes of each of a file's versions, oldest first. A removal has no bytes."""
    data = bytearray()
    columns = "seq, path, hash, depth, head, tail, middle"
    for seq, path, hash, *stored in db.execute(
        f"SELECT {columns} FROM versions WHERE id = ? ORDER BY seq", (id,)
    ).fetchall():
        delta.apply(data, delta.Delta(*stored))
        yield seq, path, bytes(data) if hash else None


class _PastFile(FileSet):
    """One record, under every path that it has had, and under one of its names."""

    def __init__(self, paths: set[str], alias: str | None, folder_name: str) -> None:
        super().__init__(paths, folder_name)
        self.paths, self._alias = sorted(paths), alias

    def aliased(self, stem: str) -> Collection[str]:
        return self.paths[:1] if stem == self._alias else ()

    def alias_of(self, path: str) -> str | None:
        return self._alias


class _Scrubber:
    """Removes a record's entries, except those that equal `current`, from one page after another."""

    def __init__(self, files: list[_PastFile], current: tuple[str, str] | None) -> None:
        self._files, self._current = files, current
        self._parsed: Page | None = None
        """The last page. The next one shares most of its lines, which need not be parsed again."""

    def scrub(self, page_path: str, data: bytes) -> bytes:
        text = decode(data)
        page = self._parsed = Page.parse(page_path, text.text, text.eol, self._parsed)
        for file in self._files:
            for path in file.paths:
                while entry := next(filter(self._is_past, page.entries_for(path, file)), None):
                    page = entries.drop_entry(page, entry, file)
        return text.encode(page.text)

    def _is_past(self, entry: Entry) -> bool:
        return (entry.title, entry.hook) != self._current


def _scrub_page(db: sqlite3.Connection, id: str, scrubber: _Scrubber) -> None:
    """Scrub all but the last of a page's versions."""
    (last,) = db.execute("SELECT max(seq) FROM versions WHERE id = ?", (id,)).fetchone()
    base, depth, rewriting = b"", 0, False
    for seq, path, data in _versions(db, id):
        scrubbed = data if data is None or seq == last else scrubber.scrub(path, data)
        # Once one version has changed, the deltas of all later ones have the wrong base.
        if scrubbed is not None and (rewriting or scrubbed != data):
            stored = delta.encode(scrubbed, base, depth) if rewriting and base else delta.whole(scrubbed)
            db.execute(_STORE_VERSION, (*stored, id, seq))
            db.execute("UPDATE versions SET hash = ? WHERE id = ? AND seq = ?", (digest(scrubbed), id, seq))
            depth, rewriting = stored.depth, True
        base = scrubbed or b""
