"""A real daemon on a file system that has no atomic swap, as NFS has none."""

import pytest

from tests import prelude
from tests.durability import test_kill

NO_SWAP = """
import os
def refuse(*_):
    open(os.path.expanduser("~/refused"), "w").close()
    return False
patch("memd.system.rename", refuse)
"""


@pytest.mark.slow
def test_kill_9_loses_nothing(box, monkeypatch):
    box.env |= prelude.install(box.home, NO_SWAP)
    monkeypatch.setattr(test_kill, "ROUNDS", 2)
    test_kill.test_kill_9_under_load_loses_nothing_acknowledged_and_leaves_no_half_commit(box)
    assert (box.home / "refused").exists()
