"""own-remote.json: the remote through which the owner's machines sync all stores, and its failures."""

import contextlib
from pathlib import Path

from msgspec import DecodeError, Struct, json

from memd import paths
from memd.config.settings import DAY

WHOLE_REMOTE = ""
"""In place of a store's name, for a failure to reach the remote."""


class Failure(Struct):
    since: float
    last: float
    reason: str
    needs_owner: bool = False
    is_told: bool = False


class OwnRemote(Struct):
    """Stored under these field names."""

    url: str
    failures: dict[str, Failure] = {}
    """By the name of the store."""

    def note(self, name: str, reason: str | None, now: float, *, needs_owner: bool) -> None:
        """Note a store's failure. None ends it."""
        if reason is None:
            self.failures.pop(name, None)
        else:
            failure = self.failures.setdefault(name, Failure(now, now, reason))
            failure.last, failure.reason, failure.needs_owner = now, reason, needs_owner

    def untold(self) -> str:
        """Describe the failures that have lasted a day or cannot end by themselves, and mark them as told."""
        said = []
        for name, failure in self.failures.items():
            if not failure.is_told and (failure.needs_owner or failure.last - failure.since >= DAY):
                failure.is_told = True
                state = "is not syncing" if failure.needs_owner else "has not synced for over a day"
                said.append(f"{name or 'Your memory'} {state}: {failure.reason}")
        return " ".join(said)


def _file() -> Path:
    return Path(paths.state_dir(), "own-remote.json")


def load() -> OwnRemote | None:
    with contextlib.suppress(OSError, DecodeError):
        return json.decode(_file().read_bytes(), type=OwnRemote)
    return None


def save(remote: OwnRemote | None) -> None:
    if remote:
        paths.write_atomically(str(_file()), json.encode(remote))
    else:
        _file().unlink(missing_ok=True)
