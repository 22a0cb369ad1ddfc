"""What an agent's module describes: its settings files, and memd's part in each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from memd.setup.launch import Launch


@dataclass(frozen=True)
class Reading:
    """What one file says about memd."""

    entries: list[str]
    """Ours, a line each, with nothing of the user's in them."""
    complete: bool
    program: str | None
    problem: str | None = None
    """It completes a sentence that starts with the file's name."""


class Part(Protocol):
    """Pure functions of a file's text. Each may raise BadSettingsFile."""

    @property
    def path(self) -> str: ...
    @property
    def role(self) -> Literal["hooks", "mcp"]: ...
    @property
    def blank(self) -> str:
        """The text of a file with no settings."""

    def read(self, text: str) -> Reading: ...
    def empties(self, text: str) -> dict[str, str]:
        """The user's own empty containers, which `remove` must be told to keep."""

    def install(self, text: str, launch: Launch) -> str: ...
    def remove(self, text: str, kept: Mapping[str, str]) -> str: ...


@dataclass(frozen=True)
class Agent:
    name: str
    """Also that of its program."""
    title: str
    folder: Callable[[], str]
    parts: Callable[[], list[Part]]
    steps: tuple[str, ...]
    """What only the user can do after a change."""
    sets: str | None = None
    """A variable that the agent itself passes to its children."""
