"""stores.json: the stores that memd has served, and what it has seen and been told of their projects."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from typing import Literal

import msgspec
from filelock import lock_descriptor
from msgspec import Struct

from memd import git, paths, system
from memd.config.loader import USER

Origin = Literal["config", "claude", "agent", "client", "user"]
"""How memd found a store: in the config, among Claude Code's folders or another agent's, named by a client,
or built in."""
INDEX = "MEMORY.md"
HANDOFFS = "handoffs"
"""The name of the built-in store that holds handoffs."""


class Known(Struct, frozen=True):
    """A store's name and location."""

    name: str
    path: str
    """The store's real path when memd first saw it. The store's state directory is named after this path."""
    origin: Origin


class Sighting(Struct, frozen=True):
    """A project as memd last saw it, by which it is recognised in another folder."""

    folder: str
    root: str
    memory: str
    marks: list[str]
    """The inode and mtime of a few of its files."""
    commits: list[str]
    """The first commits of its repository."""


class Successor(Struct, frozen=True):
    """The store that another was merged into, or that it became when its folder was moved."""

    path: str
    stamp: int | None
    """The mtime of the old store's index at that time."""


class Remembered(Struct):
    """The content of stores.json."""

    stores: list[Known] = []
    forgotten: list[str] = []
    """Paths that discovery skips until a client names them again."""
    configured: list[str] = []
    """The folders that the config names, or once did. The shell hook has no time to read the config."""
    successors: dict[str, Successor] = {}
    """By the path of the old store."""
    sightings: list[Sighting] = []
    identities: dict[str, str] = {}
    """By a store's path, the `system.identity_of` its folder."""
    projects: dict[str, str] = {}
    """By the path of a store inside a repository, the main checkout. It outlasts a worktree."""
    initialized: list[str] = []
    """The folders that the owner has made stores with `init`, and has not only read."""
    accepted: dict[str, list[str]] = {}
    """By a project's root, the memory folders outside it that the owner lets its repository name."""


def state_dir_of(root: str) -> str:
    """Return the folder, inside memd's state directory, that holds the journal of the store at `root`."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", label_of(root))[-40:].strip("-") or "store"
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    return os.path.join(paths.state_dir(), "stores", f"{label}-{digest}")


def has_index(root: str) -> bool:
    return os.path.lexists(os.path.join(root, INDEX))


def exists(root: str) -> bool:
    """Return whether `root` is a store, or was one and still has a history to restore it from."""
    return has_index(root) or os.path.isdir(state_dir_of(root))


def label_of(root: str) -> str:
    """Return a readable label for a store: its folder's name, or the parent's if that name is "memory"."""
    parent, name = os.path.split(root)
    return os.path.basename(parent) or name if name == "memory" else name


def free_name(label: str, taken: Iterable[str]) -> str:
    """Return a store name, made from `label`, that is easy to type and is neither taken nor reserved."""
    stem = re.sub(r"[^\w.-]+", "-", label)[-60:].strip(".-") or "store"
    used, name, number = {USER, HANDOFFS, *taken}, stem, 1
    while name in used:
        number += 1
        name = f"{stem}-{number}"
    return name


def find(known: Iterable[Known], path: str) -> Known | None:
    """Return the known store in the folder `path`, even if it was moved there and left a symlink behind."""
    stores = list(known)
    for store in stores:
        if store.path == path:
            return store
    # Avoid a stat of every store when `path` is no store at all: one of them may be on a hung mount.
    if not has_index(path):
        return None
    for store in stores:
        with contextlib.suppress(OSError):
            if os.path.samefile(store.path, path):
                return store
    return None


def _read_stores_file() -> Remembered:
    """Return the content of stores.json. Raises ValueError if the file is damaged."""
    try:
        with open(paths.stores_file(), "rb") as stream:
            remembered = msgspec.json.decode(stream.read(), type=Remembered)
    except FileNotFoundError:
        return Remembered()
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError from error
    if any(not os.path.isabs(store.path) or "\0" in store.path for store in remembered.stores):
        raise ValueError
    return remembered


def load_known_stores(on_damage: Callable[[str], object] | None = None) -> Remembered:
    """Return the content of stores.json, or no stores if the file is unreadable or damaged.

    If `on_damage` is given, a damaged file is renamed, and `on_damage` is called with its new path.
    """
    try:
        return _read_stores_file()
    except OSError:
        return Remembered()
    except ValueError:
        if on_damage:
            with contextlib.suppress(OSError):
                on_damage(_rename_damaged_file())
        return Remembered()


def _rename_damaged_file() -> str:
    new_path, number = f"{paths.stores_file()}.damaged", 1
    while os.path.lexists(new_path):
        number += 1
        new_path = f"{paths.stores_file()}.damaged-{number}"
    os.rename(paths.stores_file(), new_path)
    return new_path


def remember(store: Known) -> None:
    """Add `store` to stores.json."""
    identity, checkout = system.identity_of(store.path), git.top(store.path)

    def add(saved: Remembered) -> None:
        if identity:
            saved.identities[store.path] = identity
        if store.origin == "user":
            return  # It is built in, and is no project's.
        if checkout and os.path.isdir(store.path):
            saved.projects[store.path] = git.main_checkout(checkout)
        if store.origin == "config":
            saved.configured += {store.path} - set(saved.configured)
        elif store not in saved.stores:
            _drop(saved, store.path)
            saved.stores.append(store)

    update(add)


def note_initialized(path: str) -> None:
    def add(saved: Remembered) -> None:
        saved.initialized += {path} - set(saved.initialized)

    update(add)


def forget(path: str) -> None:
    """Remove the store at `path` from stores.json, and keep discovery from adding it again."""

    def remove(saved: Remembered) -> None:
        _drop(saved, path)
        saved.forgotten.append(path)
        saved.initialized = [other for other in saved.initialized if other != path]

    update(remove)


def drop(path: str) -> None:
    """Remove the store at `path` from stores.json. Discovery may add a new one there."""
    update(lambda saved: _drop(saved, path))


def note_successor(old: str, new: str) -> None:
    """Save that the store at `old` lives on in the one at `new`, and so do those that it had taken in."""

    def add(saved: Remembered) -> None:
        earlier = {path: Successor(new, s.stamp) for path, s in saved.successors.items() if s.path == old}
        saved.successors |= earlier | {old: Successor(new, _stamp(old))}
        saved.successors.pop(new, None)

    update(add)


def forget_successor(old: str) -> None:
    def remove(saved: Remembered) -> None:
        saved.successors.pop(old, None)

    update(remove)


def is_merged(path: str, remembered: Remembered) -> bool:
    """Return whether the store was merged into another, and has not been in use since."""
    return path in remembered.successors and remembered.successors[path].stamp == _stamp(path)


def _stamp(root: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(os.path.join(root, INDEX)).st_mtime_ns
    return None


def _drop(saved: Remembered, path: str) -> None:
    saved.stores = [other for other in saved.stores if other.path != path]
    saved.forgotten = [other for other in saved.forgotten if other != path]
    saved.configured = [other for other in saved.configured if other != path]


def update(change: Callable[[Remembered], None]) -> None:
    """Read stores.json, let `change` change it in place, and write it back."""
    # Daemons on different sockets may share the state directory, so merge under a lock.
    folder = os.open(paths.state_dir(), os.O_RDONLY)
    try:
        lock_descriptor(folder)
        try:
            saved = _read_stores_file()
        except ValueError:
            _rename_damaged_file()
            saved = Remembered()
        before = msgspec.json.encode(saved)
        change(saved)
        if (after := msgspec.json.encode(saved)) != before:
            paths.write_atomically(paths.stores_file(), msgspec.json.format(after) + b"\n")
            os.fsync(folder)
    finally:
        os.close(folder)
