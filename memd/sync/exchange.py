"""Runs one sync: fetch, merge the remote's changes through the store's writer, then push local changes.

Only the caller's thread uses the network. The state that must survive a crash is in the journal's metadata.
`base` is the last remote git commit that the store has merged. `merging` and `pushing` are saved before
each step that advances `base`, so that the next sync can tell whether the step finished.
"""

import os
from collections.abc import Mapping
from typing import Any

from msgspec import structs

from memd import git, phrases, protocol, times
from memd.client import environment
from memd.errors import Busy, Denied, MemdError, from_os
from memd.markdown import credentials
from memd.markdown.text import as_utf8, decode, lines_of
from memd.store import CommitJob, Origin, Snapshot, Store, metadata, origins, writes
from memd.store.draft import Draft
from memd.store.model import layout
from memd.store.model.catalog import Catalog
from memd.store.model.commit import Author
from memd.store.model.document import Doc
from memd.store.model.holds import Hold
from memd.store.model.lease import LeaseCredentials
from memd.sync import accidents, preview, shared_holds, trees
from memd.sync.mirror import Branch
from memd.sync.pairing import Sides, is_page
from memd.sync.pull import Pull
from memd.sync.repository import Notes, OtherHash, PushRejected, Repository
from memd.sync.trees import Files, Tree

_MAX_ATTEMPTS = 5
_MAX_SCANNED_FILES = 2000
"""A store with more files is not scanned before a sync. A write that the watcher has not seen yet waits."""
_MAX_PROBLEMS = 20


class _Cache:
    """Blob ids and git trees that are cached between the syncs of one store."""

    def __init__(self, store: Store) -> None:
        self.blob_ids = trees.BlobIds()
        self.trees: dict[str, Tree] = {}

    def close(self) -> None:
        self.trees.clear()


Stamp = tuple[int, Mapping[str, Hold]]


def stamp(store: Store) -> Stamp:
    """Return a value that changes whenever the store has something new to push."""
    return store.seq, store.holds


class Exchange:
    def __init__(
        self, store: Store, params: protocol.Sync, repository: Repository, *, pushes: bool = True
    ) -> None:
        self.store, self.params, self.repository, self.pushes = store, params, repository, pushes
        self.state = self.store.metadata(metadata.SYNC)
        self.cache = self.store.attached(_Cache)
        self.is_own = isinstance(repository, Branch)
        self.has_fetched = False
        self.pushed_from: Stamp | None = None
        self._started_from: dict[str, int] = {}
        """The `seq` and `inode` to save, once an attempt has run to its end."""
        self.result = preview.blank(
            store.info.name, store.info.root, repository.remote, self.state.get("name", "")
        )
        self.result["seq"] = store.seq

    def _save_state(self, **values: Any) -> None:
        """Save the values that changed to the store's sync metadata."""
        if changed := {key: value for key, value in values.items() if self.state.get(key) != value}:
            self.store.save_metadata(metadata.SYNC, changed).result()
            self.state = self.store.metadata(metadata.SYNC)

    def run(self) -> None:
        """Sync, retrying if another machine pushes first. Failures go to the result's `problems`."""
        problems = self.result["problems"]
        try:
            self.repository.prepare()
            for remaining in reversed(range(_MAX_ATTEMPTS)):
                try:
                    self._attempt()
                    break
                except (PushRejected, OtherHash):
                    if not remaining:
                        raise
        except OSError as error:
            problems.append(from_os("use memd's copy of the remote", error).message)
        except MemdError as error:
            if isinstance(error, Denied) and self.is_own:
                self.result["needs_owner"] = True
            problems.append(f"{error.message.rstrip('.')}. {error.hint_for(self.store.info.name)}")
        self.result["conflicts"] = sorted(self.store.look_up(Catalog.conflicts))
        problems[:] = [credentials.redact(each) for each in dict.fromkeys(problems)][:_MAX_PROBLEMS]
        self.result["seq"], self.result["ok"] = self.store.seq, not (problems or self.result["conflicts"])
        last = {"time": times.iso(self.store.info.clock.now()), "problems": problems}
        self._save_state(last=last, **self._started_from)
        counts = {key: len(self.result[key]) for key in ("pulled", "pushed", "conflicts", "problems")}
        self.store.info.log.info("sync", seq=self.store.seq, actor=self.params.actor or "memd", **counts)

    def _attempt(self) -> None:
        """Fetch, merge and push once."""
        head, self.has_fetched = self.repository.fetch(), True
        self.store.refresh(_MAX_SCANNED_FILES)
        if unfinished := git.unfinished(self.store.info.root):
            raise Busy(
                f"nothing was synced, since {unfinished}", "See `git status`, and sync when it is done."
            )
        start = {"seq": self.store.seq, "inode": os.stat(self.store.info.root).st_ino}
        base, theirs = self._base(head), self._tree(head)
        if base and self._is_remade(self._tree(base), start["inode"]):
            self.store.info.log.warning("sync_rejoined")
            self._save_state(base=None, refused=None, stuck=None)
            base = None
        # Check before the pull too. A restore after a pull would take back the other machines' changes.
        self._check_push(self.store.snapshot(), self._tree(base), theirs)
        self.result["problems"] += [
            f"{path} in the remote {why}, and is ignored" for path, why in theirs.ignored.items()
        ]
        if head and (head != base or self.state.get("refused")):
            notes = self.repository.notes(base, head)
            if self.is_own:
                notes = notes._replace(holds=self._pull_holds(base, head))
            old = self._common_past(head) if self.is_own and not base else self._tree(base)
            self._pull(old, theirs, head, notes)
        self.cache.trees = {head: theirs} if head else {}
        if self.pushes:
            before_push = stamp(self.store)
            if not self.store.info.settings.read_only:
                self._push(theirs, head)
            self.pushed_from = before_push
            self._started_from = start

    def _common_past(self, head: str) -> Tree:
        """Return the files that the branch once had just as they are here, as a base for a store that joins.

        Otherwise a store that comes from an old name, or has lost its journal, would revive removed notes.
        """
        past = self.repository.past_versions(head)
        return Tree({path: id for path, id in self._ours()[1].items() if (path, id) in past}, {})

    def _pull_holds(self, base: str | None, head: str) -> shared_holds.Table:
        """Apply the remote's holds to the text that is here already, and return them."""
        old, new = self.repository.holds(base), self.repository.holds(head)
        if old or new:
            same = {path for path, id in self._ours()[1].items() if self._tree(head).files.get(path) == id}
            self.store.update_holds(
                lambda view, ours: shared_holds.before_pull(view, ours, old, new, same)
            ).result()
        return new

    def _is_remade(self, base: Tree, inode: int) -> bool:
        snapshot, ours = self._ours()
        since = self.state.get("seq", 0)
        # Neither sign is enough: memd may have been down, and a new folder may get the old one's inode.
        went_missing = self.store.metadata(metadata.STORE).get("missing_at", -1) >= since
        new_folder = went_missing or inode != self.state.get("inode", inode)
        return accidents.is_remade(snapshot.history(), since, base.files, ours, new_folder=new_folder)

    def _check_push(self, snapshot: Snapshot, base: Tree, theirs: Tree) -> None:
        if not (self.params.yes or self.store.info.settings.read_only):
            empty = self.repository.blob_id(b"")
            shared = {path for path, id in theirs.files.items() if path in base.files and id != empty}
            total = sum(layout.role_of(path) == "record" for path in theirs.files)
            accidents.check_push(snapshot, self.state.get("seq", 0), shared, total)

    def _base(self, head: str | None) -> str | None:
        """Save and return the merge base: the last git commit that both the store and the remote have."""
        state, base = self.state, self.state.get("base")
        if (merging := state.get("merging")) and self.store.history().has_key(merging["key"]):
            base = merging["head"]
        if (
            head
            and (pushing := state.get("pushing"))
            and self.repository.common_ancestor(pushing, head) == pushing
        ):
            base = pushing
        # If the remote was rewound or replaced, the changes that it lost must be pushed again.
        base = self.repository.common_ancestor(base, head) if base and head else None
        self._save_state(base=base, merging=None, pushing=None)
        return base

    def _tree(self, commit: str | None) -> Tree:
        known = self.cache.trees
        if commit and commit not in known:
            checked = next(iter(known.values()), Tree({}, {})).files
            known[commit] = trees.read_tree(self.repository, commit, self.store.folder.notebook, checked)
        return known[commit] if commit else Tree({}, {})

    def _ours(self) -> tuple[Snapshot, Files]:
        snapshot = self.store.snapshot()
        return snapshot, self.cache.blob_ids.of(snapshot.catalog, snapshot.read, self.repository)

    def _pull(self, old: Tree, new: Tree, head: str, notes: Notes) -> None:
        """Merge the remote's changes from `old` to `new` into the store, as one commit."""
        store, ours = self.store, self._ours()[1]
        # A refused file was never merged, so it is not in the base. An ignored file is not a removal.
        base = {path: id for path, id in old.files.items() if path not in self.state.get("refused", ())}
        # A file that could not follow the remote's move is still, in the base, where it is here.
        was_stuck = {new: path for new, path in self.state.get("stuck", {}).items() if new in old.files}
        base |= {path: old.files[new] for new, path in was_stuck.items()}
        moves = {path: new for new, path in was_stuck.items()} | dict(notes.moves)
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
        stuck: dict[str, str] = {}
        versions: dict[str, tuple[str, str]] = {}

        def holds(draft: Draft, current: Mapping[str, Hold]) -> shared_holds.Changes:
            return shared_holds.with_pull(draft, current, notes.holds or {}, versions)

        def plan(draft: Draft) -> None:
            current = self.cache.blob_ids.of(draft, draft.read, self.repository)
            pull = Pull(draft, Sides(base, current, theirs, moves, blob), notes.touched)
            pull.plan(store.history().trail())
            if not self.params.yes:
                accidents.check_pull(draft)
            draft.affected_ids = dict.fromkeys(
                id for id, _, _ in draft.differences() if layout.is_record_or_index(id)
            )
            pulled[:] = draft.changed_ids()
            refused.update(pull.refused)
            stuck.update(pull.stuck)
            versions.update(pull.versions)

        key = f"sync-{os.urandom(12).hex()}"
        self._save_state(
            merging={"head": head, "key": key},
            refused=sorted({*self.state.get("refused", ()), *refused}) or None,
        )
        author = Author("sync", "sync", writes.author_of(self.params, f"pull {head[:12]}").reason)
        lease = LeaseCredentials(self.params.lease, self.params.session)
        job = CommitJob(
            plan=plan, author=author, credentials=lease, key=key, fingerprint=head, may_be_long=True
        )
        job.holds = holds if self.is_own else None
        done = self.store.commit(job).result()
        self._keep_origins(notes, done["seq"] if done["changed"] else None)
        self._save_state(base=head, merging=None, refused=sorted(refused) or None, stuck=stuck or None)
        self.result["pulled"] += pulled
        self.result["problems"] += [f"{path} was not pulled: {why}" for path, why in refused.items()]

    def _keep_origins(self, notes: Notes, seq: int | None) -> None:
        """Save the origins of the lines that the pull, commit `seq`, has brought."""
        history, carried = self.store.history(), {}
        known = history.origins()
        for id in {*map(origins.shared_id, history.files_changed(seq))} if seq else ():
            step = next(known.steps(id, (seq or 0) - 1))
            doc = self.store.doc(id)
            said = notes.origins.get(doc.path if doc else "", {})
            carried[id] = {
                key: said.get(key) or notes.origins[""][key]
                for key in step.after.keys() - step.before.keys()
                if key in notes.origins[""]
            }
        if carried:
            self.store.carry_origins(carried).result()

    def _push(self, theirs: Tree, head: str | None) -> None:
        """Push the files that differ from `theirs`, except those with a secret or an unsafe name."""
        store, (snapshot, ours) = self.store, self._ours()
        catalog, history = snapshot.catalog, snapshot.history()
        if store.offline:
            raise store.offline_error()
        self._check_push(snapshot, theirs, theirs)
        skipped = {*self.state.get("refused", ()), *self.state.get("stuck", {}).values(), *store.unreadable}
        changed = [
            doc for path, id in ours.items() if theirs.files.get(path) != id and (doc := catalog.at(path))
        ]
        removed = theirs.files.keys() - ours.keys() - skipped
        files: dict[str, bytes | None] = dict.fromkeys(removed)
        dismissed, audit = store.metadata(metadata.DISMISSED), phrases.command("audit", store=store.info.name)
        for doc in (doc for doc in changed if doc.path not in skipped):
            data = snapshot.read(doc)
            if not layout.is_plain_path(doc.path):
                self.result["problems"].append(
                    f"{doc.path!r} was not pushed: other machines would refuse its name"
                )
            elif (
                any(credentials.find(decode(as_utf8(data)).text))
                and dismissed.get(f"secret {doc.path}") != doc.hash
            ):
                self.result["problems"].append(
                    f"{doc.path} was not pushed: it holds a secret. See `{audit}`."
                )
                # If the record was moved locally, do not delete its old path from the remote.
                for path in history.paths_of(doc.id):
                    files.pop(path, None)
            else:
                files[doc.path] = data
        held, holds_differ = None, False
        if self.is_own:
            differing = {
                path for path in ours.keys() | theirs.files.keys() if ours.get(path) != theirs.files.get(path)
            }
            their_holds = self.repository.holds(head)
            table = shared_holds.to_push(catalog, store.holds, their_holds, differing - files.keys())
            held = table if table or their_holds else None
            holds_differ = shared_holds.differ(catalog, table, their_holds)
        if not (files or holds_differ):
            return
        names = sorted(files)
        trail = history.trail()
        last_versions = ((path, trail.last_at(path)) for path in removed if path in files)
        moves = {
            path: doc.path
            for path, previous in last_versions
            if previous and (doc := catalog.doc(previous.id))
        }
        touched = {
            (doc.path, ours[doc.path]): doc.touched for doc in changed if files.get(doc.path) and not doc.page
        }
        written = self._origins_to_push(snapshot, theirs, [doc for doc in changed if files.get(doc.path)])
        commit = self.repository.commit(head, files, Notes(moves, touched, written, held))
        self._save_state(pushing=commit)
        self.repository.push(commit)
        self._save_state(base=commit, pushing=None)
        pushed = {path: id for path, id in theirs.files.items() if path not in files}
        pushed |= {path: ours[path] for path, data in files.items() if data is not None}
        self.cache.trees = {
            commit: Tree(pushed, {p: why for p, why in theirs.ignored.items() if p not in files})
        }
        self.result["pushed"] += [
            doc.id if (doc := catalog.at(path)) else layout.id_of(path) for path in names
        ]

    def _origins_to_push(
        self, snapshot: Snapshot, theirs: Tree, docs: list[Doc]
    ) -> dict[str, dict[int, Origin]]:
        """Return the origins of the lines that these files have, and the remote's versions lack."""
        blobs = self.repository.read({theirs.files[doc.path] for doc in docs if doc.path in theirs.files})
        known, owner, found = snapshot.history().origins(), environment.user(), {}
        for doc in docs:
            pushed = decode(blobs.get(theirs.files.get(doc.path, ""), b"")).text
            old = {*map(origins.key_of, lines_of(pushed))}
            lines = filter(str.strip, lines_of(decode(snapshot.read(doc)).text))
            new = {*map(origins.key_of, lines)} - old
            # The git commit's author stands for the owner.
            found[doc.path] = {
                key: structs.replace(origin, actor="") if origin.actor == owner else origin
                for key, origin in known.to_push(doc.id, new, self.state.get("seq", 0)).items()
            }
        return found
