"""Telling whether git, and not a person or an agent, changed a store's file."""

import contextlib
from functools import cache, cached_property
from itertools import pairwise

from memd import git

_REFLOG_ENTRIES = 200
_LAG_SECONDS = 5.0
"""git writes its reflog after the files, so memd may have recorded them this much earlier."""


class Checkouts(contextlib.ExitStack):
    """Use it in a `with` block. It starts git only once it is asked."""

    def __init__(self, root: str) -> None:
        super().__init__()
        self._root = root
        self._files_in = cache(lambda commit, folder: self._objects.files_in(f"{commit}:./{folder}"))

    @cached_property
    def _objects(self) -> git.Objects:
        return self.enter_context(git.objects(self._root))

    @cached_property
    def _reflog(self) -> list[tuple[str, int, str]]:
        return git.reflog(self._root, _REFLOG_ENTRIES)

    def brought(self, path: str, data: bytes | None, when: float) -> bool:
        """Return whether a checkout, a pull or the like had given `path` these bytes. None is no file."""
        folder, _, name = path.rpartition("/")
        earlier = ((id, by) for id, time, by in self._reflog if time <= when + _LAG_SECONDS)
        blobs = ((self._files_in(id, folder).get(name), by) for id, by in earlier)
        blob, by = next((newer for newer, older in pairwise(blobs) if newer[0] != older[0]), (None, "commit"))
        if by == "commit" or not blob or data is None:
            return by != "commit" and not blob and data is None
        committed = self._objects.read(blob)
        return committed is not None and committed.data.splitlines() == data.splitlines()
