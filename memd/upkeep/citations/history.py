"""What a project's git history says about its paths. Any failure of git raises `Unknown`."""

import contextlib
import os
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from memd import git

_RAW = ("--raw", "-z", "--no-abbrev", "--no-ext-diff", "--no-textconv", "--no-color", "--no-notes")
_FORMAT = "--format=%H %at %ct"


class Unknown(Exception):
    """git failed, or the deadline has passed."""


class _Change(NamedTuple):
    """A file that a commit added (A), deleted (D) or renamed (R)."""

    commit: str
    authored: int
    committed: int
    status: str
    path: str
    new_path: str | None

    def is_after(self, when: float) -> bool:
        """After a rebase, a file counts as there from the author's date until the rebase."""
        if self.status != "D":
            return self.authored > when
        # A note that is in this very commit has the author's date as its own.
        return self.authored != when and max(self.authored, self.committed) > when


class Fate(NamedTuple):
    """How a path left the project."""

    commit: str
    new_path: str | None
    is_certain: bool = True
    """False if git could not tell a deletion from a rename, as in a clone that lacks some files' content."""


def _tails(path: str) -> Iterator[str]:
    """Yield each way to cite `path` or a folder above it by whole segments. A folder ends in a slash."""
    parts = f"/{path}".split("/")
    for end in range(2, len(parts) + 1):
        for start in range(end):
            yield "/".join(parts[start:end]) + "/" * (end < len(parts))


def _nfc(output: bytes) -> list[str]:
    return unicodedata.normalize("NFC", os.fsdecode(output)).split("\0")


class History:
    """The history of the commit `head`, from the Unix time `since` on. git runs only when it is needed.

    A name is a path's last segments. With a leading slash it is a whole path, and with a last one a folder.
    """

    def __init__(self, checkout: str, head: str, since: float, deadline: float) -> None:
        self.checkout, self._head, self._since, self._deadline = checkout, head, since, deadline
        self._details: dict[str, list[_Change] | None] = {}

    def _git(self, *arguments: str) -> bytes:
        seconds = self._deadline - time.monotonic()
        if seconds <= 0 or (output := git.run(self.checkout, *arguments, timeout=seconds)) is None:
            raise Unknown
        return output

    def _log(self, *arguments: str) -> list[_Change]:
        """Return the changes that `git log` lists, oldest first."""
        fields = iter(_nfc(self._git("log", _FORMAT, *_RAW, *arguments, "--")))
        changes, commit, dates = [], "", [0, 0]
        for field in fields:
            if field.lstrip().startswith(":"):
                status, path = field.split()[-1][0], next(fields)
                new_path = next(fields) if status == "R" else None
                changes.append(_Change(commit, dates[0], dates[1], status, path, new_path))
            elif field.strip():
                commit, *words = field.lstrip().split(" ")
                dates = [int(word) if word.strip().isdigit() else 0 for word in words]
        return changes[::-1]

    @cached_property
    def _files(self) -> set[str]:
        return set(_nfc(self._git("ls-tree", "-r", "-z", "--name-only", "--full-tree", self._head)))

    @cached_property
    def _by_last_segment(self) -> dict[str, list[str]]:
        """Today's files and folders, each with a leading slash."""
        folders = {path[: at + 1] for path in self._files for at, char in enumerate(path) if char == "/"}
        found = defaultdict(list)
        for path in (*self._files, *folders):
            found[os.path.basename(path.rstrip("/"))].append(f"/{path}")
        return found

    def has(self, name: str) -> bool:
        """Return whether today's tree has a file or a folder of this name."""
        bare, paths = name.strip("/"), self._by_last_segment.get(os.path.basename(name.rstrip("/")), ())
        if name.startswith("/"):
            return f"/{bare}" in paths or f"/{bare}/" in paths
        return any(path.endswith((f"/{bare}", f"/{bare}/")) for path in paths)

    def is_in_submodule(self, path: str) -> bool:
        return any(path[:at] in self._files for at, char in enumerate(path) if char == "/")

    @cached_property
    def _changes(self) -> dict[str, list[_Change]]:
        """By path, its additions and deletions on this branch. A merge counts as one commit."""
        # Rename detection reads files, so it is left for the few commits that delete a cited one.
        walk = ("--first-parent", "-m", "--root", f"--max-age={max(1, int(self._since))}")
        found = defaultdict(list)
        for change in self._log(*walk, "--no-renames", "--diff-filter=AD", self._head):
            found[change.path].append(change)
        return found

    @cached_property
    def _deleted(self) -> dict[str, list[str]]:
        """By name, the deleted files that it matches."""
        found = defaultdict(list)
        for path, changes in self._changes.items():
            for tail in _tails(path) if changes[-1].status == "D" else ():
                found[tail].append(path)
        return found

    def deleted_since(self, name: str, when: float) -> list[str]:
        """Return the files of this name, or in this folder, that existed at `when` and have been deleted."""
        paths = self._deleted.get(name) or self._deleted.get(f"{name}/") or ()
        existed = (path for path in paths if self._existed(path, when))
        return sorted(existed, key=lambda path: (-self._changes[path][-1].committed, path))

    def _existed(self, path: str, when: float) -> bool:
        first = next((each for each in self._changes[path] if each.is_after(when)), None)
        if not first or first.status == "D":
            return first is not None
        # It may have been on a branch by then, which this commit merged.
        added = (each for each in self._details_of(first.commit) or () if each.status != "D")
        return any(each.authored <= when and (each.new_path or each.path) == path for each in added)

    def fate(self, path: str) -> Fate:
        """Return what became of a deleted file. A file that was renamed again is followed."""
        fate, seen = self._step(path), {path}
        while (new := fate.new_path) and new not in self._files:
            if new in seen or new not in self._changes:
                return fate._replace(new_path=None, is_certain=False)
            seen.add(new)
            fate = self._step(new)
        return fate

    def _step(self, path: str) -> Fate:
        """Return how `path` was last deleted. For a merge, name the commit on the merged branch."""
        deletion = self._changes[path][-1]
        fate, current = Fate(deletion.commit, None), path
        if (details := self._details_of(deletion.commit)) is None:
            return fate._replace(is_certain=False)
        for change in details:
            if change.path == current and change.status != "A":
                fate, current = Fate(change.commit, change.new_path), change.new_path or ""
        return fate

    def _details_of(self, commit: str) -> list[_Change] | None:
        """Return the changes of a commit, or of those that it merged, with renames. None if git fails."""
        if commit not in self._details:
            self._details[commit] = None
            # One call for each commit, so that a failure in one cannot hide the renames of the others.
            with contextlib.suppress(Unknown):
                # Without -l0, git reports a commit's edited renames as deletions once there are 1,000.
                self._details[commit] = self._log("-M", "-l0", "--diff-filter=ADR", f"{commit}^..{commit}")
        return self._details[commit]
