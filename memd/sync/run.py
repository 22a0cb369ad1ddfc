"""Chooses a store's remote and its name there, and runs its syncs, one at a time."""

import os
import threading
from collections.abc import Mapping
from typing import NamedTuple

from memd import git, phrases, protocol, results
from memd.errors import Busy, Denied, Invalid, Unavailable
from memd.phrases import Hint
from memd.store import Store, metadata
from memd.sync.addresses import shown
from memd.sync.exchange import Exchange, Stamp
from memd.sync.membership import Member
from memd.sync.mirror import Branch, Mirror
from memd.sync.own_remote import WHOLE_REMOTE, OwnRemote
from memd.sync.repository import Repository, check_name, check_remote

_NAMED = 20


_locks: dict[str, threading.Lock] = {}


def is_set_up(store: Store) -> bool:
    return "remote" in store.metadata(metadata.SYNC)


def status(store: Store, own_remote: OwnRemote | None = None) -> results.SyncState | None:
    """Return the store's remote and the outcome of its last sync, or None if it is not synced."""
    state: metadata.SyncMetadata = {} if store.failed else store.metadata(metadata.SYNC)
    own = None if "remote" in state else own_remote
    if "name" not in state or state.get("is_off") or not (url := own.url if own else state.get("remote")):
        return None
    last = state.get("last")
    failures = (own.failures.get(name) for name in (WHOLE_REMOTE, store.info.name)) if own else ()
    problems = [*(failure.reason for failure in failures if failure), *(last["problems"] if last else ())]
    return {
        "remote": shown(url),
        "name": state["name"],
        "last": last["time"] if last else None,
        "problems": list(dict.fromkeys(problems)),
    }


class Reached(NamedTuple):
    """A state of a store and one of its branch, between which there is nothing to sync."""

    stamp: Stamp
    member: Member
    head: str | None


def _lock_of(store: Store) -> threading.Lock:
    return _locks.setdefault(store.info.state_dir, threading.Lock())


def sync(store: Store, params: protocol.Sync, *, stays_out: bool = False) -> results.Synced:
    """Sync the store, or forget its remote if `params.off` is set. One sync of a store runs at a time.

    With `stays_out`, a store whose remote is forgotten does not join the owner's.
    """
    with _lock_of(store):
        if store.offline:
            raise store.offline_error()
        before = store.metadata(metadata.SYNC)
        remote, name = ("", "") if params.off else _chosen(store, params)
        _join(store, {"remote": remote, "name": name} if remote else {"is_off": stays_out or None})
        exchange = Exchange(
            store, params, Repository(os.path.join(store.info.derived_dir, "sync.git"), remote, name)
        )
        if not params.off:
            exchange.run()
            if not exchange.has_fetched and remote != before.get("remote"):  # Perhaps it was mistyped.
                store.save_metadata(metadata.SYNC, {**dict.fromkeys(exchange.state), **before}).result()
        return exchange.result


def sync_own(
    store: Store, params: protocol.Sync, mirror: Mirror, member: Member, pushes: bool
) -> tuple[results.SyncedStore, Reached | None]:
    """Sync the store with what was last fetched of the owner's remote."""
    with _lock_of(store):
        if is_set_up(store):
            raise Busy("the store was given a remote of its own meanwhile", "Sync again.")
        _join(store, member._asdict())
        exchange = Exchange(store, params, branch := Branch(mirror, member.name), pushes=pushes)
        branch.is_current = "pushing" not in exchange.state
        exchange.run()
        if exchange.pushed_from is None or exchange.result["problems"]:
            return exchange.result, None
        return exchange.result, Reached(exchange.pushed_from, member, exchange.state.get("base"))


def _join(store: Store, wanted: Mapping[str, object]) -> None:
    """Save the store's place in a remote. What else is saved applies only to the old place."""
    state = store.metadata(metadata.SYNC)
    is_same = state.get("name") == wanted.get("name") and ("remote" in state) == ("remote" in wanted)
    if (
        changed := {key: value for key, value in wanted.items() if state.get(key) != value}
        if is_same
        else ({**dict.fromkeys(state), **wanted})
    ):
        store.save_metadata(metadata.SYNC, changed).result()


def _chosen(store: Store, params: protocol.Sync) -> tuple[str, str]:
    """Return the remote and the name that a sync is to use."""
    state = store.metadata(metadata.SYNC) if is_set_up(store) else {}
    remote, name = params.remote or state.get("remote"), params.name or state.get("name")
    if not remote or not name:
        raise Invalid(
            "this store has no remote yet",
            Hint(
                "To share it, run ",
                ["sync", "--remote", "URL", "--name", "NAME"],
                ". For all your machines: memctl sync --everywhere --remote URL",
            ),
        )
    check_name(name)
    check_remote(remote)
    if (remote, name) != (state.get("remote"), state.get("name")):
        _check_meant(store, params, remote, name)
    return remote, name


def _check_meant(store: Store, params: protocol.Sync, remote: str, name: str) -> None:
    """Raise unless the owner clearly means this store to go to a new remote."""
    command: list[object] = ["sync", "--remote", shown(remote), "--name", name]
    if not params.is_owners:
        raise Denied("only the owner gives a store a remote", Hint("Ask the user to run: ", command))
    if params.cwd and params.store is None and params.scope is None and not params.yes:
        store.refresh()
        ids = sorted(doc.id for doc in store.snapshot().catalog.docs())
        raise Invalid(
            f"no store was named, so this would push {store.info.name} ({store.info.root}) to "
            f"{shown(remote)}: {phrases.first_few(ids, _NAMED)}",
            "For another store, add --store NAME. If you mean this one, add --yes.",
            ids=ids,
        )


def job(store: Store) -> str:
    """Run a scheduled sync and return a one-line summary. Raise Unavailable if it had a problem."""
    if unfinished := git.unfinished(store.info.root, stashes=True):
        return f"waited for git: {unfinished}"
    done = sync(store, protocol.Sync())
    if done["problems"]:
        raise Unavailable(done["problems"][0])
    return (
        f"pulled: {len(done['pulled'])}, pushed: {len(done['pushed'])}, conflicts: {len(done['conflicts'])}"
    )
