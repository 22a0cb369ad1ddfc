"""memd.log: one JSON line per event. It names stores, ids and kinds of error, and never quotes memory."""

import contextlib
import importlib
import json
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator, MutableMapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import msgspec

from memd.times import iso

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

MAX_BYTES = 8 * 2**20
OLD_FILES = 3
# Any of these could quote a note, whoever logs it.
_PRIVATE = frozenset({"reason", "message", "hint", "text", "body", "title", "hook", "diff"})


class LogFile:
    """Appends lines from any thread, rotates by rename, and never raises."""

    def __init__(self, path: str, max_bytes: int = MAX_BYTES) -> None:
        self._path = path
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._fd: int | None = None
        self._size = 0
        self._checked = 0.0
        self._torn = False

    def write(self, line: bytes) -> None:
        with self._lock:
            try:
                now = time.monotonic()
                if self._fd is None or self._size >= self._max_bytes or now - self._checked > 1:
                    self._checked = now
                    self._reopen()
                assert self._fd is not None
                if self._torn:
                    line = b"\n" + line
                written = os.write(self._fd, line)
            except OSError:
                return
            self._size += written
            self._torn = written < len(line)

    debug = info = warning = error = critical = write

    def _reopen(self) -> None:
        """Opening by name again also follows a log that someone deleted or rotated."""
        self._open()
        if self._size >= self._max_bytes:
            for number in range(OLD_FILES - 1, 0, -1):
                with contextlib.suppress(FileNotFoundError):
                    os.replace(f"{self._path}.{number}", f"{self._path}.{number + 1}")
            os.replace(self._path, f"{self._path}.1")
            self._open()

    def _open(self) -> None:
        fd = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        if self._fd is not None:
            os.close(self._fd)
        self._fd = fd
        self._size = os.fstat(fd).st_size
        self._torn = self._size > 0 and os.pread(fd, 1, self._size - 1) != b"\n"


def open_log(path: str, max_bytes: int = MAX_BYTES) -> "FilteringBoundLogger":
    with _without_rich():
        structlog = importlib.import_module("structlog")
    wrapper = structlog.make_filtering_bound_logger(logging.INFO)
    return cast("FilteringBoundLogger", wrapper(LogFile(path, max_bytes), [_render], {}))


@contextlib.contextmanager
def _without_rich() -> Iterator[None]:
    """structlog loads rich if it can, for console output that memd never makes. That costs 4 MB."""
    if "rich" in sys.modules:
        yield
        return
    sys.modules["rich"] = None  # type: ignore[assignment]  # The import system's way to say "absent".
    try:
        yield
    finally:
        del sys.modules["rich"]


def _render(_: object, level: str, event: MutableMapping[str, Any]) -> bytes:
    line = {"time": _now(), "level": level, "event": "", **event}
    if cause := line.pop("exc_info", None):
        error = cause if isinstance(cause, BaseException) else sys.exception()
        if error is not None:
            line["traceback"] = _trace(error)
    for key in _PRIVATE.intersection(event):
        del line[key]
    try:
        return _encode(line) + b"\n"
    except (ValueError, TypeError):  # A file name that is not UTF-8.
        text = json.dumps(line, ensure_ascii=False, default=_type_name, skipkeys=True)
        return text.encode(errors="replace") + b"\n"


def _now() -> str:
    second, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{_to_the_second(second)}.{nanoseconds // 1000:06}Z"


@lru_cache(maxsize=1)
def _to_the_second(second: int) -> str:
    return iso(second).removesuffix("Z")


def _type_name(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, os.PathLike) else type(value).__name__


_encode = msgspec.json.Encoder(enc_hook=_type_name).encode


def _trace(error: BaseException) -> list[str]:
    """Places and exception types, causes first. Messages and local variables can hold memory text."""
    lines: list[str] = []
    seen: set[int] = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        frames = traceback.walk_tb(cause.__traceback__)
        places = [f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames]
        lines[:0] = [*places[-30:], type(cause).__name__]
        cause = cause.__cause__ or cause.__context__
    return lines


class _Relay(logging.Handler):
    def __init__(self, log: "FilteringBoundLogger") -> None:
        super().__init__(logging.WARNING)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        # asyncio puts the arguments of a failed callback into the message itself.
        note = None if record.name == "asyncio" else str(record.msg)
        error = record.exc_info[1] if record.exc_info else None
        self._log.warning("library", logger=record.name, note=note, exc_info=error)


def capture_strays(log: "FilteringBoundLogger") -> None:
    """Send to the log what libraries and dying threads would print, since nobody reads a daemon's stderr."""
    logging.getLogger().addHandler(_Relay(log))
    threading.excepthook = lambda death: log.error("internal", exc_info=death.exc_value)
