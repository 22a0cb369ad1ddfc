import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_eight_processes_lose_no_edit_through_either_adapter(home, tmp_path):
    adapters = ["Anthropic: memd", "Deep Agents: memd"]
    command = [sys.executable, "-m", "bench.peers.frameworks", tmp_path, "25", *adapters]
    done = subprocess.run(command, env=home.env, cwd=Path(__file__).parents[2], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    counts = json.loads(done.stdout)
    assert [(counts[name]["kept"], counts[name]["refused"]) for name in adapters] == [(200, 0)] * 2
