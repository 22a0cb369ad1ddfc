"""Shows a progress line on stderr, if that is a terminal and the command takes over half a second."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memd import results

_DELAY_SECONDS = 0.5
_REDRAW_SECONDS = 0.05


@contextlib.contextmanager
def display() -> Iterator[Callable[[results.Progress], None]]:
    """Yield a callback that draws the progress line. The line is erased when the block ends."""
    enabled = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    draw_at = time.monotonic() + _DELAY_SECONDS
    drawn = False

    def draw(progress: results.Progress) -> None:
        nonlocal draw_at, drawn
        if enabled and time.monotonic() >= draw_at:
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
