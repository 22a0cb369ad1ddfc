"""Which stores go to the owner's remote, and under which name. All of it blocks.

Stores with the same name are one. A project's name comes from its git remote. One that has none gets a
random name, which no other machine has until the owner gives it there.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from memd import git, protocol
from memd.config.loader import USER
from memd.errors import Denied, Invalid
from memd.phrases import Hint
from memd.projects import claude_code, store_projects
from memd.store import Store, metadata
from memd.sync import addresses
from memd.sync.repository import check_name


class Member(NamedTuple):
    name: str
    joined_by: metadata.JoinedBy


class LeftAlone(NamedTuple):
    why: str


def of_store(store: Store, *, may_change: bool = False) -> Member | LeftAlone:
    """Raises Denied if the store was one repository's and is now another's, unless it `may_change`."""
    state, info = store.metadata(metadata.SYNC), store.info
    joined_by = state.get("joined_by")
    if why := never_joins(store) or ("its sync was turned off" if state.get("is_off") else None):
        return LeftAlone(why)
    if info.audience == "user":
        return Member(USER, "owner")
    if joined_by == "owner":
        return Member(state["name"], joined_by)
    folders = store_projects.folders_of(info.root, info.projects)
    if is_off(folders):
        return LeftAlone("auto memory is off for its project")
    if not (folders or joined_by or claude_code.slug_of_memory(info.root)):
        return LeftAlone("it is no project's memory")
    # Others may read a folder that the config names, so the project's private notes must not flow into it.
    name = None if info.projects else repository_name(info.root, folders)
    if joined_by == "repository" and (not folders or name == state["name"]):
        return Member(state["name"], joined_by)
    if joined_by == "repository" and not may_change:
        raise Denied(
            "its project's git remote has changed, so nothing was synced",
            Hint(
                "If it is the same project, take its notes along with ",
                ["sync", "--yes"],
                ". If not, first move the old project's notes out of this store.",
            ),
        )
    if name:
        return Member(name, "repository")
    backup = state["name"] if joined_by == "backup" else f"{_readable(info.name)}-{os.urandom(4).hex()}"
    return Member(backup, "backup")


def is_off(folders: Iterable[str]) -> bool:
    return any(claude_code.is_off_in(folder, claude_code.config_dir()) for folder in folders)


def follow_request(store: Store, params: protocol.Sync) -> None:
    """Save the name that the owner gives a store, or that they take it out or put it back."""
    state = store.metadata(metadata.SYNC)
    is_out, changed = state.get("is_off"), dict[str, object](is_off=params.off or None)
    if not (params.off or params.name or is_out):
        return
    if not params.is_owners:
        raise Denied("only the owner chooses what is synced", "Ask the user to run this in a terminal.")
    if params.name and not params.off and not never_joins(store):
        if (params.name == USER) != (store.info.audience == "user"):
            raise Invalid(f"the personal store, and no other, has the name {USER}", "Give another --name.")
        check_name(params.name)
        forgotten = {} if params.name == state.get("name") else dict.fromkeys(state)
        changed = {**forgotten, **changed, "name": params.name, "joined_by": "owner"}
    store.save_metadata(metadata.SYNC, changed).result()


def never_joins(store: Store) -> str | None:
    """Return why the store stays out of the owner's remote, whatever its name."""
    if "remote" in store.metadata(metadata.SYNC):
        return "it has a remote of its own"
    if store.info.audience == "team":
        return "it is a team's"
    return "it is committed in its repository" if git.tracked(store.info.root, ".") else None


def repository_name(root: str, folders: Iterable[str]) -> str | None:
    """Return the name of the store at `root`, if all its projects' `folders` are clones of one repository."""
    if root in (os.path.realpath(each.path) for each in claude_code.user_memories(claude_code.config_dir())):
        return None  # Every project shares it, however few memd has seen.
    found = {
        addresses.of_checkout(folder) if git.top(folder) == folder == git.main_checkout(folder) else None
        for folder in folders
    }
    if len(found) != 1 or not (address := found.pop()):
        return None
    return f"{_readable(address)}-{hashlib.sha256(os.fsencode(address)).hexdigest()[:12]}"


def _readable(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[-60:].strip("-") or "project"
