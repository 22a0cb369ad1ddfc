"""A real daemon on a file system that has no atomic swap, as NFS has none."""

from tests.durability import test_kill

NO_SWAP = """
import ctypes, errno, os
from memd.store.files import disk
def refuse(*_):
    open(os.path.expanduser("~/refused"), "w").close()
    ctypes.set_errno(errno.EINVAL)
    return -1
disk._rename = refuse
"""


def test_kill_9_loses_nothing(box, monkeypatch):
    (box.home / "sitecustomize.py").write_text(NO_SWAP)
    box.env["PYTHONPATH"] = str(box.home)
    monkeypatch.setattr(test_kill, "ROUNDS", 2)
    test_kill.test_kill_9_under_load_loses_nothing_acknowledged_and_leaves_no_half_commit(box)
    assert (box.home / "refused").exists()
