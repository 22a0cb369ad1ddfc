"""The typed Python client. It imports only the standard library, so that scripts and hooks start fast."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any, Self, cast

from memd import errors, paths
from memd.client import environment
from memd.client.connection import Lost, encode, unanswered
from memd.client.transport import Transport

if TYPE_CHECKING:
    from collections.abc import Generator, Iterable, Mapping
    from datetime import date
    from typing import TypedDict, Unpack

    from memd import protocol, results
    from memd.client.connection import Connection, OnProgress

    When = str | date
    """A date or datetime, its ISO form, or a duration ago such as "2h". Local time by default."""

    class Write(TypedDict, total=False):
        """The keyword arguments that every write accepts."""

        reason: str | None
        key: str | None
        actor: str | None
        lease: str | None


_TIME_PARAMS = frozenset({"as_of", "since", "valid_at", "now"})


class Client:
    """A handle on one store. Threads may share it. It connects on first use, and reconnects as needed.

    `store` is a name or a path. Without one, it is $MEMD_STORE, else the store for the working directory.
    `scope` selects another of the session's stores: "user", "agent", or a team store's name.
    `agent` (default: $MEMD_AGENT) names the sub-agent that is calling, which adds its store to the scopes.
    `actor` defaults to the agent session in the environment, else the user; `lease` to $MEMD_LEASE.
    `autostart` defaults to true unless MEMD_AUTOSTART=0. `timeout` is the wait for one answer, in seconds.
    A method that takes `progress` calls it periodically, and waits for as long as the daemon is working.

    Every failure is a `MemdError`. A write whose reply is lost is sent again under the same key, so it is
    applied once. `OutcomeUnknown` means that this failed too; retry with the key in `details["key"]`.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        scope: str | None = None,
        agent: str | None = None,
        socket: str | os.PathLike[str] | None = None,
        actor: str | None = None,
        lease: str | None = None,
        autostart: bool | None = None,
        timeout: float = 60.0,
    ) -> None:
        if store is None:
            store = environment.default_store()
        if autostart is None:
            autostart = environment.may_autostart()
        session = environment.session()
        self._session = environment.identity_params()
        self._store = None if store is None else environment.store_name_or_path(store)
        self._scope = _without_none(scope=scope, agent=agent or environment.variable("MEMD_AGENT"))
        self._writer = _without_none(
            actor=actor or session or environment.user(), lease=lease or environment.variable("MEMD_LEASE")
        )
        address = (
            paths.socket_path() if socket is None else paths.checked_socket(environment.absolute(socket))
        )
        self._transport = Transport(address, autostart=autostart, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def call(self, method: str, /, **params: Any) -> Any:
        """Call any socket method. This fills in the store, the session, and a write's key and actor.

        Parameters that are None are left out.
        """
        if method in ("sync", "sync_everywhere"):
            return self._sync(method, params, None)
        # Imported here, since it loads msgspec. The typed methods below do without it, to start faster.
        from memd.protocol import METHODS

        if not (declared := METHODS.get(method)):  # It may be a method of a newer daemon.
            return self._read(method, **params)
        if declared.needs_store:
            params = self._with_defaults(params, write=declared.writes(params.get), cwd=declared.needs_cwd)
        return self._transport.call(method, _without_none(**params))

    def hello(self) -> results.Hello:
        return cast("results.Hello", self._transport.call("hello", {}))

    def status(self) -> results.Status:
        return cast("results.Status", self._read("status"))

    def stores(self, *, forget: str | os.PathLike[str] | None = None) -> results.Stores:
        name = None if forget is None else environment.store_name_or_path(forget)
        return cast("results.Stores", self._transport.call("stores", _without_none(forget=name)))

    def stop(self) -> int:
        """Ask the daemon to finish its queue and exit. Returns its pid. Never starts one."""
        return int(self._transport.call("stop", {})["pid"])

    def init(self, *, all_files: bool = False, **write: Unpack[Write]) -> results.Init:
        """Create or adopt the store. `all_files` also adopts the visible files that are not Markdown."""
        return cast("results.Init", self._write("init", all_files=all_files or None, **write))

    def get(
        self, id: str, *, section: str | None = None, seq: int | None = None, as_of: When | None = None
    ) -> results.Record:
        return cast("results.Record", self._read("get", id=id, section=section, seq=seq, as_of=as_of))

    def read(self, path: str) -> results.File:
        """Return a whole file exactly as it is, with the rev for `put`. `path` is relative to the store."""
        return cast("results.File", self._read("read", path=path))

    def list(
        self,
        *,
        type: str | None = None,
        all: bool = False,
        as_of: When | None = None,
        valid_at: When | None = None,
    ) -> results.Listing:
        return cast("results.Listing", self._read("list", type=type, all=all, as_of=as_of, valid_at=valid_at))

    def commit(self, changes: Iterable[Mapping[str, Any]], **write: Unpack[Write]) -> results.Committed:
        """Apply `changes`, each as on the socket, all or nothing."""
        return cast("results.Committed", self._write("commit", changes=[*map(dict, changes)], **write))

    def add(
        self,
        id: str,
        *,
        title: str,
        hook: str,
        type: str | None = None,
        body: str | None = None,
        set: Mapping[str, Any] | None = None,
        supersedes: str | None = None,
        allow_secret: bool = False,
        **write: Unpack[Write],
    ) -> results.Committed:
        change = _without_none(
            op="add",
            id=id,
            title=title,
            hook=hook,
            type=type,
            body=body,
            set=dict(set) if set else None,
            supersedes=supersedes,
            allow_secret=allow_secret or None,
        )
        return self.commit([change], **write)

    def edit(
        self,
        id: str,
        *,
        append: str | None = None,
        replace: tuple[str, str] | Mapping[str, str] | None = None,
        body: str | None = None,
        title: str | None = None,
        hook: str | None = None,
        set: Mapping[str, Any] | None = None,
        unset: Iterable[str] = (),
        if_rev: str | None = None,
        force: bool = False,
        create: bool = False,
        allow_secret: bool = False,
        **write: Unpack[Write],
    ) -> results.Committed:
        """Change a record.

        `replace` is (old, new). `body` needs `if_rev` or `force`; `append` and `replace` need neither.
        """
        if isinstance(replace, tuple):
            old, new = replace
            replace = {"old": old, "new": new}
        change = _without_none(
            op="edit",
            id=id,
            append=append,
            replace=replace,
            body=body,
            title=title,
            hook=hook,
            set=dict(set) if set else None,
            unset=[unset] if isinstance(unset, str) else [*unset] or None,
            if_rev=if_rev,
            force=force or None,
            create=create or None,
            allow_secret=allow_secret or None,
        )
        return self.commit([change], **write)

    def remove(self, id: str, *, if_rev: str | None = None, **write: Unpack[Write]) -> results.Committed:
        return self.commit([_without_none(op="remove", id=id, if_rev=if_rev)], **write)

    def move(
        self, id: str, path: str, *, if_rev: str | None = None, **write: Unpack[Write]
    ) -> results.Committed:
        """Move a record's file to `path`, which is relative to the store."""
        return self.commit([_without_none(op="move", id=id, path=path, if_rev=if_rev)], **write)

    def put(
        self,
        path: str,
        text: str | None,
        *,
        if_rev: str | None = None,
        allow_secret: bool = False,
        **write: Unpack[Write],
    ) -> results.Committed:
        """Write a whole file as given, or remove it if `text` is None. With no `if_rev`, it must be new."""
        guards = _without_none(if_rev=if_rev, allow_secret=allow_secret or None)
        return self.commit([{"op": "put", "path": path, "text": text, **guards}], **write)

    def move_to(
        self,
        id: str,
        to: str,
        *,
        if_rev: str | None = None,
        allow_secret: bool = False,
        **write: Unpack[Write],
    ) -> results.Moved:
        """Move a record to the store of another scope, such as "user"."""
        params = {"id": id, "to": to, "if_rev": if_rev, "allow_secret": allow_secret, **write}
        return cast(
            "results.Moved",
            self._transport.call("move_to", self._with_defaults(params, write=True, cwd=True)),
        )

    def lease(
        self, id: str, *, ttl: float | str | None = None, release: str | None = None, **write: Unpack[Write]
    ) -> results.Lease:
        """Take or renew the lease on a record. To release it, pass its token as `release`."""
        return cast("results.Lease", self._write("lease", id=id, ttl=ttl, release=release, **write))

    def history(
        self,
        id: str | None = None,
        *,
        since: When | None = None,
        by: str | None = None,
        limit: int | None = None,
    ) -> results.History:
        return cast("results.History", self._read("history", id=id, since=since, by=by, limit=limit))

    def sessions(
        self,
        id: str | None = None,
        *,
        since: When | None = None,
        by: str | None = None,
        limit: int | None = None,
    ) -> results.Sessions:
        """Return what each actor did, in the commits that `history` would return."""
        return cast("results.Sessions", self._read("sessions", id=id, since=since, by=by, limit=limit))

    def diff(
        self, seq: int | None = None, *, by: str | None = None, since: When | None = None
    ) -> results.Diff:
        """Return what one commit changed, or the net change of one actor's commits."""
        return cast("results.Diff", self._read("diff", seq=seq, by=by, since=since))

    def undo(
        self,
        seq: int | None = None,
        *,
        by: str | None = None,
        since: When | None = None,
        keep: Iterable[str] = (),
        dry_run: bool = False,
        **write: Unpack[Write],
    ) -> results.Undone:
        """Reverse one commit, or all of one actor's but for the records in `keep`."""
        kept = [keep] if isinstance(keep, str) else [*keep] or None
        undone = self._write("undo", seq=seq, by=by, since=since, keep=kept, dry_run=dry_run or None, **write)
        return cast("results.Undone", undone)

    def restore(
        self,
        id: str | None = None,
        *,
        seq: int | None = None,
        as_of: When | None = None,
        all: bool = False,
        apply: bool = False,
        prune: bool = False,
        **write: Unpack[Write],
    ) -> results.Restored:
        """Restore one record, or with `all` the whole store.

        With `all`, this only returns a plan unless `apply` is set.
        """
        restored = self._write(
            "restore", id=id, seq=seq, as_of=as_of, all=all, apply=apply, prune=prune, **write
        )
        return cast("results.Restored", restored)

    def restore_lost(self, id: str | None = None, **write: Unpack[Write]) -> results.Repaired:
        """Bring back what one `lost` finding names, or all do. Later changes stay."""
        return cast("results.Repaired", self._write("restore_lost", id=id, progress=True, **write))

    def purge(self, id: str, *, yes: bool = False, **write: Unpack[Write]) -> results.Purged:
        """Erase a record's past versions. It cannot be undone, so it is refused without `yes`."""
        return cast("results.Purged", self._write("purge", id=id, yes=yes, **write))

    def audit(self, *, now: When | None = None, progress: OnProgress | None = None) -> results.Audit:
        """Check the store, and change nothing. `now` overrides the current time."""
        return cast("results.Audit", self._call_with_progress("audit", progress, now=now))

    def dismiss(self, kind: str, path: str, **write: Unpack[Write]) -> results.Dismissed:
        """Silence a finding until its file changes."""
        return cast("results.Dismissed", self._write("dismiss", kind=kind, path=path, **write))

    def sweep(
        self, *, apply: bool = False, progress: OnProgress | None = None, **write: Unpack[Write]
    ) -> results.Repaired:
        """Fix orphans, dead pointers and superseded records. Only a plan, unless `apply` is set."""
        return cast("results.Repaired", self._call_with_progress("sweep", progress, apply=apply, **write))

    def fix(
        self, *, apply: bool = False, progress: OnProgress | None = None, **write: Unpack[Write]
    ) -> results.Repaired:
        """Fix the index's pointers and its budget. Only a plan, unless `apply` is set."""
        return cast("results.Repaired", self._call_with_progress("fix", progress, apply=apply, **write))

    def compact(
        self,
        *,
        apply: bool = False,
        index: str | None = None,
        if_rev: str | None = None,
        progress: OnProgress | None = None,
        **write: Unpack[Write],
    ) -> results.Repaired:
        """Shrink the index without losing any text. Only a plan, unless `apply` is set.

        `index` is a proposed text for it, written from the version whose rev is `if_rev`.
        """
        result = self._call_with_progress(
            "compact", progress, apply=apply, index=index, if_rev=if_rev, **write
        )
        return cast("results.Repaired", result)

    def migrate(
        self, *, apply: bool = False, progress: OnProgress | None = None, **write: Unpack[Write]
    ) -> results.Repaired:
        """Complete each record's header. Only a plan, unless `apply` is set."""
        return cast("results.Repaired", self._call_with_progress("migrate", progress, apply=apply, **write))

    def merge(
        self,
        source: str | os.PathLike[str],
        *,
        apply: bool = False,
        progress: OnProgress | None = None,
        **write: Unpack[Write],
    ) -> results.Repaired:
        """Bring another store's records and history into this one. Only a plan, unless `apply` is set."""
        source = environment.store_name_or_path(source)
        return cast(
            "results.Repaired",
            self._call_with_progress("merge", progress, source=source, apply=apply, **write),
        )

    def review(self, *, all: bool = False, now: When | None = None) -> results.Review:
        return cast("results.Review", self._read("review", all=all, now=now))

    def renew(self, id: str, *, if_rev: str | None = None, **write: Unpack[Write]) -> results.Committed:
        """Confirm that a record is still true. It needs a `reason`."""
        return cast("results.Committed", self._write("renew", id=id, if_rev=if_rev, **write))

    def report(self, *, everywhere: bool = False, progress: OnProgress | None = None) -> results.Report:
        return cast(
            "results.Report", self._call_with_progress("report", progress, everywhere=everywhere or None)
        )

    def search(
        self,
        query: str,
        *,
        limit: int | None = None,
        type: str | None = None,
        valid_at: When | None = None,
        everywhere: bool = False,
    ) -> results.Found:
        """Return the current records that best match `query`, or those that were true at `valid_at`."""
        params = {"limit": limit, "type": type, "valid_at": valid_at, "everywhere": everywhere or None}
        return cast("results.Found", self._read("search", query=query, **params))

    def context(self, id: str, *, query: str | None = None) -> results.Context:
        """Return a record's passages that match `query`, its links, and records written near it in time."""
        return cast("results.Context", self._read("context", id=id, query=query))

    def brief(self, *, command: str | None = None) -> results.Brief:
        """Return the text that memd adds at the start of a session here, or to `command`."""
        params = self._with_defaults({"command": command}, write=False, cwd=True)
        return cast("results.Brief", self._transport.call("brief", params))

    def handoff(
        self,
        body: str | None = None,
        *,
        done: bool = False,
        if_rev: str | None = None,
        allow_secret: bool = False,
        **write: Unpack[Write],
    ) -> results.Handoff:
        """Return the handoff of the current worktree and branch. `body` replaces it; `done` ends it."""
        params = {"body": body, "done": done, "if_rev": if_rev, "allow_secret": allow_secret, **write}
        params = self._with_defaults(params, write=body is not None or bool(done), cwd=True)
        return cast("results.Handoff", self._transport.call("handoff", params))

    def news(
        self, *, since: When | None = None, everywhere: bool = False, mark_read: bool = False
    ) -> results.News:
        """Return what was learned, changed and removed since then, or since the news was last marked read."""
        params = {"since": since, "everywhere": everywhere or None, "mark_read": mark_read or None}
        return cast("results.News", self._read("news", **params))

    def why(self, phrase: str) -> results.Why:
        """Return each line that has the phrase, in memory and in the project's instruction files."""
        return cast("results.Why", self.call("why", phrase=phrase))

    def retract(
        self,
        phrase: str,
        correction: str,
        *,
        replace_with: str | None = None,
        apply: bool = False,
        **write: Unpack[Write],
    ) -> results.Repaired:
        """Plan, or with `apply` commit, a note that corrects a false claim."""
        params = {
            "phrase": phrase,
            "correction": correction,
            "replace_with": replace_with,
            "apply": apply,
            **write,
        }
        return cast("results.Repaired", self.call("retract", **params))

    def trace(self, session: str | None = None) -> results.Trace:
        """Return one session's steps, or a summary of how the store is used."""
        return cast("results.Trace", self._read("trace", of=session))

    def purge_all(self, *, yes: bool = False, **write: Unpack[Write]) -> results.Purged:
        """Erase the store's whole history. It cannot be undone, so it is refused without `yes`."""
        return cast("results.Purged", self._write("purge_all", yes=yes, **write))

    def accept(
        self,
        id: str | None = None,
        *,
        if_rev: str | None = None,
        decline: bool = False,
        **write: Unpack[Write],
    ) -> results.Accepted:
        """Accept a held note, an agent's move or a memory folder. Without `id`, only list what waits."""
        send = self._read if id is None else self._write
        return cast("results.Accepted", send("accept", id=id, if_rev=if_rev, decline=decline, **write))

    def sync(
        self,
        *,
        remote: str | os.PathLike[str] | None = None,
        name: str | None = None,
        yes: bool = False,
        off: bool = False,
        progress: OnProgress | None = None,
        **write: Unpack[Write],
    ) -> results.Synced:
        """Pull, merge and push. `remote` and `name` are remembered until `off`.

        A failure of the network is not raised: it is in `problems`, and `ok` is false.
        """
        params = {"remote": remote, "name": name, "yes": yes, "off": off, **write}
        return cast("results.Synced", self._sync("sync", params, progress))

    def sync_everywhere(
        self,
        *,
        remote: str | os.PathLike[str] | None = None,
        yes: bool = False,
        off: bool = False,
        progress: OnProgress | None = None,
    ) -> results.SyncedEverywhere:
        """Sync all the owner's stores through one private remote. A new one needs `yes`, or is previewed."""
        params = {"remote": remote, "yes": yes, "off": off}
        return cast("results.SyncedEverywhere", self._sync("sync_everywhere", params, progress))

    def resolve(
        self,
        id: str,
        *,
        keep: str | None = None,
        body: str | None = None,
        allow_secret: bool = False,
        **write: Unpack[Write],
    ) -> results.Committed:
        """End a sync conflict: `keep` side "A" (the record) or "B" (the copy beside it), or give a `body`."""
        done = self._write("resolve", id=id, keep=keep, body=body, allow_secret=allow_secret, **write)
        return cast("results.Committed", done)

    def _sync(self, method: str, params: dict[str, Any], progress: OnProgress | None) -> Any:
        """Send a sync request, without retrying.

        A sync has no idempotency key, and a retry would apply `yes` to changes that arrived since.
        """
        params = _without_none(**params) | {"progress": True}
        if "remote" in params:
            params["remote"] = _remote(params["remote"])
        frame, connection = encode(method, self._with_defaults(params, write=True)), None
        try:
            connection = self._transport.connect(method)
            return connection.request(frame, time.monotonic() + self._transport.timeout, progress)
        except Lost as lost:
            failure = unanswered(self._transport.socket, lost)
            if connection is None or not lost.sent:
                raise failure from None
            raise errors.OutcomeUnknown(
                f"the sync may not have finished: {failure.message}",
                "Nothing is lost. Sync again to continue from where it stopped.",
            ) from None
        finally:
            if connection:
                connection.close()

    def _read(self, method: str, /, **params: Any) -> Any:
        return self._transport.call(method, self._with_defaults(params, write=False))

    def _write(self, method: str, /, **params: Any) -> Any:
        return self._transport.call(method, self._with_defaults(params, write=True))

    def _call_with_progress(self, method: str, progress: OnProgress | None, /, **params: Any) -> Any:
        """Call a method that can take minutes, and that writes only if `apply` is set."""
        # Progress is requested even with no callback, since it shows that the daemon is not stuck.
        params = self._with_defaults({**params, "progress": True}, write=bool(params.get("apply")))
        return self._transport.call(method, params, progress)

    def watch(self, after: int | None = None) -> Generator[results.Commit, None, None]:
        """Yield each commit after the seq `after` (default: now), in order and without gaps.

        The watch has its own connection, and no timeout. When the daemon stops, it raises
        Unavailable. Any error that ends it has `details["after"]`, which is where to resume.
        """
        connection, watching = self._subscribe(self._with_defaults({"after": after}, write=False))
        return self._follow(connection, watching["store"], watching["after"])

    def _subscribe(self, params: dict[str, Any]) -> tuple[Connection, protocol.Watching]:
        frame = encode("watch", params)
        try:
            connection = self._transport.connect("watch")
            try:
                return connection, connection.request(frame, time.monotonic() + self._transport.timeout)
            except BaseException:
                connection.close()
                raise
        except Lost as lost:
            raise unanswered(self._transport.socket, lost) from None

    def _follow(
        self, connection: Connection, store: str, after: int
    ) -> Generator[results.Commit, None, None]:
        try:
            while True:
                message = connection.receive(None)
                if message.get("method") == "commit":
                    after = message["params"]["seq"]
                    yield message["params"]
                elif message.get("method") == "dropped":
                    if not isinstance(why := errors.from_json(message["params"]), errors.Busy):
                        raise why
                    # This reader fell behind. Subscribe again to get the missed commits from the journal.
                    connection.close()
                    connection, _ = self._subscribe({"store": store, "after": after})
        except Lost:
            raise errors.Unavailable(
                "the daemon ended the watch", f"Watch again with after={after}.", after=after
            ) from None
        except errors.MemdError as error:
            error.details["after"] = after
            raise
        finally:
            connection.close()

    def _with_defaults(self, params: dict[str, Any], *, write: bool, cwd: bool = False) -> dict[str, Any]:
        """Return the parameters of a method that needs a store, with this client's defaults filled in.

        `cwd` adds the working directory even if a store is named.
        """
        params = _without_none(**params)
        filled = self._session.copy()
        if cwd and "cwd" not in params:
            filled |= _without_none(**environment.location_params())
        if "store" in params:
            params["store"] = environment.store_name_or_path(params["store"])
        elif "cwd" not in params:
            filled |= (
                {"store": self._store} if self._store else _without_none(**environment.location_params())
            )
            filled |= self._scope
        if write:
            filled |= self._writer
            filled["key"] = _new_key()
        for name in _TIME_PARAMS.intersection(params):
            params[name] = _absolute_time(params[name])
        return filled | params


def _new_key() -> str:
    """Return a new idempotency key.

    It starts with the time, so that the keys of a batch share a page of the journal's SQLite index.
    """
    return f"{time.time_ns() >> 20:012x}{os.urandom(10).hex()}"


def _remote(remote: str | os.PathLike[str]) -> str:
    """Return a git remote, with a local path made absolute.

    The daemon has a different working directory. URLs are recognised by git's rule.
    """
    if remote == "":
        raise errors.Invalid("the remote is empty", "Give a git URL or a path.")
    if isinstance(remote, str) and (":" in remote.partition("/")[0] or remote.startswith("-")):
        return remote
    return environment.absolute(remote)


def _without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _absolute_time(when: When) -> str:
    """Return `when` as an absolute ISO time.

    The client resolves it, because the daemon's time zone may differ and a retry must mean the same time.
    """
    from memd import times

    with environment.time_zone():
        return times.iso(times.parse_when(str(when), time.time()), precise=True)
