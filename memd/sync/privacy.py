"""Whether a remote is fit to hold all of the owner's memory."""

import contextlib
import os
from collections.abc import Iterable

from memd import git, phrases
from memd.errors import Denied
from memd.projects import claude_code, known_stores
from memd.store import Store, metadata
from memd.sync import addresses
from memd.sync.addresses import shown
from memd.sync.mirror import Mirror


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
