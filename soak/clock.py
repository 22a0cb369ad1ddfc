"""Moves the daemon's wall clock, through a few bytes that it has mapped into its memory."""

import struct
from pathlib import Path

HOUR, YEAR = 3600, 365 * 86400
WRONG_BY = (-YEAR, -HOUR, HOUR, YEAR)

CODE = """
import mmap, os, struct, time
with open(os.path.expanduser("~/clock"), "rb") as file:
    offset = mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)
patch("memd.times.Clock.now", lambda _: time.time() + struct.unpack("d", offset)[0])
"""
"""The daemon's prelude."""


def set_wrong_by(home: Path, seconds: float) -> None:
    (home / "clock").touch()
    with (home / "clock").open("r+b") as file:
        file.write(struct.pack("d", seconds))
