"""Writes memd.log, one JSON line per event. It names stores, ids and kinds of error, and never quotes memory.

structlog's processors turn an event into a line, and the standard library rotates the file.
"""

import contextlib
import io
import json
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from logging.handlers import RotatingFileHandler
from typing import cast

import msgspec
import structlog
from structlog.typing import EventDict, FilteringBoundLogger

MAX_BYTES = 8 * 2**20
OLD_FILES = 3
# structlog's "iso" format would leave the fraction out of a whole second.
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S.%fZ"
# Any of these fields could quote a record, so they are dropped from every event.
_PRIVATE_FIELDS = frozenset({"reason", "message", "hint", "text", "body", "title", "hook", "diff"})
_FIRST_FIELDS = dict.fromkeys(("time", "level", "event"), "")


def open_log(path: str, max_bytes: int = MAX_BYTES) -> FilteringBoundLogger:
    """Return a logger that appends to `path`. Any thread may use it, and a failed write never raises."""
    logger = structlog.wrap_logger(
        _LogFile(path, max_bytes),
        processors=[
            structlog.processors.TimeStamper(_TIME_FORMAT, utc=True, key="time"),
            structlog.processors.add_log_level,
            _add_traceback,
            _redact,
            _order_fields,
            structlog.processors.JSONRenderer(_to_json, default=_path_or_type_name),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
    )
    return cast(FilteringBoundLogger, logger.bind())


class _LogFile(RotatingFileHandler):
    """A rotating file that is private, is reopened if someone deletes it, and survives a full disk."""

    def __init__(self, path: str, max_bytes: int) -> None:
        super().__init__(path, maxBytes=max_bytes, backupCount=OLD_FILES, delay=True)
        self._opened: os.stat_result | None = None

    def write(self, line: str) -> None:
        """Append a line, or drop it if the disk refuses.

        structlog calls this directly. Going through a `logging.Logger` would double what a line costs.
        """
        self.acquire()
        try:
            self._rotate_or_close()
            self.stream = self.stream or self._open_for_append()
            self.stream.write(line + "\n")
            self.stream.flush()
        except OSError:
            self._close_stream()  # Also discards what is buffered.
        finally:
            self.release()

    debug = info = warning = error = critical = write

    def _rotate_or_close(self) -> None:
        """Rotate the file if it is full, and close it if someone has deleted or replaced it."""
        try:
            current = os.stat(self.baseFilename)
        except FileNotFoundError:
            self._close_stream()
            return
        if current.st_size >= self.maxBytes:
            self.doRollover()
        elif self._opened and not os.path.samestat(current, self._opened):
            self._close_stream()

    def _open_for_append(self) -> io.TextIOWrapper:
        descriptor = os.open(self.baseFilename, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        stream = os.fdopen(descriptor, "a", encoding="utf-8", errors="replace")
        self._opened = os.fstat(descriptor)
        if (size := self._opened.st_size) and os.pread(descriptor, 1, size - 1) != b"\n":
            stream.write("\n")  # A full disk cut the last line short.
        return stream

    def _close_stream(self) -> None:
        """Close the file, so that the next line opens it again by name."""
        stream, self.stream = self.stream, None
        if stream:
            with contextlib.suppress(OSError):
                stream.close()


def _add_traceback(_logger: object, _level: str, event: EventDict) -> EventDict:
    """Replace `exc_info`, an exception or True for the one being handled, with the field `traceback`."""
    exc_info = event.pop("exc_info", None)
    if isinstance(error := sys.exception() if exc_info is True else exc_info, BaseException):
        event["traceback"] = _traceback_lines(error)
    return event


def _traceback_lines(error: BaseException) -> list[str]:
    """Return code locations and exception types, causes first.

    structlog's own formatters include messages or local variables, which can hold memory text.
    """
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


def _redact(_logger: object, _level: str, event: EventDict) -> EventDict:
    for name in _PRIVATE_FIELDS.intersection(event):
        del event[name]
    return event


def _order_fields(_logger: object, _level: str, event: EventDict) -> EventDict:
    return {**_FIRST_FIELDS, **event}


def _to_json(event: EventDict, default: Callable[[object], str]) -> str:
    try:
        return msgspec.json.encode(event, enc_hook=default).decode()
    except (ValueError, TypeError):  # msgspec refuses a file name that is not UTF-8.
        return json.dumps(event, ensure_ascii=False, default=default, skipkeys=True)


def _path_or_type_name(value: object) -> str:
    """Return what to log for a value that JSON cannot hold. Its `repr` could quote memory text."""
    return os.fsdecode(value) if isinstance(value, os.PathLike) else type(value).__name__


class _LibraryHandler(logging.Handler):
    """Passes libraries' warnings on to memd's log, without their arguments."""

    def __init__(self, log: FilteringBoundLogger) -> None:
        super().__init__(logging.WARNING)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        # asyncio puts the arguments of a failed callback into the message itself.
        note = None if record.name == "asyncio" else str(record.msg)
        error = record.exc_info[1] if record.exc_info else None
        self._log.warning("library", logger=record.name, note=note, exc_info=error)


def capture_strays(log: FilteringBoundLogger) -> None:
    """Log libraries' warnings and threads' uncaught exceptions, since nobody reads a daemon's stderr."""
    logging.getLogger().addHandler(_LibraryHandler(log))
    threading.excepthook = lambda uncaught: log.error("internal", exc_info=uncaught.exc_value)
