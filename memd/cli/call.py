"""The state of one memctl run, which every command receives as its first argument."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from memd import paths, phrases
from memd.cli import output
from memd.client import environment, project
from memd.client.api import Client
from memd.client.connection import NoDaemon

if TYPE_CHECKING:
    from memd.client.api import Write

COMPLETE_VARIABLE = "_MEMCTL_COMPLETE"
"""Set by the shell when it runs memctl to ask for completions."""

_Result = TypeVar("_Result")


class Call:
    """Holds the shared options, given before or after the command's name, and makes clients from them."""

    def __init__(self) -> None:
        self.json = False
        self.store: str | None = None
        self.scope: str | None = None
        self.agent: str | None = None
        self.write: Write = {}
        """The options that all writes take: --reason, --actor, --lease and --key."""
        self.exit_code = 0
        """Commands set this before printing, so that it still applies if the reader closes the pipe."""
        self._clients: list[Client] = []
        self._name: str | None = None

    @property
    def named_store(self) -> str | None:
        """The store named by --store, or else by $MEMD_STORE."""
        return environment.default_store() if self.store is None else self.store

    def suggest(self, *words: object, id: str | None = None, store: str | None = None) -> str:
        """Return a memctl command line to paste, for this run's store or for another `store`.

        `id` becomes the command's argument.
        """
        name, *rest = words
        arguments = rest if id is None else [id, *rest]
        return phrases.command(name, *arguments, about=id, store=store or self._store_argument())

    def _store_argument(self) -> str | None:
        """Return what names this run's store in any folder."""
        if self.store and self.scope is None:
            return environment.store_name_or_path(self.resolve(self.store))
        self._name = self._name or self.client().status().get("name")
        return self._name

    def client(self, **options: Any) -> Client:
        """Return a client for the store that the shared options select."""
        store = self.named_store and self.resolve(self.named_store, **options)
        return self.client_for(store, scope=self.scope, agent=self.agent, **options)

    def client_everywhere(self) -> Client:
        """Return a client for --everywhere, after refusing an option that picks one store."""
        for flag, value in (("--store", self.store), ("--scope", self.scope), ("--agent", self.agent)):
            if value is not None:
                raise click.UsageError(f"Give --everywhere or {flag}, not both.")
        return self.client_for(None)

    def client_if_running(self) -> Client:
        """Return a client that never starts the daemon, not even through socket activation."""
        from memd.service import managers

        backend = managers.serving(paths.socket_path())
        if backend and managers.is_waiting(backend):
            hint = f"{backend.NAME} starts it when a command needs it, such as `memctl stores`."
            raise NoDaemon("memd is not running", hint)
        return self.client(autostart=False)

    def store_in_scope(self) -> str | None:
        """Return the path of the store that --scope names, if given, without asking the daemon."""
        if self.scope is None:
            return None
        from memd import protocol
        from memd.config import loader
        from memd.projects import scopes

        where = project.here(
            protocol.InStore,
            store=self.named_store and environment.store_name_or_path(self.named_store),
            scope=self.scope,
            agent=self.agent or os.environ.get("MEMD_AGENT") or None,
        )
        return scopes.choose(where, loader.load()).path

    def client_for(self, store: str | None, **options: Any) -> Client:
        """Return a client for `store` that ignores the shared options. It is closed when the run ends."""
        self._clients.append(Client(store, **options))
        return self._clients[-1]

    def resolve(self, store: str, **options: Any) -> str:
        """Return the store name or path that the user meant by `store`.

        A bare word is a name, unless memd knows no store of that name and such a directory exists.
        """
        if environment.looks_like_path(store) or store == "user" or not os.path.isdir(store):
            return store
        known = self.client_for(None, **options).stores()["stores"]
        return store if any(each["name"] == store for each in known) else environment.absolute(store)

    def report(self, result: _Result, describe: Callable[[_Result], None]) -> None:
        """Print `result`: as JSON with --json, or else by calling `describe`."""
        if self.json:
            output.json(result)
        else:
            describe(result)

    def close(self) -> None:
        for client in self._clients:
            client.close()
