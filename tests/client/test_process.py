import fcntl
import subprocess
import sys
from pathlib import Path

import pytest

from memd import paths
from memd.client import process


def test_the_start_lock_and_an_older_clients_flock_exclude_each_other():
    path = Path(paths.state_dir(), "start.lock")
    with process.start_lock() as try_lock, open(path, "ab") as older:
        fcntl.flock(older, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert not try_lock()
        fcntl.flock(older, fcntl.LOCK_UN)
        assert try_lock()
        with pytest.raises(BlockingIOError):
            fcntl.flock(older, fcntl.LOCK_EX | fcntl.LOCK_NB)
    with open(path, "rb") as older:  # The file is still there, and the lock is free.
        fcntl.flock(older, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_client_that_finds_a_daemon_imports_only_the_standard_library(box):
    box.start()
    code = """
import sys
before = {*sys.modules}
import memd, memd.client.autostart, memd.client.upgrade
memd.Client(autostart=True).hello()
print(*{name.partition(".")[0] for name in {*sys.modules} - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code], env=box.env, text=True) == "memd\n"
