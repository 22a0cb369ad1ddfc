"""Gives memd on Linux the conditions of macOS. It needs no pytest, so the benchmark uses it too.

`make test-macos` turns it on, with MEMD_TEST_MACOS=1.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SIMULATED = os.environ.get("MEMD_TEST_MACOS") == "1"
ON_LINUX_PATH = sys.platform == "linux" and not SIMULATED

CODE = """
patch("memd.system.has_writer", lambda descriptor: None)
patch("memd.system.start_writeback", lambda path: None)
patch("memd.system.PROC", None)
patch("memd.system.FILE_EVENTS", None)  # There is no FSEvents either, so memd polls.
patch("memd.system.STAT_IDENTIFIES", True)  # The file system below never reuses an inode.
patch("memd.system.CLAUDE_COMPOSES_PATHS", True)
patch("memd.system.FULL_BACKLOG_REFUSES", True)
"""


@contextlib.contextmanager
def file_system():
    """Yield a folder in which names ignore case and Unicode form."""
    with tempfile.TemporaryDirectory(prefix="apfs-", dir="/tmp") as folder:
        command = [sys.executable, "-m", "tests.macos.apfs", folder]
        pipe, checkout = subprocess.PIPE, Path(__file__).parents[2]
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=checkout, env={}) as server:
            assert server.stdout.readline() == b"mounted\n", "FUSE is needed: see CONTRIBUTING.md"
            yield Path(folder)
