"""Keeps every store in step with the owner's remote. Only the event loop uses a `Syncer`.

A round is one fetch, and then a sync of each store that has changed here or there. One runs soon after a
change, and every `sync.every`. A session's start only pulls.
"""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from functools import partial

from memd import protocol, results
from memd.config.loader import USER
from memd.daemon.registry import Registry
from memd.daemon.threads import in_own_thread
from memd.errors import Denied, Invalid, MemdError, explain
from memd.logger import Log
from memd.projects import known_stores, scopes, store_projects
from memd.projects.known_stores import HANDOFFS
from memd.projects.resolve import Choice
from memd.store import Store
from memd.sync import addresses, exchange, membership, mirror, own_remote, preview
from memd.sync import run as sync
from memd.sync.addresses import shown
from memd.sync.membership import LeftAlone, Member
from memd.sync.mirror import Mirror
from memd.sync.own_remote import WHOLE_REMOTE, OwnRemote

_CHECK_SECONDS = 10.0
"""How often it looks for a change. The writes of that time go in one push."""
_FIRST_RETRY_SECONDS = 30.0


class Syncer:
    def __init__(self, registry: Registry, log: Log) -> None:
        self._registry, self._log = registry, log
        self.remote = own_remote.load()
        self.mirror = Mirror(self.remote.url) if self.remote else None
        self._tried: dict[str, exchange.Stamp] = {}
        """By path, each store's state when a round last began."""
        self._synced: dict[str, sync.Reached] = {}
        """By path, where each store's last sync ended, if that had no problem."""
        self._results: dict[str, results.SyncedStore] = {}
        self._left_alone: set[str] = set()
        self._has_hung = False
        """Whether the last fetch failed, and was slow about it."""
        self._rounds = asyncio.Lock()
        self._pulls: set[asyncio.Task[None]] = set()
        registry.on_missing = self.bring

    async def use(self, chosen: Mirror | None) -> None:
        """Make this the owner's remote. None turns the sync off."""
        remote = OwnRemote(chosen.remote) if chosen else None
        await in_own_thread(lambda: own_remote.save(remote))
        self.remote, self.mirror, self._synced = remote, chosen, {}
        await self.drop_other_mirrors()

    def reconsider(self) -> None:
        """Make the next round ask again whether each store that is left alone still has to be.

        A project that is only backed up may also have gained a git remote.
        """
        self._left_alone.clear()
        self._synced = {
            path: each for path, each in self._synced.items() if each.member.joined_by != "backup"
        }

    async def drop_other_mirrors(self) -> None:
        def drop() -> None:
            with contextlib.suppress(FileNotFoundError):
                for other in list(os.scandir(mirror.folder())):
                    if not self.mirror or other.path != self.mirror.folder:
                        shutil.rmtree(other, ignore_errors=True)

        await in_own_thread(drop)

    async def keep_syncing(self) -> None:
        every = self._registry.config.settings.sync.every
        due, retry = 0.0, _FIRST_RETRY_SECONDS
        while True:
            await asyncio.sleep(min(every, _CHECK_SECONDS))
            # The wall clock, which goes on while the machine sleeps.
            if (remote := self.remote) and (not 0 < due - time.time() <= every or self._has_changes()):
                try:
                    await self.round()
                except MemdError:
                    pass  # `failures` has it.
                except Exception as error:
                    self._log.error("internal", exc_info=error)
                due = time.time() + (min(every, retry) if remote.failures else every)
                retry = min(every, 2 * retry) if remote.failures else _FIRST_RETRY_SECONDS

    def stores(self) -> dict[str, Store]:
        """Return the stores that may take part, by path."""
        slots = self._registry.slots.items()
        return {path: slot.store for path, slot in slots if slot.store and slot.known.name != HANDOFFS}

    def _has_changes(self) -> bool:
        return any(
            path not in self._left_alone and self._tried.get(path) != exchange.stamp(store)
            for path, store in self.stores().items()
        )

    async def round(self, wanted: Sequence[Choice] = ()) -> list[results.SyncedStore]:
        """Fetch, and sync each store that has changed or had a problem. Raises if the fetch fails.

        It makes the personal store and the `wanted` ones, if they are missing and the remote has them.
        """
        async with self._rounds:
            before, self._tried = (
                self._tried,
                {p: exchange.stamp(store) for p, store in self.stores().items()},
            )
            await self.fetch()
            unopened = (slot.known for slot in self._registry.slots.values() if not slot.store)
            for choice in (*wanted, *(Choice(known, "") for known in unopened if known.name == USER)):
                await self._make(choice)
            done = []
            for path, store in self.stores().items():
                last = self._results.get(path)
                if (
                    last
                    and not store.offline
                    and self._is_settled(path, exchange.stamp(store), before.get(path))
                ):
                    done.append(last | {"pulled": [], "pushed": []})
                else:
                    done.append(await self.sync(store, protocol.Sync()))
            return done

    def _is_settled(self, path: str, stamp: exchange.Stamp, at_last_round: exchange.Stamp | None) -> bool:
        if path in self._left_alone:
            return stamp == at_last_round
        reached = self._synced.get(path)
        return bool(reached and reached.stamp == stamp and self._has_head(reached))

    def _has_head(self, reached: sync.Reached) -> bool:
        return bool(self.mirror and (self.mirror.heads or {}).get(reached.member.name) == reached.head)

    async def fetch(self) -> None:
        started, reason = time.monotonic(), None
        try:
            await in_own_thread(self.required().fetch_all)
        except MemdError as error:
            reason = f"{error.message.rstrip('.')}. {error.hint}"
            raise
        finally:
            self._has_hung = reason is not None and time.monotonic() - started > 1
            await self._note(WHOLE_REMOTE, reason)

    def required(self) -> Mirror:
        if not self.mirror:
            raise Invalid(
                "this machine has no remote for all its stores yet",
                "Set one up with: memctl sync --everywhere --remote URL",
            )
        return self.mirror

    async def _note(self, name: str, reason: str | None, *, needs_owner: bool = False) -> None:
        if (remote := self.remote) and (reason or name in remote.failures):
            if name not in remote.failures:
                self._log.warning("sync_failing", store=name or None)
            remote.note(name, reason, time.time(), needs_owner=needs_owner)
            await self._save()

    async def _save(self) -> None:
        with contextlib.suppress(OSError):  # Only the count of the day is lost.
            await in_own_thread(lambda: own_remote.save(self.remote))

    async def announcement(self) -> str:
        """Return what to tell the owner now, which is usually nothing."""
        if said := self.remote.untold() if self.remote and self._registry.config.settings.notify else "":
            await self._save()
        return said

    async def sync(self, store: Store, params: protocol.Sync, *, pushes: bool = True) -> results.SyncedStore:
        """Sync one store with what was last fetched. Its failure is in the result, and stops no other."""
        path, copy = store.info.root, self.required()
        done = preview.blank(store.info.name, path, copy.remote)
        self._synced.pop(path, None)
        try:
            member = await in_own_thread(partial(self.member, store, may_change=params.yes))
            if isinstance(member, LeftAlone):
                done["left_alone"] = member.why
                if not store.missing:  # Its return is a change, which has to start a round.
                    self._left_alone.add(path)
            else:
                self._left_alone.discard(path)
                done, reached = await in_own_thread(
                    partial(sync.sync_own, store, params, copy, member, pushes)
                )
                if reached:
                    self._synced[path], self._tried[path] = reached, reached.stamp
        except Exception as cause:
            if not isinstance(cause, MemdError | OSError):
                self._log.error("internal", store=store.info.name, exc_info=cause)
            error = explain(cause, "sync")
            done["ok"] = False
            if isinstance(error, Denied):
                done["needs_owner"] = True
            done["problems"] = [f"{error.message.rstrip('.')}. {error.hint_for(store.info.name)}"]
        if pushes or done["problems"]:
            await self._note(
                store.info.name, next(iter(done["problems"]), None), needs_owner="needs_owner" in done
            )
        self._results[path] = done
        return done

    @staticmethod
    def member(store: Store, *, may_change: bool = False) -> Member | LeftAlone:
        """Blocks."""
        if known_stores.is_merged(store.info.root, known_stores.load_known_stores()):
            return LeftAlone("it was merged into another store")
        if store.missing and not os.path.isdir(store.info.root):
            return LeftAlone("its folder is gone")
        member = membership.of_store(store, may_change=may_change)
        if store.offline and isinstance(member, Member):
            raise store.offline_error()
        return member

    def name_of_missing(self, choice: Choice) -> str | None:
        """Return the name that a store would have, which this machine does not have yet. Blocks."""
        if scopes.audience_of(choice.store, self._registry.config) == "user":
            return USER
        if choice.store.origin == "config" or self._registry.is_forgotten(choice.path):
            return None
        folders = store_projects.folders_of(choice.path)
        return None if membership.is_off(folders) else membership.repository_name(choice.path, folders)

    async def _make(self, choice: Choice) -> Store | None:
        """Make a missing store, if what was last fetched has it."""
        with contextlib.suppress(MemdError):
            heads = await in_own_thread(self.mirror.read_heads) if self.mirror else {}
            if heads and await in_own_thread(lambda: self.name_of_missing(choice)) in heads:
                return (await self._registry.open(choice, make=True)).open_store()
        return None

    async def bring(self, choice: Choice) -> bool:
        """Make a missing store and fill it, without the network. Returns whether the remote had it."""
        if store := await self._make(choice):
            await self.sync(store, protocol.Sync(), pushes=False)
        return store is not None

    async def pull_for_session(self, where: protocol.InStore, seconds: float) -> None:
        """Pull a session's stores. Wait for that at most `seconds`, and not at all if the remote is stuck."""
        if not self.mirror:
            return
        busy_since = self.mirror.busy_since
        is_stuck = self._has_hung or (busy_since is not None and time.monotonic() - busy_since > 2 * seconds)
        self._pulls.add(task := asyncio.create_task(self._pull(where)))
        task.add_done_callback(self._pulls.discard)
        await asyncio.wait([task], timeout=0 if is_stuck else seconds)

    async def _pull(self, where: protocol.InStore) -> None:
        with contextlib.suppress(MemdError):
            await self.fetch()
            await asyncio.gather(
                *(self._pull_store(scope.store) for scope in await self._registry.scopes(where))
            )

    async def _pull_store(self, store: Store) -> None:
        if (reached := self._synced.get(store.info.root)) and self._has_head(reached):
            with contextlib.suppress(MemdError):
                if await in_own_thread(lambda: self.member(store)) == reached.member:
                    return
        await self.sync(store, protocol.Sync(), pushes=False)

    def check_not_own(self, remote: str) -> None:
        """Raise Denied if one store is to be shared through the remote that has all the others. Blocks."""
        if self.remote and addresses.of_url(remote) == addresses.of_url(self.remote.url):
            raise Denied(
                f"{shown(remote)} has all your memory, which everyone who shares this store would read",
                "Give this store another repository.",
            )
