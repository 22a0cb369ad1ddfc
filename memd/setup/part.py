"""The interface for editing memd's part of a settings file, such as its hooks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from memd.setup.launch import Launch

Role = Literal["hooks", "mcp", "permissions"]


@dataclass(frozen=True)
class PartState:
    """What a settings file holds of memd's part."""

    entries: list[str]
    """One line of text for each of memd's entries. They omit the user's own values, which may be secret."""
    complete: bool
    """Whether everything that memd needs in this file is there."""
    program: str | None
    """The path of the memctl that the entries run."""
    problem: str | None = None
    """Why the part will not work, as the rest of a sentence that starts with the file's name."""
    outdated: bool = False
    """It is as an earlier release installed it, and works, but lacks what has been added since."""
    names: frozenset[str] = frozenset()
    """What a receipt calls each of the `entries` that runs memctl."""


class Part(Protocol):
    """An editor for one file format. Its methods write no file, and may raise BadSettingsFile."""

    @property
    def path(self) -> str: ...
    @property
    def roles(self) -> tuple[Role, ...]: ...
    @property
    def blank(self) -> str:
        """The text of a file with no settings."""

    def read(self, text: str) -> PartState: ...
    def to_restore(self, text: str) -> dict[str, str]:
        """Return what `remove` must know of the text before `install`, such as its empty lists."""

    def install(self, text: str, launch: Launch) -> str:
        """Return `text` with memd's entries added or brought up to date."""

    def remove(self, text: str, kept: Mapping[str, str]) -> str:
        """Return `text` without memd's entries. `kept` is from `to_restore`, before `install`."""
