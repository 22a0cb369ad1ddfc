"""The logging interface that memd's packages use. The daemon supplies the implementation."""

from typing import Any, Protocol


class Log(Protocol):
    """Each call writes one event with its fields."""

    def info(self, event: str, **fields: Any) -> Any: ...
    def warning(self, event: str, **fields: Any) -> Any: ...
    def error(self, event: str, **fields: Any) -> Any: ...
