"""memd installs and runs outside the checkout. These need the package index, so they run only on request."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.mcp.test_mcp import connect
from tests.sandbox import is_running, wait_for

pytestmark = [
    pytest.mark.skipif(os.environ.get("MEMD_TEST_INSTALL") != "1", reason="set MEMD_TEST_INSTALL=1"),
    pytest.mark.timeout(600),
]

CHECKOUT = Path(__file__).resolve().parents[2]
# Taken before a fixture replaces HOME: pip needs its index, proxy and certificates. Nothing else gets this.
PIP_ENV = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}


def run(*command, env, cwd):
    done = subprocess.run(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(box):
    """The working tree as a repository of its own, so that what is not committed yet is tested too."""
    source = box.home / "source"
    shutil.copytree(
        CHECKOUT, source, ignore=shutil.ignore_patterns(".git", ".venv", "__pycache__", ".*_cache")
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init"], ["add", "."], ["commit", "-m", "Snapshot"]:
        run(*git, *arguments, env=box.env, cwd=source)
    return source


@pytest.fixture
def venv(box):
    run(sys.executable, "-m", "venv", "venv", env=box.env, cwd=box.home)
    return box.home / "venv"


def pip(venv, *arguments):
    run(venv / "bin/python", "-m", "pip", *arguments, env=PIP_ENV, cwd=venv)


def asked_over_mcp(venv, env, cwd):
    with connect(SimpleNamespace(env=env), cwd=cwd, program=venv / "bin/memctl", mode="legacy") as agent:
        return agent.raw("list", {"scope": "user"})[1]


def check_first_use(box, venv):
    env = {"HOME": str(box.home), "PATH": f"{venv}/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}

    def output(program, *arguments):
        return run(venv / "bin" / program, *arguments, env=env, cwd=box.home)

    assert Path(output("python", "-c", "import memd; print(memd.__file__)").strip()).is_relative_to(venv)
    assert box.pid() is None

    output(
        "memctl", "add", "deploy", "--title", "Deploy", "--hook", "staging is on 9090", "--body", "Use make."
    )

    store = box.home / ".local/share/memd/user"
    assert "- [Deploy](deploy.md) — staging is on 9090\n" in (store / "MEMORY.md").read_text(encoding="utf-8")
    assert (store / "deploy.md").read_text().endswith("\nUse make.\n")
    assert "staging is on 9090" in output("memctl", "list")
    status = json.loads(output("memctl", "status", "--json"))
    assert status["pid"] == box.pid()
    assert output("memd", "--version") == f"memd {status['version']}\n"
    assert "staging is on 9090" in asked_over_mcp(venv, env, box.home)
    output("memctl", "setup", "opencode", "--yes", "--no-service")
    assert str(venv) in (box.home / ".config/opencode/plugins/memd.js").read_text()
    installed = {each.name for each in venv.glob("lib/*/site-packages/*")}
    assert "memd" in installed and installed.isdisjoint(("anthropic", "deepagents", "agents", "langgraph"))
    output("memctl", "stop")
    wait_for(lambda: not is_running(status["pid"]))


def test_from_a_wheel(box, source, venv):
    pip(venv, "wheel", "--no-deps", "--wheel-dir", box.home / "dist", source)
    shutil.rmtree(source)
    [wheel] = (box.home / "dist").glob("agent_memd-*-py3-none-any.whl")
    pip(venv, "install", wheel)
    check_first_use(box, venv)


@pytest.mark.parametrize("prefix", ["agent-memd[semantic] @ ", ""], ids=["semantic", "small"])
def test_from_a_git_url_with_pipx(box, source, venv, prefix):
    pip(venv, "install", "pipx")
    env = PIP_ENV | {"PIPX_HOME": str(box.home / "pipx"), "PIPX_BIN_DIR": str(box.home / "bin")}
    env |= {"PIPX_MAN_DIR": str(box.home / "man"), "PIPX_DEFAULT_BACKEND": "pip"}
    run(venv / "bin/pipx", "install", f"{prefix}git+file://localhost{source}", env=env, cwd=box.home)
    shutil.rmtree(source)
    installed = box.home / "pipx/venvs/agent-memd"
    check_first_use(box, installed)
    has_extra = "from memd.embedding import extra; print(extra.is_installed())"
    assert run(installed / "bin/python", "-c", has_extra, env=box.env, cwd=box.home) == f"{bool(prefix)}\n"
    assert (box.home / "bin/memctl").exists()
    run(venv / "bin/pipx", "uninstall", "agent-memd", env=env, cwd=box.home)
    assert not (box.home / "bin/memctl").exists()


def test_with_the_anthropic_extra(box, source, venv):
    pip(venv, "install", f"agent-memd[anthropic] @ git+file://localhost{source}")
    run(venv / "bin/python", "-c", "import memd.integrations.anthropic", env=box.env, cwd=box.home)
