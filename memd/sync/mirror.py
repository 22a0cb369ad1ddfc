"""The copy of the owner's remote, which all stores share, so that one fetch serves them all.

In that remote a store is the branch `memd-own/NAME`.
"""

import hashlib
import os
import threading
import time
from collections.abc import Mapping

from memd import paths
from memd.errors import MemdError, from_os
from memd.sync.repository import Notes, OtherHash, Repository

_PREFIX = "refs/heads/memd-own/"


def folder() -> str:
    return os.path.join(paths.state_dir(), "mirrors")


class Mirror(Repository):
    """Any thread may use it."""

    def __init__(self, remote: str) -> None:
        super().__init__(os.path.join(folder(), hashlib.sha256(os.fsencode(remote)).hexdigest()[:16]), remote)
        self.lock = threading.RLock()
        """Held to change a ref. A fetch that overlapped a push would set that branch back."""
        self.heads: dict[str, str] | None = None
        """By name, each branch's last git commit. None until they are read, and after damage."""
        self.busy_since: float | None = None
        """When the fetch or push that is under way began, on the monotonic clock."""
        self._fetched_at = float("-inf")
        self._error: MemdError | None = None

    def read_heads(self) -> dict[str, str]:
        """Return the branches as they were last fetched. This never waits for the network."""
        if self.heads is None and os.path.exists(os.path.join(self.folder, "HEAD")):
            self.heads = self._listed()
        return self.heads or {}

    def _listed(self) -> dict[str, str]:
        rows = self._git_or_discard("for-each-ref", "--format=%(refname) %(objectname)", _PREFIX)
        return {ref.removeprefix(_PREFIX): id for ref, id in map(str.split, os.fsdecode(rows).splitlines())}

    def fetch_all(self) -> None:
        """Fetch every branch. Callers that have waited for the lock together share one fetch."""
        asked = time.monotonic()
        with self.lock:
            if self._fetched_at < asked:
                self._fetched_at = self.busy_since = time.monotonic()
                try:
                    self._fetch_all()
                    self._error = None
                except (MemdError, OSError) as error:
                    self._error = error if isinstance(error, MemdError) else from_os("fetch", error)
                    self.forget_config()  # The owner may mend it before the next try.
                finally:
                    self.busy_since = None
            if self._error:
                raise self._error.with_traceback(None)

    def _fetch_all(self) -> None:
        self.prepare()
        try:
            self._fetch(f"+{_PREFIX}*:{_PREFIX}*", "--prune")
        except OtherHash:
            self._fetch(f"+{_PREFIX}*:{_PREFIX}*", "--prune")
        self.heads = self._listed()

    def single_stores(self) -> set[str]:
        """Return the names of the stores that someone syncs through this remote one by one."""
        listed = os.fsdecode(self._transfer("ls-remote", refspec="refs/heads/memd/*").stdout)
        return {row.partition("\trefs/heads/memd/")[2] for row in listed.splitlines()}

    def discard(self) -> None:
        self.heads = None
        super().discard()


class Branch(Repository):
    """One store's branch, for one sync."""

    def __init__(self, mirror: Mirror, name: str) -> None:
        super().__init__(mirror.folder, mirror.remote)
        self._mirror, self._branch = mirror, f"{_PREFIX}{name}"
        self.name = name
        self.is_current = True
        """Whether the mirror's last fetch will do. It does not after a push that failed or was cut short."""

    def prepare(self) -> None:
        if os.path.exists(os.path.join(self.folder, "HEAD")):
            self.read_hash_name()
        else:
            with self._mirror.lock:
                self._mirror.hash_name = self.hash_name
                self._mirror.prepare()

    def discard(self) -> None:
        self._mirror.discard()

    def fetch(self) -> str | None:
        if not self.is_current or self._mirror.heads is None:
            self._mirror.fetch_all()
            self.hash_name = self._mirror.hash_name
        self.is_current = False
        return self._mirror.read_heads().get(self.name)

    def commit(self, parent: str | None, files: Mapping[str, bytes | None], notes: Notes) -> str:
        with self._mirror.lock:
            return super().commit(parent, files, notes)

    def push(self, commit: str) -> None:
        mirror = self._mirror
        with mirror.lock:
            mirror.busy_since = time.monotonic()
            try:
                super().push(commit)
            finally:
                mirror.busy_since = None
            self._git_or_discard("update-ref", self._branch, commit)
            mirror.heads = mirror.read_heads() | {self.name: commit}
