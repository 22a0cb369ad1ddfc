import subprocess
import sys

import pytest

from soak import plant
from tests import prelude


def run(box, code):
    env = {**box.env, **prelude.install(box.home, code)}
    return subprocess.run([sys.executable, "-c", "print('ran')"], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("target", ["memd.no_such_name", "memd.no_such_module.name"])
def test_patching_a_name_that_is_gone_stops_the_process(box, target):
    done = run(box, f"patch({target!r}, 1)")
    assert (done.returncode, done.stdout) == (70, "")
    assert "no_such_" in done.stderr


@pytest.mark.parametrize("bug", plant.BUGS)
@pytest.mark.slow(keep=1)
def test_each_of_the_soaks_bugs_can_be_planted(box, bug):
    done = run(box, plant.code(bug))
    assert done.stdout == "ran\n", done.stderr
