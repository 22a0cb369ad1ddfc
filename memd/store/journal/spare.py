"""A spare copy, beside the journal, of the settings that a user would not know had been lost with it."""

import contextlib
import os

from msgspec import DecodeError, Struct, json, structs

from memd import paths
from memd.store.journal import metadata
from memd.store.journal.database import Journal

_FILE_NAME = "spare.json"


class Spare(Struct, frozen=True, omit_defaults=True):
    """Stored under these field names."""

    remote: str | None = None
    name: str | None = None
    joined_by: metadata.JoinedBy | None = None
    is_off: bool | None = None


def save(journal: Journal) -> Spare:
    """Bring the copy up to date with the journal, and return it."""
    sync, folder = journal.metadata(metadata.SYNC), os.path.dirname(journal.path)
    spare = Spare(sync.get("remote"), sync.get("name"), sync.get("joined_by"), sync.get("is_off"))
    if spare != load(folder):
        with contextlib.suppress(OSError):  # The journal has the settings, and the next start tries again.
            paths.write_atomically(os.path.join(folder, _FILE_NAME), json.encode(spare))
    return spare


def load(state_dir: str) -> Spare:
    with contextlib.suppress(OSError, DecodeError), open(os.path.join(state_dir, _FILE_NAME), "rb") as file:
        return json.decode(file.read(), type=Spare)
    return Spare()


def restore(journal: Journal, spare: Spare) -> None:
    """Give a new journal the settings. It has no merge base, so the store joins its remote afresh."""
    if spare != Spare():
        journal.save_metadata(metadata.SYNC, structs.asdict(spare))
