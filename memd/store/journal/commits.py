"""Reading the journal: which commits there were, and what each changed."""

from typing import Any

from msgspec import json

from memd import protocol, results, times
from memd.errors import Invalid, NotFound
from memd.markdown.patch import unified_diff
from memd.markdown.text import decode, printable
from memd.store.journal import versions
from memd.store.journal.database import to_json
from memd.store.journal.versions import Erased
from memd.store.model import layout
from memd.store.model.document import Doc
from memd.store.plan import lookup
from memd.store.refresh import refresh
from memd.store.store import Store
from memd.store.writer.loop import Writer

_COLUMNS = "seq, time, actor, reason, source, ids"


def _commit(row: Any) -> results.Commit:
    seq, time, actor, reason, source, ids = row
    when = times.iso(time / 1e6, precise=True)
    return {
        "seq": seq,
        "time": when,
        "actor": actor,
        "reason": reason,
        "source": source,
        "ids": json.decode(ids),
    }


def _microseconds(store: Store, when: str) -> int:
    return round(times.parse_when(when, store.clock.now()) * 1e6)


def horizon(store: Store) -> int:
    """Every commit after this one is still there, and so is the whole store as it left it."""
    return int(store.journal.notes("store").get("horizon", 0))


def check_whole(store: Store, seq: int) -> None:
    if seq < (oldest := horizon(store)):
        raise Erased(
            f"history before commit {oldest} was pruned",
            "Only each file's last versions are kept from then: name one record.",
        )


def resolve_seq(store: Store, seq: int | None, as_of: str | None) -> int:
    """The commit that a request names, by its number or by a time."""
    if (seq is None) == (as_of is None):
        raise Invalid("give either a commit (seq) or a time (as_of)", "`memctl history` shows both.")
    if as_of is not None:
        last = "SELECT max(seq) FROM commits WHERE time <= ? AND seq <= ?"
        [(seq,)] = store.journal.query(last, _microseconds(store, as_of), store.seq)
        if seq is None:
            raise NotFound(
                f"history does not reach back to {as_of}", "`memctl history` shows where it starts."
            )
    assert seq is not None
    if not 1 <= seq <= store.seq:
        raise NotFound(f"there is no commit {seq}", f"The latest is {store.seq}.")
    return seq


def commit_at(store: Store, seq: int) -> results.Commit:
    rows = store.journal.query(f"SELECT {_COLUMNS} FROM commits WHERE seq = ?", resolve_seq(store, seq, None))
    if not rows:
        raise Erased(f"commit {seq} was pruned", "`memctl history` shows what is left.")
    return _commit(rows[0])


def commits_after(store: Store, seq: int, limit: int) -> list[results.Commit]:
    """Oldest first, with no gap."""
    latest = store.seq
    rows = store.journal.query(
        f"SELECT {_COLUMNS} FROM commits WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?", seq, latest, limit
    )
    if seq < latest and (not rows or rows[-1][0] != seq + len(rows)):
        raise Erased(
            f"the commits after {seq} were pruned", f"Read the store again, and watch from {latest}."
        )
    return [_commit(row) for row in rows]


def select(
    store: Store,
    *,
    id: str | None = None,
    by: str | None = None,
    since: str | None = None,
    limit: int | None = None,
) -> list[results.Commit]:
    """Newest first."""
    tests: dict[str, object] = {"seq <= ?": store.seq}
    if id is not None and layout.is_reserved(id):
        tests["seq IN (SELECT seq FROM versions WHERE id = ?)"] = id
    elif id is not None:
        tests["instr(ids, ?)"] = to_json(id)
    if by is not None:
        tests["actor = ?"] = by
    if since is not None:
        tests["time >= ?"] = _microseconds(store, since)
    sql = f"SELECT {_COLUMNS} FROM commits WHERE {' AND '.join(tests)} ORDER BY seq DESC LIMIT ?"
    return [_commit(row) for row in store.journal.query(sql, *tests.values(), limit or -1)]


def history(writer: Writer, params: protocol.History) -> results.History:
    store = writer.store
    if params.id is not None:
        lookup.check_id(params.id)
    refresh(writer)
    commits = select(store, id=params.id, by=params.by, since=params.since, limit=params.limit)
    if params.id is not None and not commits and not select(store, id=params.id, limit=1):
        raise lookup.not_found(store.snapshot()[0], params.id)
    return {"commits": commits}


def last_seen(store: Store, id: str) -> int | None:
    """The last commit that gave the record a version."""
    last = "SELECT max(seq) FROM versions WHERE id = ? AND seq <= ? AND hash IS NOT NULL"
    seq: int | None = store.journal.query(last, id, store.seq)[0][0]
    return seq


def files_changed(store: Store, seq: int) -> list[str]:
    return [id for (id,) in store.journal.query("SELECT id FROM versions WHERE seq = ? ORDER BY path", seq)]


def diff(writer: Writer, params: protocol.Diff) -> results.Diff:
    store = writer.store
    commit = commit_at(store, params.seq)
    archive = versions.Archive(store.journal)
    before, after = archive.at(params.seq - 1), archive.at(params.seq)
    files: list[results.FileChange] = []
    for id in files_changed(store, params.seq):
        new = after.doc(id)
        try:
            files.append(file_change(before.doc(id), new))
        except Erased as erased:
            note = f"({erased.message})\n"
            files.append({"id": id, "path": new.path if new else "", "change": "changed", "diff": note})
    return {**commit, "files": files}


def file_change(old: Doc | None, new: Doc | None) -> results.FileChange:
    """Both docs must carry their bytes."""
    doc = new or old
    assert doc
    texts = [printable(decode(side.data or b"").text) if side else "" for side in (old, new)]
    patch = unified_diff(texts[0], texts[1], old.path if old else None, new.path if new else None)
    if old and new:
        return {
            "id": doc.id,
            "path": doc.path,
            "change": "changed" if old.path == new.path else "moved",
            "diff": patch,
        }
    return {"id": doc.id, "path": doc.path, "change": "added" if new else "removed", "diff": patch}
