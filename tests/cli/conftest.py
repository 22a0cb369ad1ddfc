import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from tests.sandbox import BIN, copy_store

EXAMPLE = Path(__file__).parents[2] / "examples/store"


@pytest.fixture
def store(box):
    """A copy of the example store, as $MEMD_STORE of a running daemon."""
    box.start()
    box.env |= {"MEMD_STORE": str(box.home / "shop"), "USER": "me"}
    return copy_store(EXAMPLE, box.home / "shop")


@pytest.fixture
def terminal(box):
    """Runs memctl on a pseudo-terminal, and gives its exit code and what the screen was sent."""

    def run(*args, columns=80, env=None):
        screen, tty = pty.openpty()
        fcntl.ioctl(tty, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), tty)
        environment = {**box.env, "TERM": "xterm", **(env or {})}
        process = subprocess.Popen(
            [BIN / "memctl", *map(str, args)], env=environment, cwd=box.home, **streams
        )
        os.close(tty)
        shown = b""
        with contextlib.suppress(OSError):  # Linux ends the stream with EIO.
            while chunk := os.read(screen, 65536):
                shown += chunk
        os.close(screen)
        return process.wait(), shown.decode().replace("\r\n", "\n")

    return run
