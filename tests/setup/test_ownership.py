"""What setup takes for its own, and what it leaves to the user."""

import json
import sys
import tomllib

import pytest

from memd import errors
from memd.doctor import agent_setup
from tests.sandbox import BIN, is_running
from tests.setup.fixtures import put, tree

SETTINGS, CLAUDE = ".claude/settings.json", ".claude.json"
HOOKS, CONFIG = ".codex/hooks.json", ".codex/config.toml"
MEMCTL = str(BIN / "memctl")
RECEIPTS = ".local/state/memd/setup.json"
HANDLER = {"type": "command", "command": f"{MEMCTL} hook", "timeout": 3}


def problems():
    return [check.message for check in agent_setup.checks() if check.is_problem]


@pytest.mark.parametrize("setups", [0, 1, 2])
def test_entries_that_the_user_wrote_stay(home, run, setups):
    hooks = {"SessionStart": [{"hooks": [HANDLER]}], "PreToolUse": [{"matcher": "Grep", "hooks": [HANDLER]}]}
    entry = {"type": "stdio", "command": MEMCTL, "args": ["mcp"], "env": {"MEMD_HOME": "/mine"}}
    toml = f'mcp_servers.memd.command = "{MEMCTL}"\nmcp_servers.memd.args = ["mcp"]\n'
    toml += 'mcp_servers.memd.default_tools_approval_mode = "prompt"\n'
    servers = json.dumps({"mcpServers": {"memd": entry}})
    put(home, {SETTINGS: json.dumps({"hooks": hooks}), CLAUDE: servers, CONFIG: toml})
    before = tree(home)
    for _ in range(setups):
        assert run("--yes")["warnings"] == problems() == []
        assert json.loads((home / SETTINGS).read_text())["hooks"]["SessionStart"] == hooks["SessionStart"]
    for _ in range(2):
        run("--remove", "--yes")
        assert tree(home) == before


def test_the_users_entry_for_a_missing_program_is_reported(home, run):
    put(home, {CLAUDE: '{"mcpServers": {"memd": {"command": "/gone/memctl", "args": ["mcp"]}}}'})
    assert "runs /gone/memctl, which is missing" in run("claude", "--yes")["warnings"][0]


@pytest.mark.parametrize("receipts", ["current", "of 0.2.0", "lost"])
def test_setups_entries_go_and_a_later_one_of_the_users_stays(home, run, receipts):
    put(home, {SETTINGS: '{"a": 1}', CLAUDE: '{"a": 1}', HOOKS: '{"a": 1}', CONFIG: "a = 1\n"})
    before = tree(home)
    run("--yes")
    stored = json.loads((home / RECEIPTS).read_text())
    if receipts != "current":
        for receipt in stored.values():
            del receipt["added"]
        kept = {path: receipt for path, receipt in stored.items() if receipt and receipts != "lost"}
        put(home, {RECEIPTS: json.dumps(kept)})
    settings = json.loads((home / SETTINGS).read_text())
    settings["hooks"]["PreToolUse"].append(mine := {"matcher": "Grep", "hooks": [HANDLER]})
    put(home, {SETTINGS: json.dumps(settings)})
    run("--remove", "--yes")
    assert tree(home) == before | {SETTINGS: json.dumps({"a": 1, "hooks": {"PreToolUse": [mine]}}).encode()}


@pytest.mark.parametrize(
    "spelling",
    ["$HOME/bin/memctl", '"${HOME}/bin/memctl"', "~/bin/memctl", "memctl", "env A=1 $HOME/bin/memctl"],
)
def test_a_respelled_path_is_kept_while_it_fits_and_is_removed(home, run, monkeypatch, spelling):
    (home / "bin").mkdir()
    (home / "bin/memctl").symlink_to(MEMCTL)
    monkeypatch.setenv("PATH", str(home / "bin"))
    before = tree(home)
    run("claude", "--yes")
    installed = (home / SETTINGS).read_text()
    respelled = installed.replace(MEMCTL, json.dumps(spelling)[1:-1])
    server = (home / CLAUDE).read_text().replace(MEMCTL, "${HOME}/bin/memctl")
    put(home, {SETTINGS: respelled, CLAUDE: server})
    assert problems() == [] and not any(file["change"] for file in run("--yes")["files"])

    other = home / ".local/memctl"
    put(home, {".local/memctl": ""})
    other.chmod(0o755)
    monkeypatch.setattr(sys, "argv", [str(other)])
    run("--yes")
    assert (home / SETTINGS).read_text() == installed.replace(MEMCTL, str(other))
    put(home, {SETTINGS: respelled, CLAUDE: server})
    run("--remove", "--yes")
    assert tree(home) == before


@pytest.mark.parametrize("first", [0, 1])
def test_the_daemon_goes_on_for_another_profile(box, first):
    profiles = [{"CLAUDE_CONFIG_DIR": str(box.home / name)} for name in ("work", "play")]
    box.start()
    for env in profiles:
        box.json("setup", "claude", "--yes", "--no-service", env=env)
    pid, remove = box.pid(), ("setup", "--remove", "--yes", "--no-service")
    assert box.json(*remove, env=profiles[first])["stopped"] is None and is_running(pid)
    assert box.json(*remove, env=profiles[1 - first])["stopped"] == pid


def test_read_only_files_get_text_to_paste_and_the_others_are_set_up(box):
    def setup(*args):
        return box.memctl("setup", "claude", "codex", "gemini", "--no-service", *args)

    put(box.home, {"nix/settings": '{"key": "s3cret"}', CONFIG: ""})
    (box.home / ".claude").mkdir()
    (box.home / SETTINGS).symlink_to(box.home / "nix/settings")
    for name in (SETTINGS, CONFIG):
        (box.home / name).chmod(0o444)
    shown = setup("--dry-run").stdout
    settings = json.JSONDecoder().raw_decode(shown, shown.index("\n{") + 1)[0]
    done = setup("--yes", "--json")
    assert done.returncode == errors.Denied.exit_code and "s3cret" not in shown + done.stdout
    pastes = {file["path"]: file["paste"] for file in json.loads(done.stdout)["files"] if file["read_only"]}
    assert json.loads(pastes[str(box.home / SETTINGS)]) == settings
    assert tomllib.loads(pastes[str(box.home / CONFIG)])["mcp_servers"]["memd"]["args"] == ["mcp"]
    assert "memctl" in (box.home / ".gemini/settings.json").read_text()
    assert (box.home / CONFIG).read_text() == ""

    for name in (SETTINGS, CONFIG):
        (box.home / name).chmod(0o644)
        (box.home / name).write_text(pastes[str(box.home / name)])
        (box.home / name).chmod(0o444)
    assert setup("--yes").returncode == 0
    done = setup("--remove", "--yes")
    assert done.returncode == errors.Denied.exit_code and "Take these out" in done.stdout
    assert not (box.home / ".gemini/settings.json").exists()
