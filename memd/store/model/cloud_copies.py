"""The names that cloud drives and sync programs give to the losing side of a conflict."""

import re

# Syncthing, Dropbox, Nextcloud and Obsidian say so in the name.
_CONFLICT = re.compile(r"\.sync-conflict-[\w-]+\.md\Z|conflicted copy[^/]*\.md\Z", re.I)
# What iCloud, Google Drive and OneDrive add to a copy's name: ` 2`, ` (1)` or the name of the computer.
_SUFFIX = re.compile(
    r"(?: [2-9]| ?\(\d{1,2}\)| copy(?: \d)?"
    r"|-(?:DESKTOP|LAPTOP)-[A-Z0-9]+(?:-\d)?|-[^-/]*(?:MacBook|iMac)[^/]*)(?=\.md\Z)"
)


def says_conflict(path: str) -> bool:
    return _CONFLICT.search(path) is not None


def original_of(path: str) -> str | None:
    """Return `path` without a copy's suffix, or None if it has none. A person may use such a name too."""
    original, suffixes = _SUFFIX.subn("", path)
    return original if suffixes else None


def is_copy_of(path: str, original: str) -> bool:
    return original_of(path) == original or (says_conflict(path) and not says_conflict(original))
