"""The outcome of one check."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    name: str
    status: Literal["ok", "note", "warning", "error"]
    message: str
    fix: str | None = None

    @property
    def is_fault(self) -> bool:
        return self.status in ("warning", "error")
