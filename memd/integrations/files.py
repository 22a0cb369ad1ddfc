"""A store as a folder of text files, for frameworks that work by path. Paths are relative to the store."""

import contextlib
import os
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from memd import errors, phrases
from memd.client.api import Client
from memd.markdown.sanitize import sanitize
from memd.results import File

T = TypeVar("T")

INDEX = "MEMORY.md"
OWN_PREFIX = ".memd"
"""The start of the name of each temporary that memd keeps in a store."""
_RETRY_SECONDS = 60
_MAX_PAUSE_SECONDS = 0.05
_FOR_THE_MODEL = {
    errors.Secret: "Say where the secret is kept, not its value.",
    errors.TooLarge: "Split it into smaller files.",
    errors.OutcomeUnknown: "Read the file to see whether it changed.",
}


class Files:
    """Reads and writes through the daemon. Threads may share it. The methods raise `MemdError`."""

    def __init__(self, root: Path, actor: str | None) -> None:
        """Create the store, or adopt the files that are in `root` already."""
        self.root = root.expanduser().resolve()
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise errors.from_os(f"make a store in {self.root}", error) from None
        self._actor = actor
        self._client = Client(self.root, actor=actor)
        self._client.init(all_files=True)

    def __reduce__(self) -> tuple[type[Self], tuple[Path, str | None]]:
        """A copy, as for a pool of processes, makes a connection of its own."""
        return type(self), (self.root, self._actor)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self.root / path) and not os.path.islink(self.root / path)

    def read(self, path: str) -> File | None:
        try:
            return self._client.read(path)
        except errors.NotFound as error:
            if "path" not in error.details:  # The store itself is missing.
                raise
            return None

    def write(self, path: str, text: str, old: File | None) -> list[str]:
        """Replace the version `old`, or create the file if that is None. Return the warnings."""
        return self._client.put(path, text, if_rev=old["rev"] if old else None)["warnings"]

    def remove(self, path: str) -> list[str]:
        """Remove a file, or a folder and all in it, in one commit. The index is only emptied."""
        warnings = self._commit([_removal(file) for file in self._read_all(path).values()])
        self._remove_empty_folders(path)
        return warnings

    def rename(self, source: str, target: str, replaced: File | None) -> list[str]:
        """Rename a file or a folder in one commit. `replaced` is the file at `target`, if any."""
        files = self._read_all(source)
        copies = [
            # The text is in the store already, so a secret in it is no reason to refuse.
            _put(target + path.removeprefix(source), text_of(file), replaced) | {"allow_secret": True}
            for path, file in files.items()
        ]
        warnings = self._commit([*map(_removal, files.values()), *copies])
        for folder, _, _ in os.walk(self.root / source):
            os.makedirs(self.root / target / Path(folder).relative_to(self.root / source), exist_ok=True)
        self._remove_empty_folders(source)
        return warnings

    def _read_all(self, path: str) -> dict[str, File]:
        """Return the file at `path`, or all files below it, by path."""
        paths = [path]
        if self.is_folder(path):
            found = (
                Path(folder, name)
                for folder, folders, names in os.walk(self.root / path)
                for name in (*folders, *names)
            )
            below = (str(each.relative_to(self.root)) for each in found)
            paths = [each for each in below if not self.is_folder(each)]
        # A repository at the top is the user's backup of the store, and no part of it.
        wanted = (
            each for each in paths if f"/{OWN_PREFIX}" not in f"/{each}" and not each.startswith(".git/")
        )
        return {each: file for each in wanted if (file := self.read(each))}

    def _commit(self, changes: list[dict[str, Any]]) -> list[str]:
        if not changes:
            return []
        done = self._client.commit(changes)
        return [*done["warnings"], *map(sanitize, phrases.reminders(done))]

    def _remove_empty_folders(self, path: str) -> None:
        for folder, _, _ in os.walk(self.root / path, topdown=False):
            if Path(folder) != self.root and not Path(folder).is_relative_to(self.root / ".git"):
                with contextlib.suppress(OSError):  # Another writer has put a file there meanwhile.
                    os.rmdir(folder)


def _put(path: str, text: str | None, old: File | None) -> dict[str, Any]:
    return {"op": "put", "path": path, "text": text, "if_rev": old["rev"] if old else None}


def _removal(file: File) -> dict[str, Any]:
    return _put(file["path"], "" if file["path"] == INDEX else None, file)


def text_of(file: File) -> str:
    if file["text"] is None:
        raise errors.Invalid(f"{file['path']} is not UTF-8 text")
    return file["text"]


def retrying(attempt: Callable[[], T]) -> T:
    """Call `attempt`, which reads and then writes, again for as long as another writer gets in between."""
    deadline, pause = time.monotonic() + _RETRY_SECONDS, 0.001
    while True:
        try:
            return attempt()
        except (errors.Conflict, errors.Exists, errors.Busy):
            if time.monotonic() > deadline:
                raise
        pause = min(2 * pause, _MAX_PAUSE_SECONDS)
        time.sleep(random.uniform(0, pause))


def explain(error: errors.MemdError) -> str:
    """Return an error's text for a model, which cannot run the commands that memd's own hints name."""
    return f"{error.message}. {_FOR_THE_MODEL.get(type(error), 'Nothing was changed.')}"
