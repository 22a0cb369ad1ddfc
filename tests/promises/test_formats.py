"""What a release stored opens whole in every later one."""

import json
import shutil

import pytest

from memd.store.journal.database import FORMAT
from tests.promises import fixture
from tests.rig import Rig


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_store_of_each_format_opens_whole(tmp_path, version):
    shutil.copytree(fixture.FOLDER / str(version), tmp_path, dirs_exist_ok=True)
    expected = json.loads((tmp_path / "reading.json").read_text())
    files = {path: path.read_bytes() for path in (tmp_path / "mem").rglob("*.md")}
    rig = Rig(tmp_path, settings=fixture.SETTINGS)

    found = fixture.reading(rig)
    assert (found["versions"], found["touched"]) == (expected["versions"], expected["touched"])
    for commit, stored in zip(found["commits"], expected["commits"], strict=True):
        assert stored.items() <= commit.items()
    assert files == {path: path.read_bytes() for path in files}
    assert rig.store.managed and not rig.status()["problems"] and not rig.findings("orphan")

    origins = rig.store.history().origins()
    writers = {origin.actor for id in rig.ids() for origin in origins.of_file(id).values()}
    assert (
        "" in writers
        and writers - {""} <= {commit["actor"] for commit in expected["commits"]}
        and len(writers) > 1
    )

    assert rig.commit(fixture.KEYED, key="first-key")["seq"] == 4
    assert rig.edit("log", append="by a later version")["seq"] == len(expected["commits"]) + 1
    rig.restore("deploy", seq=2)
    assert rig.get("deploy")["hook"] == "staging is on 8080"
    rig.close()
