"""Keeps text that is not committed yet in the state directory, where `purge` knows to look."""

import os
import tempfile

from memd import paths


def save(id: str, text: str) -> str:
    """Write a draft of the record `id` to a new private file, and return its path."""
    folder, prefix = os.path.split(paths.draft_prefix(id))
    paths.make_private_dir(paths.state_dir())
    paths.make_private_dir(folder)
    descriptor, path = tempfile.mkstemp(prefix=prefix, suffix=".md", dir=folder)
    with open(descriptor, "wb") as file:
        file.write(text.encode())
    return path
