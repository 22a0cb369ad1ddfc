import os
import shutil
import tempfile
from pathlib import Path

import pytest

from memd.store.journal.database import Journal
from tests.durability.disks import SteppedDisk


@pytest.fixture
def tmp_path(tmp_path):
    """In memory where possible: these tests sync thousands of times, and a real flush proves nothing here."""
    if not os.access("/dev/shm", os.W_OK):
        yield tmp_path.resolve()
        return
    folder = Path(tempfile.mkdtemp(prefix="memd-test-", dir="/dev/shm")).resolve()
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def journal_steps(monkeypatch):
    """Make the end of each transaction two steps of the newest disk: before it takes effect, and after."""
    make_durable = Journal.make_durable

    def stepped(journal):
        disk = SteppedDisk.newest
        if disk:
            disk.step("journal", journal.path)
        make_durable(journal)
        if disk:
            disk.step("journaled", journal.path)

    monkeypatch.setattr(Journal, "make_durable", stepped)
    monkeypatch.setattr(SteppedDisk, "newest", None)
