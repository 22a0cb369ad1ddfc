"""A commit as it is held in memory: who made it, and the versions that it adds."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from memd.results import Source
from memd.store.model.document import Doc


class Author(Struct, frozen=True):
    actor: str
    source: Source
    reason: str = ""


class Version(NamedTuple):
    id: str
    old: Doc | None
    new: Doc | None
    base: bytes | None = None
    """The bytes of `old`, to store the new ones against."""


def paths_of(versions: Iterable[Version]) -> set[str]:
    return {doc.path for version in versions for doc in (version.old, version.new) if doc}


class Commit(Struct, frozen=True):
    seq: int
    time: int
    author: Author
    ids: list[str]
    versions: list[Version]
    key: str | None = None
    fingerprint: str | None = None
    result: dict[str, Any] | None = None
