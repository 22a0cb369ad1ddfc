"""Lists files by git blob id: those of a remote git commit, which is untrusted, and those of the store."""

from collections.abc import Callable
from typing import NamedTuple

from memd import limits
from memd.errors import TooLarge
from memd.store.model import layout
from memd.store.model.catalog import View
from memd.store.model.document import Doc
from memd.sync.repository import Repository

Files = dict[str, str]
"""Git blob ids, by path."""

_REGULAR_FILE_MODES = ("100644", "100755")
_MAX_PULL_BYTES = 2**30


class Tree(NamedTuple):
    files: Files
    ignored: dict[str, str]
    """The files that sync ignores, as {path: reason}."""


def read_tree(repository: Repository, commit: str, notebook: bool, known: Files) -> Tree:
    """Return a git commit's accepted and ignored files. `known` files were checked before."""
    tree = Tree({}, {})
    for raw, item in repository.tree(commit).items():
        path = raw.decode(errors="backslashreplace")
        if item.mode not in _REGULAR_FILE_MODES:
            tree.ignored[path] = "is a symlink or a submodule"
        elif known.get(path) == item.id or (layout.is_plain_path(path) and layout.belongs(path, notebook)):
            tree.files[path] = item.id
        else:
            tree.ignored[path] = "is not a Markdown file inside the store"
    if len(tree.files) > limits.STORE_FILES * 1.01:
        raise TooLarge(
            f"the remote has more than {limits.STORE_FILES:,} files",
            "Nothing was pulled. Check the --remote and --name that you gave to `memctl sync`.",
        )
    new = {path: id for path, id in tree.files.items() if known.get(path) != id}
    sizes = repository.sizes(set(new.values()))
    for path in [path for path, id in new.items() if sizes[id] > limits.FILE_BYTES]:
        del tree.files[path], new[path]
        tree.ignored[path] = f"is larger than {limits.FILE_BYTES // 2**20} MiB"
    if sum(sizes[id] for id in new.values()) > _MAX_PULL_BYTES:
        raise TooLarge(
            "the remote has more than 1 GiB of new text", "Nothing was pulled. Check who pushed it."
        )
    return tree


class BlobIds:
    """Remembers the blob id of each version, so that a sync reads only the files that changed."""

    def __init__(self) -> None:
        self._by_hash: dict[str, str] = {}
        self._hash_name = ""

    def of(self, view: View, read: Callable[[Doc], bytes], repository: Repository) -> Files:
        """Return the blob id of every Markdown file in `view`, by path. `read_tree` accepts no other."""
        known = self._by_hash if self._hash_name == repository.hash_name else {}
        docs = [doc for doc in view.docs() if doc.role != "plain"]
        blob_id, self._hash_name = repository.blob_id, repository.hash_name
        self._by_hash = ids = {doc.hash: known.get(doc.hash) or blob_id(read(doc)) for doc in docs}
        return {doc.path: ids[doc.hash] for doc in docs}
