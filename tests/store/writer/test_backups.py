"""When displaced files go, and that their descriptors go with them."""

import errno
import os

import pytest

from memd.store.files.closer import Closer
from memd.store.files.disk import Disk
from tests.macos.conditions import ON_LINUX_PATH
from tests.sandbox import wait_for

pytestmark = pytest.mark.skipif(not ON_LINUX_PATH, reason="elsewhere they stay for ten minutes")


def temporaries(rig):
    return list(rig.root.glob(".memd-*"))


def open_below(folder):
    with os.scandir("/proc/self/fd") as entries:
        return [path for entry in entries if (path := leads_to(entry)).startswith(f"{folder}/")]


def leads_to(entry):
    try:
        return os.readlink(entry)
    except FileNotFoundError:
        return ""


def test_a_displaced_file_is_gone_before_the_answer(make_rig):
    rig, seen = make_rig({"a.md": ""}), []
    answer = rig.send({"op": "edit", "id": "a", "append": "x"})
    answer.add_done_callback(lambda _: seen.append((rig.text("a.md"), temporaries(rig))))
    answer.result()
    assert seen == [("x\n", [])]
    rig.idle()
    wait_for(lambda: not open_below(rig.root))


def test_it_is_deleted_where_an_open_file_cannot_be(make_rig):
    class SharedFolder(Disk):
        def unlink(self, path):
            if path in open_below(os.path.dirname(path)):
                raise OSError(errno.ETXTBSY, os.strerror(errno.ETXTBSY))
            super().unlink(path)

    rig = make_rig({"a.md": ""}, disk=SharedFolder())
    rig.edit("a", append="x")
    assert temporaries(rig) == []


def test_a_large_commit_leaves_no_file_behind_and_none_open(make_rig):
    rig = make_rig({f"n{number}.md": "" for number in range(300)})
    rig.commit(*({"op": "edit", "id": f"n{number}", "append": "x"} for number in range(300)))
    assert temporaries(rig) == []
    rig.idle()
    wait_for(lambda: not open_below(rig.root))


def test_descriptors_between_those_handed_over_stay_open(tmp_path):
    descriptors = [os.open(tmp_path / str(number), os.O_CREAT) for number in range(200)]
    kept, closer = descriptors[2::3], Closer()
    for descriptor in reversed(descriptors):
        if descriptor not in kept:
            closer.add(descriptor)
    closer.flush()
    wait_for(lambda: len(open_below(tmp_path)) <= len(kept))
    assert {int(os.path.basename(path)) for path in open_below(tmp_path)} == set(range(2, 200, 3))
    for descriptor in kept:
        os.close(descriptor)
