"""Queries on a store's commits. Any thread may use them."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from msgspec import json

from memd import phrases, results, times
from memd.errors import Invalid, NotFound
from memd.markdown.text import decode
from memd.phrases import Hint
from memd.store.journal import metadata, versions
from memd.store.journal.database import Journal, to_json
from memd.store.journal.drops import Drops
from memd.store.journal.origins import Origins
from memd.store.journal.past_secrets import PastSecret, PastSecrets
from memd.store.journal.trail import Trail
from memd.store.journal.versions import Archive, Erased, Past
from memd.store.model import layout, validity
from memd.store.model.document import Doc, digest

_HASHES = "SELECT DISTINCT hash FROM versions WHERE id = ? AND hash IS NOT NULL"
_COLUMNS = "seq, time, actor, reason, source, ids"
# Commit 1 is the adoption, which wrote nothing, as is a merged store's by memd. Upkeep only tidies.
_ACTOR = """SELECT actor FROM versions JOIN commits USING (seq)
            WHERE id = ? AND seq BETWEEN 2 AND ? AND source != 'upkeep' AND actor != 'memd'
            ORDER BY seq {} LIMIT 1"""


class RetiredFact(NamedTuple):
    """A record that was removed after it was superseded or had expired."""

    doc: Doc
    """Its last version, with its bytes."""
    view: Past
    """The store just before the removal."""


class Written(NamedTuple):
    """One commit by a client or an agent."""

    time: float
    actor: str
    chars: int
    """How many characters the commit added to the journal."""
    ids: list[str]


class Write(NamedTuple):
    """A commit that changed one file."""

    seq: int
    actor: str
    source: str


class Removal(NamedTuple):
    """A commit that removed or emptied a file."""

    id: str
    seq: int
    source: str


class History:
    """The commits up to `seq`. It caches lookups, so use one for a single request."""

    def __init__(self, journal: Journal, seq: int, folder_name: str, clock: times.Clock) -> None:
        self.seq = seq
        self._clock = clock
        self.archive = Archive(journal, folder_name)
        self._journal = journal
        self._query = journal.query

    # Finding commits

    def horizon(self) -> int:
        """Return the oldest commit at which the whole store can be read. No later commit was pruned."""
        return self._journal.metadata(metadata.STORE).get("horizon", 0)

    def check_complete(self, seq: int) -> None:
        """Raise Erased unless the whole store can be read at `seq`."""
        if seq < (oldest := self.horizon()):
            raise Erased(
                f"history before commit {oldest} was pruned",
                "Only each file's last versions are kept from then: name one note.",
            )

    def resolve_seq(self, seq: int | None, as_of: str | None, now: float, id: str | None = None) -> int:
        """Return the commit that a request names, by its number or by a time.

        With `id`, a time from before that record was merged into this store leads to its history there.
        """
        if as_of is not None and seq is None:
            time = times.parse_when(as_of, now)
            seq = self._seq_at(time, now)
            merged = """SELECT seq FROM versions JOIN commits USING (seq)
                        WHERE id = ?1 AND source = 'merge' AND time <= ?2 AND seq > ?3 AND seq <= ?4
                        AND NOT EXISTS (SELECT 1 FROM versions WHERE id = ?1 AND seq <= ?3)
                        ORDER BY seq DESC LIMIT 1"""
            rows = self._query(merged, id, round(time * 1e6), seq or 0, self.seq) if id else []
            seq = rows[0][0] if rows else seq
            if seq is None:
                raise NotFound(
                    f"history does not reach back to {as_of}", Hint(["history"], " shows where it starts.")
                )
        elif as_of is not None or seq is None:
            raise Invalid("give either a commit (seq) or a time (as_of)", Hint(["history"], " shows both."))
        self._check_exists(seq)
        return seq

    def _seq_at(self, time: float, now: float) -> int | None:
        """Return the latest commit as of `time`. One with a wrong date answers only for that date."""
        last = """SELECT seq, time FROM commits WHERE time <= ? AND seq <= ? AND source != 'merge'
                  ORDER BY time DESC, seq DESC LIMIT 1"""
        seq, dated = next(iter(self._query(last, round(time * 1e6), self.seq)), (None, None))
        return self.seq if time >= now and dated != round(time * 1e6) else seq

    def _check_exists(self, seq: int) -> None:
        if not 1 <= seq <= self.seq:
            raise NotFound(f"there is no commit {seq}", f"The latest is {self.seq}.")

    def commit(self, seq: int) -> results.Commit:
        self._check_exists(seq)
        rows = self._query(f"SELECT {_COLUMNS} FROM commits WHERE seq = ?", seq)
        if not rows:
            raise Erased(f"commit {seq} was pruned", Hint(["history"], " shows what is left."))
        return _commit(rows[0])

    def commits_after(self, seq: int, limit: int) -> list[results.Commit]:
        """Return the next commits, oldest first. Raises Erased if pruning has left a gap."""
        sql = f"SELECT {_COLUMNS} FROM commits WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        rows = self._query(sql, seq, self.seq, limit)
        if seq < self.seq and (not rows or rows[-1][0] != seq + len(rows)):
            raise Erased(
                f"the commits after {seq} were pruned", f"Read the store again, and watch from {self.seq}."
            )
        return [_commit(row) for row in rows]

    def select(
        self,
        *,
        id: str | None = None,
        by: str | None = None,
        since: float | None = None,
        limit: int | None = None,
    ) -> list[results.Commit]:
        """Return the commits that match every filter that is given, newest first."""
        tests: dict[str, object] = {"seq <= ?": self.seq}
        if id is not None and layout.is_reserved(id):
            tests["seq IN (SELECT seq FROM versions WHERE id = ?)"] = id
        elif id is not None:
            tests["instr(ids, ?)"] = to_json(id)
        if by is not None:
            tests["actor = ?"] = by
        if since is not None:
            tests["time >= ?"] = round(since * 1e6)
            tests["seq >= ?"] = first_since(self._journal, since, self._clock.now()) or self.seq + 1
        sql = f"SELECT {_COLUMNS} FROM commits WHERE {' AND '.join(tests)} ORDER BY seq DESC LIMIT ?"
        return [_commit(row) for row in self._query(sql, *tests.values(), limit or -1)]

    def actor_for(self, prefix: str) -> str:
        """Return the actor with this name, or else the only one whose name starts so. Raises Invalid."""
        sql = "SELECT DISTINCT actor FROM commits WHERE substr(actor, 1, length(?1)) = ?1 ORDER BY actor"
        actors = [actor for (actor,) in self._query(sql, prefix)] if prefix else []
        if len(actors) > 1 and prefix not in actors:
            raise Invalid(
                f"{prefix[:200]!r} is the start of several actors: {phrases.first_few(actors, 5)}",
                Hint("Give more of the name. ", ["history", "--sessions"], " lists them."),
            )
        return actors[0] if actors else prefix

    def commits_by(self, prefix: str, since: str | None) -> list[results.Commit]:
        """Return one actor's commits, newest first, without the adoption. Raises NotFound if none."""
        start = None if since is None else times.parse_when(since, self._clock.now())
        commits = [each for each in self.select(by=self.actor_for(prefix), since=start) if each["seq"] > 1]
        if not commits:
            raise NotFound(
                f"there is no commit by {prefix[:200]}" + (" since that time" if since else ""),
                Hint(["history", "--sessions"], " lists the actors."),
            )
        return commits

    def removals_after(self, seq: int) -> dict[str, Removal]:
        """Return, by path, the last commit after `seq` that removed or emptied the file there."""
        rows = self._query(
            """SELECT path, id, seq, source FROM versions JOIN commits USING (seq)
               WHERE seq > max(?, 1) AND seq <= ? AND (hash IS NULL OR hash = ?) ORDER BY seq""",
            *(seq, self.seq, digest(b"")),
        )
        return {path: Removal(*removal) for path, *removal in rows}

    def moved_away(self, seqs: Iterable[int]) -> Iterator[tuple[str, str]]:
        """Yield the id and the other store's name for each of these commits that ended a `move --to`."""
        return ((ids[0], other) for ids, other in self._result_fields(seqs, "to"))

    def merged_stores(self, seqs: Iterable[int]) -> list[str]:
        """Return the source's folder for each of these commits that was a `merge`."""
        return [root for _, root in self._result_fields(seqs, "source")]

    def merges_of(self, root: str) -> list[int]:
        """Return the commits that merged the store at `root` into this one, and were not undone."""
        sql = """SELECT seq, reason, result FROM commits WHERE seq >= ? AND seq <= ?
                 AND (reason = ? OR instr(result, '"source":') OR instr(result, '"undone":'))
                 ORDER BY seq DESC"""
        merges, undone = [], set[int]()
        for seq, reason, stored in self._query(sql, self.horizon(), self.seq, f"merge {root}"):
            result = json.decode(stored or "{}")
            if seq in undone:
                continue
            undone.update(result.get("undone", ()))
            if result.get("source") == root or reason == f"merge {root}":
                merges.append(seq)
        return merges

    def _result_fields(self, seqs: Iterable[int], name: str) -> Iterator[tuple[list[str], Any]]:
        """Yield the ids and this field of the result, for each of these commits that has the field."""
        for seq in seqs:
            for ids, result in self._query("SELECT ids, result FROM commits WHERE seq = ?", seq):
                if value := json.decode(result or "{}").get(name):
                    yield json.decode(ids), value

    def fate_of(self, id: str, hash: str) -> Literal["here", "removed"] | None:
        """Return what became of the version of `id` with this hash: its file is here, or was removed.

        Return None if the store never had it, or had it only by a commit that was undone.
        """
        rows = self._query(
            "SELECT seq, hash, source FROM versions JOIN commits USING (seq) WHERE id = ? ORDER BY seq", id
        )
        fate: Literal["here", "removed"] | None = None
        known, is_expected = {hash}, False
        for seq, version, source in rows:
            if version and (version in known or fate == "here" or (is_expected and source == "upkeep")):
                fate, is_expected = "here", False
                known.add(version)
            elif not version and fate == "here":
                # A merge copies the history first, and then adds the file, perhaps under another id.
                is_expected = source == "merge" or any(self._result_fields([seq], "undone"))
                fate = None if is_expected else "removed"
        return fate

    def has_key(self, key: str) -> bool:
        """Return whether a commit was made under this idempotency key."""
        return bool(self._query("SELECT 1 FROM commits WHERE key = ?", key))

    def identity_of(self, seq: int) -> str:
        """Return a string that tells commit `seq` from one of that number in any other journal or backup."""
        return f"{self._journal.token} {self._query('SELECT time FROM commits WHERE seq = ?', seq)}"

    def last_outside_write(self) -> tuple[int, float]:
        """Return the seq and time of the latest write that bypassed memd, or two zeros if there was none."""
        last = """SELECT seq, time FROM commits WHERE source IN ('outside', 'agent') AND seq BETWEEN 2 AND ?
                  ORDER BY seq DESC LIMIT 1"""
        return next(((seq, time / 1e6) for seq, time in self._query(last, self.seq)), (0, 0.0))

    def written_since(self, since: float, limit: int) -> list[Written]:
        """Return the commits that clients and agents made after the time `since`, newest first."""
        rows = self._query(
            """SELECT time, actor, ids, (SELECT sum(length(CAST(middle AS TEXT))) FROM versions
                                         WHERE versions.seq = commits.seq)
               FROM commits WHERE source IN ('client', 'agent') AND seq <= ? AND time > ?
               ORDER BY seq DESC LIMIT ?""",
            *(self.seq, int(since * 1e6), limit),
        )
        return [Written(time / 1e6, actor, chars or 0, json.decode(ids)) for time, actor, ids, chars in rows]

    # Reading past versions

    def at(self, seq: int) -> Past:
        """Return the store as commit `seq` left it."""
        return self.archive.at(seq)

    def bytes_at(self, id: str, seq: int) -> bytes | None:
        return versions.recorded_bytes(self._journal, id, seq)

    def kept_text(self, id: str, seq: int) -> str:
        """Return a file's text at commit `seq`. It is empty if that version was pruned or purged."""
        try:
            return decode(self.bytes_at(id, seq) or b"").text
        except Erased:
            return ""

    def files_changed(self, seq: int, last: int | None = None) -> list[str]:
        """Return the ids of the files that a commit changed, or those up to `last`. Pages are included."""
        sql = "SELECT id FROM versions WHERE seq BETWEEN ? AND ? ORDER BY path"
        return [id for (id,) in self._query(sql, seq, last or seq)]

    def writes_of(
        self, id: str, *, after: int = 0, before: int | None = None, limit: int = -1
    ) -> list[Write]:
        """Return the commits between these two that changed a file, newest first."""
        sql = """SELECT seq, actor, source FROM versions JOIN commits USING (seq)
                 WHERE id = ? AND seq > ? AND seq < ? ORDER BY seq DESC LIMIT ?"""
        return [Write(*row) for row in self._query(sql, id, after, before or self.seq + 1, limit)]

    def page_changes_since(self, first: int) -> list[int]:
        """Return the commits from `first` on that changed the index or an overflow page, newest first."""
        marks = ", ".join("?" * len(self.archive.page_ids))
        sql = f"""SELECT DISTINCT seq FROM versions WHERE seq BETWEEN ? AND ? AND id IN ({marks})
                  ORDER BY seq DESC"""
        return [seq for (seq,) in self._query(sql, first, self.seq, *self.archive.page_ids)]

    def sample_versions(self, id: str, samples: int) -> list[tuple[int, float]]:
        """Return the seq and time of a file's first version, and of its last in each of `samples` periods."""
        source = "FROM versions JOIN commits USING (seq) WHERE id = ? AND seq <= ? AND hash IS NOT NULL"
        [(count, first, start, end)] = self._query(
            f"SELECT count(*), min(seq), min(time), max(time) {source}", id, self.seq
        )
        if not count:
            return []
        period = 1 if count <= samples else (end - start) // samples + 1
        sql = f"SELECT max(seq), time {source} GROUP BY (time - ?) / ?"
        rows = self._query(sql, id, self.seq, start, period)
        rows += self._query("SELECT seq, time FROM commits WHERE seq = ?", first)
        return [(seq, time / 1e6) for seq, time in sorted(set(rows))]

    def retired_facts(self) -> Iterator[RetiredFact]:
        removed = self._query(
            """SELECT id, seq, time
               FROM (SELECT id, max(seq) AS seq, hash FROM versions WHERE seq <= ? GROUP BY id)
               JOIN commits USING (seq) WHERE hash IS NULL""",
            self.seq,
        )
        views: dict[int, Past] = {}
        for id, seq, time in removed:
            view = views.setdefault(seq, self.at(seq - 1))
            try:
                doc = view.doc(id)
            except Erased:
                continue
            if doc and doc.role == "record" and not validity.is_current(view, doc, time / 1e6):
                yield RetiredFact(doc, view)

    def past_secrets(self, finder: PastSecrets) -> list[PastSecret]:
        return finder.find(self._query)

    def origins(self) -> Origins:
        return Origins(self._journal, self.seq)

    def last_before(self, time: float) -> int:
        """Return the commit after which history is as recent as `time`."""
        return (first_since(self._journal, time, self._clock.now()) or self.seq + 1) - 1

    def files_written(self, after: int) -> list[str]:
        """Return the files changed since that commit, other than by adoption, a repair or a merge."""
        sql = """SELECT DISTINCT id FROM versions JOIN commits USING (seq)
                 WHERE seq > max(?, 1) AND seq <= ? AND source NOT IN ('upkeep', 'merge')"""
        return [id for (id,) in self._query(sql, after, self.seq)]

    def drops(self) -> Drops:
        return Drops(self._query, self.seq)

    # One record's past

    def trail(self) -> Trail:
        return Trail(self.archive, self.seq)

    def id_for(self, name: str) -> str | None:
        """Return `name` if a record ever had that id, or else the id of the last file at that path."""
        sql = "SELECT id FROM versions WHERE id = ?1 OR path = ?1 ORDER BY id = ?1 DESC, seq DESC LIMIT 1"
        return next((id for (id,) in self._query(sql, name)), None)

    def ids_by_path(self) -> dict[str, str]:
        """Return every path that history has, with the id of the last file there."""
        return dict(
            self._query("SELECT path, id FROM (SELECT path, id, max(seq) FROM versions GROUP BY path)")
        )

    def hashes_of(self, id: str) -> set[str]:
        """Return the hashes of a file's versions."""
        return {hash for (hash,) in self._query(_HASHES, id)}

    def last_seen(self, id: str) -> int | None:
        """Return the commit that made the record's last version, even if the record was removed since."""
        last = "SELECT max(seq) FROM versions WHERE id = ? AND seq <= ? AND hash IS NOT NULL"
        seq: int | None = self._query(last, id, self.seq)[0][0]
        return seq

    def paths_of(self, id: str) -> list[str]:
        """Return every path that the record has had."""
        sql = "SELECT DISTINCT path FROM versions WHERE id = ? AND seq <= ?"
        return [path for (path,) in self._query(sql, id, self.seq)]

    def last_actor(self, id: str, seq: int) -> str | None:
        """Return who last wrote the record's file, up to commit `seq`."""
        return next((actor for (actor,) in self._query(_ACTOR.format("DESC"), id, seq)), None)

    def first_actor(self, id: str, seq: int) -> str | None:
        """Return who made the record's file. None if it is older than the history that is left."""
        adopted = """SELECT 1 FROM versions JOIN commits USING (seq)
                     WHERE id = ? AND (seq = 1 OR cut OR (actor = 'memd' AND reason = 'adopted')) LIMIT 1"""
        if self._query(adopted, id):
            return None
        return next((actor for (actor,) in self._query(_ACTOR.format("ASC"), id, seq)), None)


def first_since(journal: Journal, since: float, now: float) -> int | None:
    """Return the first commit that is dated from `since` to `now`.

    A later date is wrong, so such a commit counts as recent only if it follows this one.
    """
    first = "SELECT min(seq) FROM commits WHERE time BETWEEN ? AND ?"
    seq: int | None = journal.query(first, round(since * 1e6), round((now + 1) * 1e6))[0][0]
    return seq


def _commit(row: Any) -> results.Commit:
    seq, time, actor, reason, source, ids = row
    return {
        "seq": seq,
        "time": times.iso(time / 1e6, precise=True),
        "actor": actor,
        "reason": reason,
        "source": source,
        "ids": json.decode(ids),
    }
