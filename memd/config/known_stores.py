"""The stores that memd knows: those in the config, and those remembered in stores.json."""

import contextlib
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from typing import Literal

import msgspec
from filelock import lock_descriptor
from msgspec import Struct

from memd import paths
from memd.config import claude_code
from memd.config.loader import USER, Config

Origin = Literal["config", "claude", "client", "user"]
HANDOFFS = "handoffs"


class Known(Struct, frozen=True):
    name: str
    path: str
    """Its real path when memd first met it, which is what its history is filed under."""
    origin: Origin


class Remembered(Struct):
    """The content of stores.json."""

    stores: list[Known] = []
    forgotten: list[str] = []
    """Paths that discovery leaves alone until a client names them again."""


def state_dir_of(root: str) -> str:
    """A store's own folder in the state directory."""
    label = re.sub(r"[^A-Za-z0-9]+", "-", label_of(root))[-40:].strip("-") or "store"
    digest = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    return os.path.join(paths.state_dir(), "stores", f"{label}-{digest}")


def has_index(root: str) -> bool:
    return os.path.lexists(os.path.join(root, claude_code.INDEX))


def exists(root: str) -> bool:
    """Whether `root` is a store, or was one whose history may bring it back."""
    return has_index(root) or os.path.isdir(state_dir_of(root))


def label_of(root: str) -> str:
    parent, name = os.path.split(root)
    return os.path.basename(parent) or name if name == "memory" else name


def free_name(label: str, taken: Iterable[str]) -> str:
    """A name that is easy to type, and that no other store has."""
    stem = re.sub(r"[^\w.-]+", "-", label)[-60:].strip(".-") or "store"
    used, name, number = {USER, HANDOFFS, *taken}, stem, 1
    while name in used:
        number += 1
        name = f"{stem}-{number}"
    return name


def find(known: Iterable[Known], path: str) -> Known | None:
    """The known store in the folder `path`, also if it was moved there and left a link behind."""
    stores = list(known)
    for store in stores:
        if store.path == path:
            return store
    if not has_index(path):  # The usual case must not touch every store: one may be on a dead mount.
        return None
    for store in stores:
        with contextlib.suppress(OSError):
            if os.path.samefile(store.path, path):
                return store
    return None


def known_stores(config: Config, remembered: Remembered | None = None) -> list[Known]:
    """The stores of the config, the personal store, and those that memd has met before."""
    stores = [Known(name, os.path.realpath(store.path), "config") for name, store in config.stores.items()]
    if USER not in config.stores and not find(stores, personal := os.path.realpath(paths.user_store())):
        stores.append(Known(USER, personal, "user"))
    if HANDOFFS not in config.stores:
        stores.append(Known(HANDOFFS, os.path.realpath(os.path.join(paths.data_dir(), HANDOFFS)), "user"))
    folders = {store.path for store in stores}
    for store in (remembered or load_known_stores()).stores:
        folder = os.path.realpath(store.path)
        if folder not in folders and (config.discover or store.origin != "claude"):
            folders.add(folder)
            stores.append(Known(free_name(store.name, (s.name for s in stores)), store.path, store.origin))
    return stores


def _list_file() -> str:
    return os.path.join(paths.state_dir(), "stores.json")


def _parse() -> Remembered:
    try:
        with open(_list_file(), "rb") as stream:
            remembered = msgspec.json.decode(stream.read(), type=Remembered)
    except FileNotFoundError:
        return Remembered()
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError from error
    if any(not os.path.isabs(store.path) or "\0" in store.path for store in remembered.stores):
        raise ValueError
    return remembered


def load_known_stores(on_damage: Callable[[str], object] | None = None) -> Remembered:
    """What stores.json holds. With `on_damage`, a damaged one is set aside, and its new path passed on."""
    try:
        return _parse()
    except OSError:
        return Remembered()
    except ValueError:
        if on_damage:
            with contextlib.suppress(OSError):
                on_damage(_set_aside())
        return Remembered()


def _set_aside() -> str:
    aside, number = f"{_list_file()}.damaged", 1
    while os.path.lexists(aside):
        number += 1
        aside = f"{_list_file()}.damaged-{number}"
    os.rename(_list_file(), aside)
    return aside


def remember(store: Known) -> None:
    _update(store.path, store)


def forget(path: str) -> None:
    _update(path, None)


def _update(path: str, store: Known | None) -> None:
    # Daemons on different sockets may share the state directory, so merge under a lock.
    folder = os.open(paths.state_dir(), os.O_RDONLY)
    try:
        lock_descriptor(folder)
        try:
            before = _parse()
        except ValueError:
            _set_aside()
            before = Remembered()
        if store in before.stores:
            return
        after = Remembered(
            [other for other in before.stores if other.path != path] + ([store] if store else []),
            [other for other in before.forgotten if other != path] + ([] if store else [path]),
        )
        paths.write_atomically(_list_file(), msgspec.json.format(msgspec.json.encode(after)) + b"\n")
        os.fsync(folder)
    finally:
        os.close(folder)
