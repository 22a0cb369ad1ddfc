"""What memd's packages need of a log. The daemon supplies the real one."""

from typing import Any, Protocol


class Log(Protocol):
    """Each call writes one event with its fields."""

    def info(self, event: str, **fields: Any) -> Any: ...
    def warning(self, event: str, **fields: Any) -> Any: ...
    def error(self, event: str, **fields: Any) -> Any: ...
