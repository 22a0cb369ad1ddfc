"""One sync: fetch, merge what arrived through the store's queue, and push what is ours.

The network is used only on the caller's thread. All that has to outlast a kill is in the journal: `base`,
the remote commit that the store has merged, and before each step that moves it, how to tell if it happened.
"""

import os
import re
import threading
from typing import Any

from memd import protocol, results, times
from memd.errors import Invalid, MemdError, Unavailable, from_os
from memd.markdown import credentials
from memd.markdown.text import decode
from memd.store import CommitJob, Snapshot, Store, metadata
from memd.store.model import layout
from memd.store.model.catalog import Catalog
from memd.store.model.commit import Author
from memd.store.model.lease import LeaseCredentials
from memd.store.plan.draft import Draft
from memd.sync import trees
from memd.sync.pairing import Sides, is_page
from memd.sync.pull import Pull
from memd.sync.repository import PushRejected, Repository, blob_id, shown
from memd.sync.trees import Files, Tree

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_ROUNDS = 5
_WALKED_FILES = 2000
"""Past this, an outside write that the watcher has yet to see goes with the next sync."""
_SHOWN = 20


class _Memory:
    """What one sync leaves for the next, to spare it work."""

    def __init__(self, store: Store) -> None:
        self.blob_ids = trees.BlobIds()
        self.trees: dict[str, Tree] = {}

    def close(self) -> None:
        self.trees.clear()


_turns: dict[str, threading.Lock] = {}


def is_set_up(store: Store) -> bool:
    return "remote" in store.metadata(metadata.SYNC)


def status(store: Store) -> results.SyncState | None:
    notes: metadata.SyncMetadata = {} if store.failed else store.metadata(metadata.SYNC)
    if "remote" not in notes:
        return None
    last = notes.get("last")
    remote, name = shown(notes["remote"]), notes["name"]
    return {
        "remote": remote,
        "name": name,
        "last": last["time"] if last else None,
        "problems": last["problems"] if last else [],
    }


def sync(store: Store, params: protocol.Sync) -> results.Synced:
    with _turns.setdefault(store.info.state_dir, threading.Lock()):
        if store.offline:
            raise store.offline_error()
        attempt = _Sync(store, params)
        if not params.off:
            attempt.run()
        return attempt.result


def job(store: Store) -> str:
    done = sync(store, protocol.Sync())
    if done["problems"]:
        raise Unavailable(done["problems"][0])
    return (
        f"pulled: {len(done['pulled'])}, pushed: {len(done['pushed'])}, conflicts: {len(done['conflicts'])}"
    )


class _Sync:
    def __init__(self, store: Store, params: protocol.Sync) -> None:
        self.store, self.params = store, params
        self.notes = self.store.metadata(metadata.SYNC)
        self._set_up()
        remote, name = self.notes.get("remote", ""), self.notes.get("name", "")
        self.repository = Repository(os.path.join(self.store.info.derived_dir, "sync.git"), remote, name)
        self.memory = self.store.attached(_Memory)
        self.result: results.Synced = {
            "remote": shown(remote),
            "name": name,
            "ok": True,
            "seq": self.store.seq,
            "pulled": [],
            "pushed": [],
            "conflicts": [],
            "problems": [],
        }

    def _note(self, **values: Any) -> None:
        if changed := {key: value for key, value in values.items() if self.notes.get(key) != value}:
            self.store.save_metadata(metadata.SYNC, changed).result()
            self.notes = self.store.metadata(metadata.SYNC)

    def _set_up(self) -> None:
        params = self.params
        if params.off:
            return self._note(**dict.fromkeys(self.notes))
        remote, name = params.remote or self.notes.get("remote"), params.name or self.notes.get("name")
        if not remote or not name:
            raise Invalid(
                "this store has no remote yet", "Give both once: memctl sync --remote URL --name NAME"
            )
        if not _NAME.fullmatch(name) or ".." in name or name.endswith((".", ".lock")):
            raise Invalid(
                f"{name[:60]!r} cannot name a store in a remote", "Use letters, digits, _, - and dots."
            )
        if remote.startswith("-") or not remote.isprintable() or not (":" in remote or os.path.isabs(remote)):
            raise Invalid(f"{shown(remote)[:100]!r} is not a remote", "Give a git URL, or an absolute path.")
        if name != self.notes.get("name"):  # What was merged says nothing about another store.
            self._note(**dict.fromkeys(self.notes))
        return self._note(remote=remote, name=name)

    def run(self) -> None:
        problems = self.result["problems"]
        try:
            self.repository.prepare()
            for remaining in reversed(range(_ROUNDS)):
                try:
                    self._round()
                    break
                except PushRejected:
                    if not remaining:
                        raise
        except OSError as error:
            problems.append(from_os("use memd's copy of the remote", error).message)
        except MemdError as error:
            problems.append(f"{error.message.rstrip('.')}. {error.hint}")
        self.result["conflicts"] = sorted(self.store.look_up(Catalog.conflicts))
        problems[:] = [credentials.redact(each) for each in dict.fromkeys(problems)][:_SHOWN]
        self.result["seq"], self.result["ok"] = self.store.seq, not (problems or self.result["conflicts"])
        self._note(last={"time": times.iso(self.store.info.clock.now()), "problems": problems})
        counts = {key: len(self.result[key]) for key in ("pulled", "pushed", "conflicts", "problems")}
        self.store.info.log.info("sync", seq=self.store.seq, actor=self.params.actor or "memd", **counts)

    def _round(self) -> None:
        head = self.repository.fetch()
        self.store.refresh(_WALKED_FILES)
        base = self._base(head)
        theirs = self._tree(head)
        self.result["problems"] += [
            f"{path} in the remote {why}, and is ignored" for path, why in theirs.ignored.items()
        ]
        if head and (head != base or self.notes.get("refused")):
            self._pull(self._tree(base), theirs, head, self.repository.moves(base, head))
        self.memory.trees = {head: theirs} if head else {}
        if not self.store.info.settings.read_only:
            self._push(theirs, head)

    def _base(self, head: str | None) -> str | None:
        """The last commit that both the store and the remote have."""
        notes, base = self.notes, self.notes.get("base")
        if (merging := notes.get("merging")) and self.store.history().has_key(merging["key"]):
            base = merging["head"]
        if (
            head
            and (pushing := notes.get("pushing"))
            and self.repository.common_ancestor(pushing, head) == pushing
        ):
            base = pushing
        # If the remote was rewound or replaced, what it has lost is ours to push again.
        base = self.repository.common_ancestor(base, head) if base and head else None
        self._note(base=base, merging=None, pushing=None)
        return base

    def _tree(self, commit: str | None) -> Tree:
        known = self.memory.trees
        if commit and commit not in known:
            checked = next(iter(known.values()), Tree({}, {})).files
            known[commit] = trees.read_tree(self.repository, commit, self.store.folder.notebook, checked)
        return known[commit] if commit else Tree({}, {})

    def _ours(self) -> tuple[Snapshot, Files]:
        copy = self.store.snapshot()
        return copy, self.memory.blob_ids.of(copy.catalog, copy.read)

    def _pull(self, old: Tree, new: Tree, head: str, moves: dict[str, str]) -> None:
        store, ours = self.store, self._ours()[1]
        # A file that was refused was never merged, and one that is ignored now has not been removed.
        base = {path: id for path, id in old.files.items() if path not in self.notes.get("refused", ())}
        theirs = new.files | {
            path: base[path]
            for path in (*new.ignored, layout.INDEX)
            if path in base and path not in new.files
        }
        refused = {path: why for path, why in store.unreadable.items() if theirs.get(path) != base.get(path)}
        theirs = {path: id for path, id in theirs.items() if path not in refused} | {
            p: base[p] for p in refused if p in base
        }
        differing = (
            p
            for p in base.keys() | theirs.keys()
            if base.get(p) != theirs.get(p) or p not in ours or is_page(p)
        )
        blobs = self.repository.read({side[p] for p in differing for side in (base, theirs) if p in side})

        def blob(id: str) -> bytes:
            return blobs[id] if id in blobs else self.repository.read([id])[id]

        pulled: list[str] = []

        def plan(draft: Draft) -> None:
            pull = Pull(draft, Sides(base, self.memory.blob_ids.of(draft, draft.read), theirs, moves, blob))
            pull.plan(store.history().trail(), yes=self.params.yes)
            draft.affected_ids = dict.fromkeys(
                id for id, _, _ in draft.differences() if layout.is_record_or_index(id)
            )
            pulled[:] = draft.changed_ids()
            refused.update(pull.refused)

        key = f"sync-{os.urandom(12).hex()}"
        self._note(
            merging={"head": head, "key": key},
            refused=sorted({*self.notes.get("refused", ()), *refused}) or None,
        )
        author = Author("sync", "sync", self.params.reason or f"pull {head[:12]}")
        lease = LeaseCredentials(self.params.lease, self.params.session)
        self.store.commit(
            CommitJob(plan=plan, author=author, credentials=lease, key=key, fingerprint=head)
        ).result()
        self._note(base=head, merging=None, refused=sorted(refused) or None)
        self.result["pulled"] += pulled
        self.result["problems"] += [f"{path} was not pulled: {why}" for path, why in refused.items()]

    def _push(self, theirs: Tree, head: str | None) -> None:
        store, (copy, ours) = self.store, self._ours()
        catalog, history = copy.catalog, copy.history()
        if store.offline:
            raise store.offline_error()
        untouchable = {*self.notes.get("refused", ()), *store.unreadable}
        changed = [
            doc for path, id in ours.items() if theirs.files.get(path) != id and (doc := catalog.at(path))
        ]
        gone = theirs.files.keys() - ours.keys() - untouchable
        files: dict[str, bytes | None] = dict.fromkeys(gone)
        dismissed = store.metadata(metadata.DISMISSED)
        for doc in (doc for doc in changed if doc.path not in untouchable):
            data = copy.read(doc)
            if not layout.is_plain_path(doc.path):
                self.result["problems"].append(
                    f"{doc.path!r} was not pushed: other machines would refuse its name"
                )
            elif any(credentials.find(decode(data).text)) and dismissed.get(f"secret {doc.path}") != doc.hash:
                self.result["problems"].append(
                    f"{doc.path} was not pushed: it holds a secret. See `memctl audit`."
                )
                # If it has moved here, the others must keep it where it was.
                for path in history.paths_of(doc.id):
                    files.pop(path, None)
            else:
                files[doc.path] = data
        if not files:
            return
        names = sorted(files)
        trail = history.trail()
        lasts = ((path, trail.last_at(path)) for path in gone if path in files)
        moves = {path: doc.path for path, was in lasts if was and (doc := catalog.doc(was.id))}
        commit = self.repository.commit(head, files, moves)
        self._note(pushing=commit)
        self.repository.push(commit)
        self._note(base=commit, pushing=None)
        pushed = {path: id for path, id in theirs.files.items() if path not in files}
        pushed |= {path: blob_id(data) for path, data in files.items() if data is not None}
        self.memory.trees = {
            commit: Tree(pushed, {p: why for p, why in theirs.ignored.items() if p not in files})
        }
        self.result["pushed"] += [
            doc.id if (doc := catalog.at(path)) else layout.id_of(path) for path in names
        ]
