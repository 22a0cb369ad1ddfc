import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.sandbox import is_running

DEMO = [sys.executable, str(Path(__file__).parents[2] / "examples/demo.py")]


def test_the_demo_holds_and_leaves_nothing(box):
    done = subprocess.run(DEMO, env=box.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "lessons.md has 200, each exactly once" in done.stdout
    assert not Path(re.search(r"/\S*memd-demo-\S+", done.stdout)[0]).exists()
    assert not is_running(int(re.search(r"stopped memd \(pid (\d+)\)", done.stdout)[1]))
    assert list(box.home.iterdir()) == []


def test_the_demo_cleans_up_on_ctrl_c(box):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(DEMO, env=box.env, text=True, **pipes) as demo:
        home = Path(demo.stdout.readline().split()[-1])
        next(line for line in demo.stdout if line.startswith("2. "))
        pid = box.json("status", env={"HOME": str(home)})["pid"]
        demo.send_signal(signal.SIGINT)
        assert demo.communicate()[1] == ""
    assert demo.returncode == 130
    assert not home.exists()
    assert not is_running(pid)
