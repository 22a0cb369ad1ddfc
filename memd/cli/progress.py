"""One line of progress on a terminal's standard error, which a quick command never shows."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memd import results

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.05


@contextlib.contextmanager
def shown() -> Iterator[Callable[[results.Progress], None]]:
    """The line is gone again before anything else is printed."""
    wanted = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    draw_at = time.monotonic() + _QUIET_SECONDS
    drawn = False

    def draw(progress: results.Progress) -> None:
        nonlocal draw_at, drawn
        if wanted and time.monotonic() >= draw_at:
            draw_at, drawn = time.monotonic() + _REDRAW_SECONDS, True
            count = f" {progress['done']:,} of {progress['total']:,}" if progress["total"] else ""
            _replace_line(f"{progress['step']}{count} ...")

    try:
        yield draw
    finally:
        if drawn:
            _replace_line("")


def _replace_line(text: str) -> None:
    with contextlib.suppress(OSError):
        sys.stderr.write(f"\r\x1b[K{text}")
        sys.stderr.flush()
