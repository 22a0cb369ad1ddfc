"""own-remote.json: the remote through which the owner's machines sync all stores, and its failures."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import DecodeError, Struct, json

from memd import git, paths, phrases
from memd.config.settings import DAY
from memd.errors import Denied
from memd.projects import claude_code, known_stores
from memd.store import Store, metadata
from memd.sync import addresses
from memd.sync.mirror import Mirror
from memd.sync.repository import shown

WHOLE_REMOTE = ""
"""In place of a store's name, for a failure to reach the remote."""


class Failure(Struct):
    since: float
    last: float
    reason: str
    needs_owner: bool = False
    is_told: bool = False


class OwnRemote(Struct):
    """Stored under these field names."""

    url: str
    failures: dict[str, Failure] = {}
    """By the name of the store."""

    def note(self, name: str, reason: str | None, now: float, *, needs_owner: bool) -> None:
        """Note a store's failure. None ends it."""
        if reason is None:
            self.failures.pop(name, None)
        else:
            failure = self.failures.setdefault(name, Failure(now, now, reason))
            failure.last, failure.reason, failure.needs_owner = now, reason, needs_owner

    def untold(self) -> str:
        """Describe the failures that have lasted a day or cannot end by themselves, and mark them as told."""
        said = []
        for name, failure in self.failures.items():
            if not failure.is_told and (failure.needs_owner or failure.last - failure.since >= DAY):
                failure.is_told = True
                state = "is not syncing" if failure.needs_owner else "has not synced for over a day"
                said.append(f"{name or 'Your memory'} {state}: {failure.reason}")
        return " ".join(said)


def _file() -> Path:
    return Path(paths.state_dir(), "own-remote.json")


def load() -> OwnRemote | None:
    with contextlib.suppress(OSError, DecodeError):
        return json.decode(_file().read_bytes(), type=OwnRemote)
    return None


def save(remote: OwnRemote | None) -> None:
    if remote:
        paths.write_atomically(str(_file()), json.encode(remote))
    else:
        _file().unlink(missing_ok=True)


def check_private(mirror: Mirror, stores: Iterable[Store], cwd: str | None, config_dir: str | None) -> None:
    """Raise Denied if there is evidence that other people read the remote. This fetches from it."""
    address, personal = addresses.of_url(mirror.remote), set[str]()

    def refusal(whose: str) -> Denied:
        return Denied(
            f"{shown(mirror.remote)} is the remote of {whose}, so other people may read it",
            "Make an empty, private repository for your memory, and give that.",
        )

    folders = [cwd, *(each.root for each in known_stores.load_known_stores().sightings)]
    for slug in claude_code.slugs(claude_code.config_dir(config_dir)):
        with contextlib.suppress(PermissionError):
            folders += claude_code.projects_with_slug(slug)
    for store in stores:
        state = store.metadata(metadata.SYNC)
        folders += [store.info.root] if store.info.audience == "team" else store.info.projects
        if "remote" in state and addresses.of_url(state["remote"]) == address:
            if store.info.audience != "user":
                raise refusal(f"the store {store.info.name}")
            personal.add(state["name"])
    for checkout in filter(None, {git.top(folder) for folder in folders if folder and os.path.isdir(folder)}):
        if any(addresses.of_url(url, checkout) == address for url in git.remotes(checkout).values()):
            raise refusal(f"the project {checkout}")
    mirror.fetch_all()
    if not mirror.heads and (others := mirror.single_stores() - personal):
        raise refusal(f"the shared store {phrases.first_few(sorted(others), 3)}")
