"""The outcome of one check."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    name: str
    status: Literal["ok", "note", "warning", "error"]
    message: str
    fix: str | None = None
    """What the user should do. Every warning and error has one."""

    @property
    def is_problem(self) -> bool:
        return self.status in ("warning", "error")
