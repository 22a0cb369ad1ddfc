"""An upgrade replaces memd's files under the daemon, the MCP host and each open session's relay."""

import ast
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import memd
from memd.mcp import tools
from tests import prelude
from tests.mcp import test_relay
from tests.mcp.test_relay import Session, hosts
from tests.sandbox import wait_for

start = test_relay.start

_LOG_IMPORTS = """
import sys
def note(event, args):
    is_code = event == "open" and str(args[0]).endswith((".py", ".pyc"))
    if (is_code or event == "import") and os.path.exists({log!r}):
        with open({log!r}, "a") as file:
            print(sys.orig_argv[2], args[0], file=file)
if sys.orig_argv[1] == "-m":
    sys.addaudithook(note)
"""
CALLS = {
    "add": {
        "id": "new",
        "title": "Новая",
        "hook": "серверы переехали",
        "body": "See `a.py`.",
        "keywords": ["k"],
    },
    "search": {"query": "серверами déménagés"},
    "context": {"id": "odd", "query": "port"},
    "list": {"valid_at": "2030-01-01"},
    "show": {"id": "odd"},
    "edit": {"id": "odd", "set": {"risk": "high"}},
    "history": {"since": "2020-01-01"},
    "why": {"phrase": "port is 80"},
    "retract": {"phrase": "port is 80", "correction": "It is 90."},
    "audit": {},
    "fix": {"apply": True},
    "compact": {},
    "review": {"all": True},
    "renew": {"id": "odd", "reason": "checked"},
    "handoff": {"body": "Next: test."},
    "move": {"id": "new", "to": "user"},
    "remove": {"id": "odd"},
}


@pytest.mark.parametrize(
    ("program", "late"),
    [("memd.daemon.main, memd.daemon.server", "DAEMON"), ("memd.mcp.host, memd.mcp.server", "MCP_HOST")],
)
def test_each_late_import_is_loaded_at_the_start(box, program, late):
    script = f"""
import json, sys, {program}
memd.preload.load(memd.preload.{late})
print(json.dumps({{name: getattr(module, "__file__", None) for name, module in sys.modules.items()}}))"""
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script], env=box.env))
    wanted = set()
    # The late imports of `model` are for `memctl model fetch`.
    for name in {name for name in loaded if name.startswith("memd.")} - {"memd.embedding.model"}:
        tree = ast.parse(Path(loaded[name]).read_text())
        functions = [
            each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
        ]
        for node in (node for function in functions for node in ast.walk(function)):
            if isinstance(node, ast.Import):
                wanted |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                is_package = (loaded.get(node.module) or "").endswith("__init__.py") and "memd" in node.module
                wanted |= {f"{node.module}.{each.name}" if is_package else node.module for each in node.names}
    assert wanted - loaded.keys() <= (set() if sys.platform == "linux" else {"memd.daemon.inotify"})


def install(box, code=""):
    """Return a copy of the package, and the environment that runs it."""
    package = box.home / "site/memd"
    shutil.copytree(Path(memd.__file__).parent, package)
    return package, prelude.install(package.parent, code)


@pytest.mark.slow
def test_the_daemon_and_the_host_need_no_file_once_they_run(box):
    log, project = box.home / "imports", box.home / "shop"
    package, env = install(box, _LOG_IMPORTS.format(log=str(log)))
    subprocess.run(["git", "init", "-q", project], env=box.env, check=True)
    box.start(env=env)
    session = Session(box, cwd=project, **env)
    with session.process:
        wait_for(lambda: any(each.stat().st_mtime for each in box.state.glob("mcp-*.sock")))
        log.touch()
        package.rename(box.home / "removed")
        session.call("add", id="first", title="First", hook="a note")
        [store] = box.home.glob(".claude/projects/*/memory")
        (store / "odd.md").write_text('---\ndescription: >\n  folded\ntags: [a, "b"]\n---\nThe port is 80.\n')
        assert CALLS.keys() == tools.TOOLS.keys()
        for tool, arguments in CALLS.items():
            assert "error" not in session.call(tool, **arguments), tool
        assert "<style>" in json.dumps(box.client(store).call("report"))
        event = {
            "hook_event_name": "SessionStart",
            "session_id": "s",
            "cwd": str(project),
            "source": "startup",
        }
        assert "Next: test." in box.memctl("hook", input=json.dumps(event)).stdout
        box.stop()
        assert session.call("list")["error"]["kind"] == "unavailable"
        session.close()
    assert [line for line in box.log() if line["level"] == "error"] == []
    assert log.read_text() == ""


@pytest.mark.parametrize("can_start", [True, False])
@pytest.mark.slow
def test_a_relay_whose_host_dies_goes_on_with_the_new_release(box, start, can_start):
    broken = box.home / "broken"
    code = f"import sys\nif 'memd.mcp.host' in sys.orig_argv and os.path.exists({str(broken)!r}): os._exit(1)"
    package, env = install(box, code)
    first, session = (start("--store", box.make_store(), **env) for _ in range(2))
    first.call("list")
    first.close()
    # Each module that the relay has not loaded now needs something that the ones it has loaded lack.
    for name, line in {
        "version": "NEW = 1",
        "client/environment": "from memd.version import NEW",
        "mcp/host": "from memd.version import NEW",
    }.items():
        file = package / f"{name}.py"
        file.write_text(file.read_text().replace('"""\n\n', f'"""\n{line}\n', 1))
    if not can_start:
        broken.touch()
    os.kill(*hosts(box), signal.SIGKILL)
    assert session.call("list")["total"] == 0
    assert len(hosts(box)) == can_start
    session.close()
