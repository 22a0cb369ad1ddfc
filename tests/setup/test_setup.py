import contextlib
import json
import pty
import subprocess
import sys
import tomllib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from memd import errors, setup
from memd.agents import AGENTS
from memd.doctor import agent_setup
from memd.service import managers
from memd.setup import edits, jsontext, service, textfile
from tests.sandbox import BIN, is_running
from tests.setup.fixtures import put, tree

SETTINGS, CLAUDE = ".claude/settings.json", ".claude.json"
HOOKS, CONFIG = ".codex/hooks.json", ".codex/config.toml"
WAIT = "mcp_optional_startup_grace_ms"
MEMCTL = str(BIN / "memctl")
OWN_HOOK = {"type": "command", "command": f"{MEMCTL} edit log --create --append done"}
USERS = {
    "env": {"TOKEN": "s3cret", "NAME": "Zoë 日本"},
    "hooks": {"PreToolUse": [{"matcher": "Write|Edit", "hooks": [OWN_HOOK]}], "PostToolUse": []},
    "mcpServers": {"other": {"command": "other", "env": {"KEY": "s3cret"}}},
}
PRETTY = json.dumps(USERS, indent=2, ensure_ascii=False) + "\n"
TOML = '# mine\nmodel = "Zoë"  # why\n\n[mcp_servers.other]\nenv = { KEY = "s3cret" }\n\n[tui]\na = 1\n'


def load(path):
    return tomllib.loads(path.read_text()) if path.suffix == ".toml" else json.loads(path.read_bytes())


def round_trip(home, run):
    before = tree(home)
    shown = run("claude", "codex", "--yes")
    installed = tree(home)
    assert "s3cret" not in json.dumps(shown)
    states = {s.name: (s.hooks_installed, s.mcp_installed, s.program) for s in setup.inspect()}
    assert states["claude"] == states["codex"] == (True, True, MEMCTL)
    assert [file["change"] for file in run()["files"]] == [None] * 4
    assert tree(home) == installed
    run("--remove", "--yes")
    assert tree(home) == before
    return installed


def test_the_hooks_of_an_earlier_release_gain_the_shell_and_doctor_says_when(home, run):
    run("claude", "--yes")
    installed = load(home / SETTINGS)
    earlier = {event: groups[:1] for event, groups in installed["hooks"].items()}
    earlier["PreToolUse"].append(mine := USERS["hooks"]["PreToolUse"][0])
    put(home, {SETTINGS: json.dumps({"hooks": earlier})})
    [due] = [check for check in agent_setup.checks() if check.is_problem]
    assert "miss some tools" in due.message and due.fix == "Run `memctl setup claude`."
    run("claude", "--yes")
    installed["hooks"]["PreToolUse"].insert(1, mine)
    assert load(home / SETTINGS) == installed and not any(each.is_problem for each in agent_setup.checks())
    for event in ("PreToolUse", "PostToolUse", "PostToolUseFailure"):
        handler = {"type": "command", "command": f"{MEMCTL} hook", "timeout": 10}
        assert {"matcher": "Bash", "hooks": [handler]} in installed["hooks"][event]


def test_a_fresh_home_gets_every_hook_and_is_left_as_it_was(home, run):
    files = round_trip(home, run)

    def group(command, **matcher):
        return [{**matcher, "hooks": [{"type": "command", "command": command, "timeout": 10}]}]

    codex = f"{MEMCTL} hook --client codex"
    # A change here revokes every Codex user's trust.
    assert json.loads(files[HOOKS])["hooks"] == {
        "SessionStart": group(codex),
        "SubagentStart": group(codex),
        "UserPromptSubmit": group(codex),
        "PreToolUse": group(codex, matcher="apply_patch") + group(codex, matcher="Bash"),
        "PostToolUse": group(codex, matcher="apply_patch") + group(codex, matcher="Bash"),
    }
    hooks = json.loads(files[SETTINGS])["hooks"]
    assert {event: groups[0].get("matcher") for event, groups in hooks.items()} == {
        "SessionStart": None,
        "SubagentStart": None,
        "UserPromptSubmit": None,
        "PreToolUse": "Write|Edit",
        "PostToolUse": "Read|Write|Edit",
        "PostToolUseFailure": "Write|Edit",
        "PermissionRequest": "Write|Edit",
        "Interrupt": None,
        "PostToolBatch": None,
    }
    entry = {"command": MEMCTL, "args": ["mcp"]}
    assert json.loads(files[CLAUDE])["mcpServers"]["memd"] == {**entry, "type": "stdio"}
    assert tomllib.loads(files[CONFIG].decode())["mcp_servers"]["memd"] == {
        **entry,
        "default_tools_approval_mode": "approve",
    }


@pytest.mark.parametrize(
    ("as_json", "as_toml"),
    [
        (PRETTY, TOML),
        (PRETTY.rstrip(), TOML.rstrip()),
        (PRETTY.replace("\n", "\r\n", 2), TOML.replace("\n", "\r\n", 2)),
        (json.dumps(USERS, separators=(",", ":")), 'mcp_servers = { other = { command = "s3cret" } }\n'),
        ('{"hooks": { }, "mcpServers": {\n}, "n": 1.0E3}', "[mcp_servers]\n\n\n# the end"),
        ('{"hooks": 1, "hooks": {"SessionStart": [ ]}}', 'mcp_servers.other.command = "x"\n'),
        ("{ }", 'notes = """\n[mcp_servers.memd]\n"""\n'),
        ("", ""),
        (
            "{}",
            'mcp_servers.a.command = "x"\nmodel = "m"\nmcp_servers.a.args = []\n[mcp_servers.b]\nurl = "y"\n',
        ),
        ("{}", '[mcp_servers]\na.command = "x"\na.env = {\n  A = "1",\n}\n'),
        (" \n", "\n"),
    ],
)
def test_files_as_people_save_them_come_back_byte_for_byte(home, run, as_json, as_toml):
    put(home, {SETTINGS: as_json, CLAUDE: as_json, HOOKS: as_json, CONFIG: as_toml})
    round_trip(home, run)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_settings_file_that_is_not_utf8_is_refused(home, encoding):
    put(home, {SETTINGS: '{\n"a": "é"}'.encode(encoding)})
    with pytest.raises(errors.Invalid, match=r"settings\.json .*not UTF-8"):
        setup.plan([setup.AGENTS["claude"]], remove=False)


def test_a_write_keeps_the_files_style_mode_and_link(home, run):
    def saved(data):
        return (json.dumps(data, indent="\t", ensure_ascii=False) + "\n").replace("\n", "\r\n")

    put(home, {"dotfiles/claude": saved(USERS).encode("utf-8-sig"), CONFIG: TOML.replace("\n", "\r\n")})
    (home / "dotfiles/claude").chmod(0o640)
    (home / CLAUDE).symlink_to("dotfiles/claude")
    files = round_trip(home, run)
    assert files[CLAUDE] == saved(json.loads(files[CLAUDE])).encode("utf-8-sig")
    assert files[CONFIG].count(b"\n") == files[CONFIG].count(b"\r\n")
    assert (home / CLAUDE).is_symlink()
    assert (home / CLAUDE).stat().st_mode & 0o777 == 0o640


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"\\{[,:é\n', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('a"}', max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.text("ab", max_size=2), VALUES), VALUES, st.sampled_from([None, 0, 4, "\t"]))
def test_cutting_what_was_added_gives_the_same_text(data, value, indent):
    text = json.dumps(data, indent=indent)
    added = jsontext.add(text, ("x", "y", 0), value)
    assert json.loads(added) == {**data, "x": {"y": [value]}}
    assert jsontext.cut(added, ("x", "y", 0), {}) == text


@pytest.mark.parametrize(
    ("name", "data", "line"),
    [
        (SETTINGS, '{\n"a": "s3cret",\n// note\n}', 3),
        (SETTINGS, "\n[]", 2),
        (SETTINGS, '{"hooks": {\n"PreToolUse": {}}}', 2),
        (HOOKS, '{"hooks": {"PostToolUse": [\n{},\n{"hooks": null}]}}', 3),
        (CLAUDE, '{\n"mcpServers": []}', 2),
        (CONFIG, "a = 1\nb = s3cret\n", 2),
        (CONFIG, "a = 1\n\n[[mcp_servers]]\n", 3),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_nothing_changes(home, run, name, data, line):
    put(home, {name: data})
    before = tree(home)
    message = run("claude", "codex", "--yes", code=5)["error"]["message"]
    assert message.startswith(f"{home / name}, line {line}: ")
    assert "s3cret" not in message
    assert tree(home) == before
    assert message in [state.problem for state in setup.inspect()]


def test_nothing_changes_without_consent(home, run):
    put(home, {SETTINGS: PRETTY})
    assert run(code=64)["error"]["kind"] == "usage"
    assert run("cursor", "--yes", code=64)["error"]["kind"] == "usage"
    planned = run("--dry-run", "--yes")
    assert (planned["applied"], planned["agents"]) == (False, ["claude"])
    assert [file["change"] for file in planned["files"]] == ["edit", "create"]
    assert sorted(home.rglob("*")) == [home / ".claude", home / SETTINGS]
    assert (home / SETTINGS).read_text() == PRETTY


@pytest.mark.parametrize(("answer", "agreed"), [("y\n", True), ("\n", False)])
def test_it_asks_on_a_terminal(home, run, monkeypatch, answer, agreed):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write(answer.encode())
        monkeypatch.setattr(sys, "stdin", stdin)
        assert run("claude")["applied"] == (home / SETTINGS).exists() == agreed


def test_a_new_install_path_replaces_the_old_entries(home, run, monkeypatch, tmp_path):
    put(home, {SETTINGS: PRETTY, CLAUDE: PRETTY, CONFIG: TOML})
    before = tree(home)
    run("--yes")
    program = tmp_path / """it's a "$new" é path""" / "memctl"
    put(program.parent, {"memctl": '#!/bin/sh\necho "$MEMD_SOCKET|$*"\n'})
    program.chmod(0o755)
    monkeypatch.setattr(sys, "argv", [str(program)])
    monkeypatch.setenv("MEMD_SOCKET", socket := f"{home}/a b'c")
    run("--yes")
    for name, args in [(SETTINGS, "hook"), (HOOKS, "hook --client codex")]:
        [group] = load(home / name)["hooks"]["SessionStart"]
        said = subprocess.check_output(group["hooks"][0]["command"], shell=True, env={}, text=True)
        assert said == f"{socket}|{args}\n"
    for entry in load(home / CLAUDE)["mcpServers"]["memd"], load(home / CONFIG)["mcp_servers"]["memd"]:
        assert (entry["command"], entry["env"]) == (str(program), {"MEMD_SOCKET": socket})
    assert f"{MEMCTL} hook" not in (home / SETTINGS).read_text()
    monkeypatch.setenv("MEMD_SOCKET", "")
    run("--remove", "--yes")
    assert tree(home) == before


def test_moved_folders_are_used_and_codex_finds_the_same_stores(home, run, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "a/claude"))
    monkeypatch.setenv("CODEX_HOME", str(home / "a/codex"))
    files = {name: data for name, data in round_trip(home, run).items() if data}
    assert sorted(files) == [
        f"a/{name}"
        for name in ("claude/.claude.json", "claude/settings.json", "codex/config.toml", "codex/hooks.json")
    ]
    entry = tomllib.loads(files["a/codex/config.toml"].decode())["mcp_servers"]["memd"]
    assert entry["env"] == {"CLAUDE_CONFIG_DIR": str(home / "a/claude")}


def test_what_the_user_added_since_stays(home, run, monkeypatch):
    run("claude", "codex", "--yes")
    data = load(home / SETTINGS)
    data["hooks"]["SessionStart"][0]["hooks"].append(OWN_HOOK)
    later = "\n# about the screen\n[tui]\na = 1\n"
    config = (home / CONFIG).read_text().replace("approve", "prompt")
    put(
        home, {SETTINGS: json.dumps(data), CONFIG: f'{config}\n[mcp_servers.memd.env]\nK = "s3cret"\n{later}'}
    )
    monkeypatch.setenv("MEMD_HOME", str(home / ".local/state/memd"))
    assert "s3cret" not in json.dumps(run("--yes"))
    entry = load(home / CONFIG)["mcp_servers"]["memd"]
    assert (entry["default_tools_approval_mode"], sorted(entry["env"])) == ("prompt", ["K", "MEMD_HOME"])
    run("--remove", "--yes")
    assert load(home / SETTINGS) == {"hooks": {"SessionStart": [{"hooks": [OWN_HOOK]}]}}
    assert (home / CONFIG).read_text() == later


def test_a_foreign_server_and_disabled_hooks_are_reported_and_left(home, run):
    foreign = {
        CLAUDE: '{"mcpServers": {"memd": {"command": "npx"}}}',
        CONFIG: '[mcp_servers.memd]\nurl = "x"\n',
    }
    put(home, {**foreign, SETTINGS: '{"disableAllHooks": true}'})
    before = tree(home)
    assert len(run("--yes")["warnings"]) == 3
    assert {name: (home / name).read_text() for name in foreign} == foreign
    claude = setup.inspect()[0]
    assert (claude.hooks_installed, claude.mcp_installed) == (True, False)
    assert "disableAllHooks" in claude.problem
    run("--remove", "--yes")
    assert tree(home) == before


@pytest.mark.parametrize("key", ["hooks", "codex_hooks"])
def test_codex_with_its_hooks_off_is_reported(home, run, key):
    put(home, {CONFIG: f"[features]\n{key} = false\n"})
    [warning] = run("codex", "--yes")["warnings"]
    assert f"`features.{key} = false`" in warning


@pytest.mark.parametrize("rewrites", [1, 99])
def test_an_agents_write_during_setup_is_kept(home, monkeypatch, rewrites):
    put(home, {CLAUDE: '{"n": 0}'})
    swap, count = textfile.swap, 0

    def racing(file, data):
        nonlocal count
        if file.path.endswith(CLAUDE) and count < rewrites:
            count += 1
            put(home, {CLAUDE: json.dumps({"n": count})})
        return swap(file, data)

    monkeypatch.setattr(textfile, "swap", racing)
    with pytest.raises(errors.Busy) if rewrites > 1 else contextlib.nullcontext():
        edits.apply(setup.plan([AGENTS["claude"]], remove=False))
    assert load(home / CLAUDE)["n"] == count
    assert ("mcpServers" in load(home / CLAUDE)) == (rewrites == 1)
    assert not list(home.glob("*.memd"))


def test_a_service_that_fails_leaves_the_agents_set_up(home, run, monkeypatch):
    def fail():
        raise errors.Unavailable("the manager refused")

    monkeypatch.setattr(managers, "manager", lambda: "systemd")
    monkeypatch.setattr(service, "install", fail)
    assert "the manager refused" in run("claude", "--yes", code=6)["warnings"][0]
    assert setup.inspect()[0].hooks_installed
    assert run("claude", "--no-service")["warnings"] == []


def test_it_ends_with_an_audit_and_removal_stops_the_daemon(box):
    store = box.make_store(".claude/projects/-gone/memory", {"MEMORY.md": "- [Lost](lost.md) — gone\n"})
    done = box.memctl("setup", "claude", "codex", "--yes", "--no-service")
    assert (done.returncode, box.pid()) == (0, None)
    assert str(store) in done.stdout
    assert "/hooks" in done.stdout
    [summary] = box.json("setup", "--no-service", env={"MEMD_AUTOSTART": "1"})["stores"]
    assert (summary["path"], sum(summary["findings"].values())) == (str(store), 1)
    pid = box.pid()
    assert box.json("setup", "codex", "--remove", "--yes", "--no-service")["stopped"] is None
    assert box.json("setup", "--remove", "--yes", "--no-service")["stopped"] == pid
    assert not is_running(pid)
    assert (store / "MEMORY.md").exists()
