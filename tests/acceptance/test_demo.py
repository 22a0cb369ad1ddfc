import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox import is_running
from tests.upkeep.report.test_report import CHROMIUM

DEMO = [sys.executable, str(Path(__file__).parents[2] / "examples/demo.py")]


@pytest.mark.slow
def test_the_demo_holds_and_leaves_nothing(box):
    done = subprocess.run(DEMO, env=box.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "lessons.md has 200, each exactly once" in done.stdout
    assert not Path(re.search(r"/\S*memd-demo-\S+", done.stdout)[0]).exists()
    assert not is_running(int(re.search(r"stopped memd \(pid (\d+)\)", done.stdout)[1]))
    assert list(box.home.iterdir()) == []


@pytest.mark.slow
def test_the_demo_cleans_up_on_ctrl_c(box):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(DEMO, env=box.env, text=True, **pipes) as demo:
        home = Path(demo.stdout.readline().split()[-1])
        next(line for line in demo.stdout if line.startswith("3. "))
        pid = box.json("status", env={"HOME": str(home)})["pid"]
        demo.send_signal(signal.SIGINT)
        assert demo.communicate()[1] == ""
    assert demo.returncode == 130
    assert not home.exists()
    assert not is_running(pid)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_readmes_picture_can_be_made_again(box):
    script, picture = Path(DEMO[1]).with_name("report_picture.py"), box.home / "report.png"
    subprocess.run([sys.executable, script, picture], env=box.env, check=True)
    size = slice(16, 24)
    assert picture.read_bytes()[size] == (script.parents[1] / "docs/report.png").read_bytes()[size]
