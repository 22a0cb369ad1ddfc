"""The scripts in examples/, run as a reader would run them."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox import Sandbox

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(scope="module")
def home():
    with Sandbox() as box:
        box.start()
        yield box


def run(home, *command, cwd=None, **env):
    return subprocess.run(
        command, env={**home.env, **env}, cwd=cwd or home.home, input="{}", capture_output=True, text=True
    )


def test_hooks_that_run_at_once_make_one_record_and_keep_every_line(home):
    project = home.home / "shop"
    subject = 'Fix "$(quoting)" in `sh`'
    run(home, "git", "init", "-b", "trunk", project)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    run(home, "git", *author, "commit", "--allow-empty", "-m", subject, cwd=project)
    hooks = [subprocess.Popen([EXAMPLES / "worklog-hook.sh"], env=home.env, cwd=project) for _ in range(4)]
    assert [hook.wait(30) for hook in hooks] == [0] * 4
    lines = home.json("show", "worklog", cwd=project)["body"].strip().split("\n")
    assert [" trunk: " in line and line.endswith(subject) for line in lines] == [True] * 4
    assert home.json("show", "MEMORY", cwd=project)["text"].count("(worklog.md)") == 1


def test_the_hook_exits_0_and_says_why_when_it_cannot_write(home):
    done = run(home, EXAMPLES / "worklog-hook.sh", MEMD_STORE="no-such-store")
    assert (done.returncode, done.stdout) == (0, "")
    assert "no-such-store" in done.stderr


def test_the_python_client_sorts_a_record(home):
    client = home.client("user")
    client.add("fruit", title="Fruit", hook="to buy", body="- pear\n- apple\n")
    done = run(home, sys.executable, EXAMPLES / "sort_lines.py", "fruit")
    record = client.get("fruit")
    assert (done.stdout.strip(), record["body"].strip()) == (record["rev"], "- apple\n- pear")


def test_the_python_client_retries_and_keeps_a_rivals_line(home):
    example = runpy.run_path(str(EXAMPLES / "sort_lines.py"))
    client = home.client("user")
    client.add("letters", title="Letters", hook="some", body="c\na\n")
    rivals = ["b"]

    def overtaken(body):
        if rivals:
            client.edit("letters", append=rivals.pop())
        return example["sort_lines"](body)

    example["rewrite"](client, "letters", overtaken)
    assert client.get("letters")["body"].split() == ["a", "b", "c"]


@pytest.mark.skipif(not shutil.which("socat"), reason="socat is not installed")
def test_socat_lists_the_personal_store(home):
    home.client("user").add("editor", title="Editor", hook="tabs are four wide")
    records = json.loads(run(home, EXAMPLES / "list.sh").stdout)["result"]["records"]
    assert "tabs are four wide" in [record["hook"] for record in records]
